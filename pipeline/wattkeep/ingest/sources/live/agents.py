"""What host agents say is wrong, as conditions. A problem stands for as long as it is repeated."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.mapping.devices import Devices
from wattkeep.model.errors import unknown
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.names import first_few, printable
from wattkeep.model.topology.tree import Tree

AGENT_METRIC = "wattkeep_agent"

_MAX_DETAIL = 200
_NAMES_SHOWN = 3


class _Kind(NamedTuple):
    severity: Severity
    summary: str
    most_apart: int = 5
    """Beyond this many hosts of one domain, the cause is shared, and they make one alert."""


_KINDS = {
    "drift": _Kind(
        Severity.WARNING,
        "Something else changes the GPU limits of {}. Find the other writer, and stop it.",
    ),
    "write-failed": _Kind(
        Severity.CRITICAL,
        "GPU limits cannot be set on {}, so caps do not hold there. Check the agent's log and "
        "permissions, or drain the jobs.",
    ),
    "unreachable": _Kind(
        Severity.WARNING,
        "The agent cannot reach GPUs of {}, and can neither read nor cap them. Check the driver, "
        "or the BMC and its credentials.",
    ),
    "floor-unsupported": _Kind(
        Severity.INFO,
        "The GPUs of {} take no power floor, so their swings are not smoothed. Caps still hold. "
        "Attach wattkeep.training to their jobs, or do without floors.",
        most_apart=0,
    ),
}


class Trouble(NamedTuple):
    """One for each host and kind of problem, so the site bounds their number."""

    rack: int
    problem: str
    host: str


def read_trouble(metric: Metric, devices: Devices) -> tuple[Trouble, str]:
    """With the agent's own words, cut to one short line. Raises ValueError."""
    problem, host = metric.tags.get("problem", ""), devices.rename(metric.tags.get("host", ""))
    if problem not in _KINDS:
        raise ValueError(f"{AGENT_METRIC}: {unknown('problem', problem[:100], _KINDS)}")
    trouble = Trouble(devices.rack(host), problem, host)
    gpu = metric.tags.get("gpu")
    place = f"{host}/gpu{gpu[:20]}" if gpu else host
    detail = f"{place}: {str(metric.fields.get('detail', problem))[:_MAX_DETAIL]}"
    return trouble, printable(detail)


class Agents:
    def __init__(self, tree: Tree, stale_s: float) -> None:
        self._tree, self._stale_s = tree, stale_s
        self._standing: dict[Trouble, tuple[int, str]] = {}

    def conditions(self, tick: int, news: Mapping[Trouble, str]) -> Iterator[tuple[int, Condition]]:
        """Each beside its domain."""
        known = self._standing | {trouble: (tick, detail) for trouble, detail in news.items()}
        self._standing = {key: at for key, at in known.items() if tick - at[0] <= self._stale_s}
        groups: dict[tuple[int, str], dict[str, str]] = defaultdict(dict)
        for (rack, problem, host), (_, detail) in sorted(self._standing.items()):
            groups[self._tree.domain.item(rack), problem][host] = detail
        for (domain, problem), details in groups.items():
            kind, subjects = _KINDS[problem], {host: [host] for host in details}
            if len(details) > kind.most_apart:
                subjects = {self._tree.names[self._tree.domain_bounds[domain]]: list(details)}
            for subject, hosts in subjects.items():
                some = first_few(hosts, _NAMES_SHOWN)
                summary = f"{kind.summary.format(some)} ({details[hosts[0]]})"
                yield domain, Condition(f"agent-{problem}", subject, kind.severity, summary)
