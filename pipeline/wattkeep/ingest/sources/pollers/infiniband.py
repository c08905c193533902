"""Reads a whole InfiniBand subnet: states from `iblinkinfo`, and counters from `ibqueryerrors` or
`perfquery`.
"""

import random
import re
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wattkeep.ingest.formats.metrics.parsing import Metric, Value
from wattkeep.ingest.formats.ports.infiniband import Report, find_reports
from wattkeep.ingest.sources.pollers.protocol import Poll
from wattkeep.model.errors import DeviceError
from wattkeep.model.fabric.cabled_network import CabledNetwork
from wattkeep.model.fabric.cabling import End, infiniband_end, is_inside_a_switch
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.ports import InfinibandConfig
from wattkeep.system.tools import run_tool

_LINK = re.compile(r'(0x[0-9a-f]+) "(.*?)" +\d* +(\d+)\[[ \d]*\] ==\(.*?(\w+)/ *(\w+)\)==>')
_JUDGED = "SymbolErrorCounter", "LinkErrorRecoveryCounter", "LinkDownedCounter", "PortRcvErrors"
_MOST_ASKED = 8
"""Ports in one poll. They are drawn by lot, so that one that never answers holds up no other."""


class _Port(NamedTuple):
    guid: int
    number: str


class InfinibandPoller:
    def __init__(self, config: InfinibandConfig, site: Site, folder: Path) -> None:
        self.name: str = config.counters
        self.interval_s, self.timeout_s = config.interval_s, config.timeout_s
        self._config, self._folder = config, folder
        self._switches = {
            guid: name
            for network in site.networks
            if isinstance(network, CabledNetwork)
            for name, guid in network.cabling.switches.items()
        }
        self._unlisted: set[tuple[_Port, str]] = set()
        self._risen: set[tuple[_Port, str]] = set()

    async def poll(self) -> Poll:
        ends, states = await self._links()
        by_queries = self._config.counters == "ibqueryerrors"
        counters = await (self._errors(states) if by_queries else self._of_switches(states))
        return Poll(
            [
                Metric(
                    "nic_port", {"port": end.name}, {"state": states[port], **counters[port]}, None
                )
                for port, end in ends.items()
            ]
        )

    async def close(self) -> None:
        """Each poll runs programs of its own."""

    async def _run(self, tool: str, *arguments: str) -> tuple[str, str]:
        # ibqueryerrors exits 1 if it found errors, so only the output tells of success.
        command = self._config.command(tool, *arguments)
        _, said, errors = await run_tool(command, self._folder, self.timeout_s)
        return said, errors

    async def _links(self) -> tuple[dict[_Port, End], dict[_Port, str]]:
        said, errors = await self._run("iblinkinfo", "--line")
        ends, states = {}, {}
        for guid, description, number, state, physical in _LINK.findall(said):
            if not is_inside_a_switch(description):
                port = _Port(int(guid, 16), number)
                name = self._switches.get(port.guid, "")
                ends[port] = (
                    End(name, number) if name else infiniband_end(description, number, port.guid)
                )
                is_up = state == "Active"
                states[port] = "disabled" if physical == "Disabled" else "up" if is_up else "down"
        if not ends:
            raise DeviceError(f"iblinkinfo lists no port: {errors or 'it gave no cause'}")
        return ends, states

    async def _errors(self, states: dict[_Port, str]) -> dict[_Port, dict[str, Value]]:
        """It leaves out a counter that is zero, and also a node that did not answer. A zero in
        place of the second would make old errors look new. So a first zero needs two whole polls in
        a row, and `perfquery` is asked about a counter that was listed and no longer is.
        """
        said, errors = await self._run("ibqueryerrors")
        if not (reports := [each for each in _reports(said) if each.lists_all_errors]):
            raise DeviceError(f"ibqueryerrors did not finish: {errors or 'it gave no cause'}")
        found: dict[_Port, dict[str, Value]] = defaultdict(dict)
        for (port, field), (_, value) in reports[0].values.items():
            found[_Port(reports[0].guids[port], port.own_name)][field.name] = float(value)
        unlisted = {(port, name) for port in states for name in _JUDGED if name not in found[port]}
        for each, name in (unlisted & self._unlisted) - self._risen:
            found[each][name] = 0.0
        self._unlisted = set() if "failed" in errors else unlisted
        vanished = sorted({port for port, _ in unlisted & self._risen})
        for each in random.sample(vanished, min(len(vanished), _MOST_ASKED)):
            with suppress(DeviceError):
                own = await self._perfquery(each.guid, each.number)
                found[each] |= {k: v for k, v in own[each].items() if (each, k) in unlisted}
        read = {(port, name): value for port, own in found.items() for name, value in own.items()}
        self._risen = {key for key in self._risen | read.keys() if read.get(key) != 0}
        return defaultdict(dict, {port: dict(sorted(own.items())) for port, own in found.items()})

    async def _of_switches(self, states: dict[_Port, str]) -> dict[_Port, dict[str, Value]]:
        found: dict[_Port, dict[str, Value]] = defaultdict(dict)
        # A host's ports have a GUID each, so one with several ports is a switch's.
        guids = Counter(port.guid for port in states)
        for guid in (each for each, ports in guids.items() if ports > 1):
            found |= await self._perfquery(guid, "255", "--loop_ports")
        return found

    async def _perfquery(
        self, guid: int, number: str, *flags: str
    ) -> dict[_Port, dict[str, Value]]:
        found: dict[_Port, dict[str, Value]] = defaultdict(dict)
        said, _ = await self._run("perfquery", *flags, "--Guid", f"{guid:#x}", number)
        for report in _reports(said):
            for (port, field), (_, value) in report.values.items():
                found[_Port(guid, port.own_name)][field.name] = float(value)
        return found


def _reports(said: str) -> list[Report]:
    return list(find_reports(enumerate(map(str.strip, said.split("\n")), 1)))
