"""The power tree of a run, and what each device last read.

A reading that is absent or too old has no share of its limit, so nothing can draw it as safe.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from wattkeep.model.topology.devices import Level, level_noun
from wattkeep.model.topology.limits import LINE
from wattkeep.model.topology.site import SITE
from wattkeep.model.units import format_seconds, format_watts
from wattkeep.store.queries.power import DeviceRow, devices, latest_power
from wattkeep.store.reading import Run
from wattkeep_sinks.summary.tallies import FULL_COVERAGE
from wattkeep_sinks.views.findings import Tone
from wattkeep_sinks.views.report.devices import BARE_LEVELS

LEVELS = {
    "site": "site",
    "building": "building",
    **{level.label: level_noun(level.label) for level in Level},
    "sb": "switchboard",
    "rpp": "panel",
    LINE: LINE,
}

_DIGITS = re.compile(r"(\d+)")


@dataclass(frozen=True)
class TreeNode:
    name: str
    level: str
    feeds: tuple[str, ...]
    """The first is its place in the tree."""
    rating_w: float | None
    gpus: int


class Reading(NamedTuple):
    """A device's 7 s mean; under the MSBs, the highest in its last rollup."""

    power_w: float | None
    limit_w: float | None
    whole: bool = False
    """All of its load was measured."""
    span_s: int = 1
    age_s: int = 0
    dark: bool = False
    """It is lost, or cut off by a board that is."""

    @property
    def share(self) -> float | None:
        if self.dark or self.power_w is None or not self.limit_w:
            return None
        return self.power_w / self.limit_w

    def tone(self, trigger: float) -> Tone:
        if self.dark:
            return "critical"
        if self.share is not None and self.share > trigger:
            return "critical" if self.share > 1 else "warning"
        return "good" if self.whole and self.share is not None else "plain"

    @property
    def when(self) -> str:
        if self.dark or self.power_w is None:
            return "no power reaches it" if self.dark else "no data"
        what = "7 s mean" if self.span_s == 1 else f"peak over {format_seconds(self.span_s)}"
        age = f", {format_seconds(self.age_s)} old" if self.age_s else ""
        return what + age + ("" if self.whole else ", partly measured")


class PowerTree:
    def __init__(self, run: Run) -> None:
        buildings = run.metadata["site"]["buildings"]
        housed = {msb: building for building, msbs in buildings.items() for msb in msbs}
        self.is_bare = run.has_power and run.site.is_bare
        self.nouns = LEVELS | BARE_LEVELS if self.is_bare else LEVELS
        self.nodes: dict[str, TreeNode] = {}
        self.fed: dict[str, list[str]] = defaultdict(list)
        """Directly, by each device."""
        self.lines: dict[str, list[str]] = defaultdict(list)
        """Of each board that has three phases."""
        self.msbs: list[str] = []
        """The heads of the domains."""
        self._under: dict[str, list[str]] = {}
        for row in sorted(devices(run), key=_natural):
            name = row["device"]
            above = () if name == SITE else (housed.get(name, SITE),)
            feeds = row["feeds"] or above
            self.nodes[name] = TreeNode(name, row["level"], feeds, row["rating_w"], row["gpus"])
            for feed in feeds:
                (self.lines if row["level"] == LINE else self.fed)[feed].append(name)
            if not row["feeds"] and row["level"] not in ("site", "building"):
                self.msbs.append(name)
        self.msb_of = {name: msb for msb in self.msbs for name in (msb, *self.under(msb))}
        self.msb_of |= {line: self.msb_of[at] for at, lines in self.lines.items() for line in lines}

    def is_kept_each_second(self, name: str) -> bool:
        return self.msb_of.get(name, name) == name

    def path(self, name: str) -> list[str]:
        """From the site down to it."""
        feeds = self.nodes[name].feeds
        return [*self.path(feeds[0]), name] if feeds else [name]

    def under(self, name: str) -> list[str]:
        """All that it feeds, directly or not, from left to right."""
        if name not in self._under:
            found = (each for one in self.fed.get(name, ()) for each in (one, *self.under(one)))
            self._under[name] = list(dict.fromkeys(found))
        return self._under[name]

    def readings(self, run: Run, tick: int) -> dict[str, Reading]:
        found = {name: Reading(None, node.rating_w) for name, node in self.nodes.items()}
        patience_s = run.settings.sensors.stale_s
        for row in latest_power(run, tick):
            span_s, coverage = row["span_s"], row["coverage"] or 0
            age_s = max(0, tick + 1 - row["tick"] - span_s)
            if row["covered_s"] and coverage and age_s < span_s + patience_s:
                whole = coverage >= FULL_COVERAGE
                reading = Reading(row["peak_7s_w"], row["limit_w"], whole, span_s, age_s)
                found[row["device"]] = reading
        # A rollup outlives its domain's silence by a whole span.
        for name, msb in self.msb_of.items():
            if found[msb].power_w is None:
                found[name] = Reading(None, found[name].limit_w)
        return found

    def describe(self, name: str, reading: Reading, trigger: float) -> dict[str, Any]:
        power = None if reading.power_w is None else format_watts(reading.power_w)
        return {
            "name": name,
            "level": self.nouns[self.nodes[name].level],
            "dark": reading.dark,
            "share": None if reading.share is None else round(reading.share, 4),
            "tone": reading.tone(trigger),
            "power": power,
            "limit": format_watts(reading.limit_w) if reading.limit_w else None,
            "when": reading.when,
        }


def _natural(row: DeviceRow) -> list[str]:
    """So that msb-2 comes before msb-10."""
    return [part.zfill(20) if part.isdigit() else part for part in _DIGITS.split(row["device"])]
