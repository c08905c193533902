"""One second of a run, with what several views ask about it. Each question is asked once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wattkeep.model.messages.reports import Cause
from wattkeep.model.topology.site import SITE
from wattkeep.schema.settings import Settings
from wattkeep.store.queries.alerts import AlertRow, open_alerts
from wattkeep.store.queries.fabric import fault_ticks
from wattkeep.store.queries.jobs import CapRow, caps_at
from wattkeep.store.queries.power import power_ticks
from wattkeep.store.reading import Run
from wattkeep.store.recent import WINDOW_S
from wattkeep_sinks.views.dashboard.power_tree import PowerTree, Reading
from wattkeep_sinks.views.findings import SEVERITY_RANK
from wattkeep_sinks.views.run_verdict import LOSSES

_SHORTEST_CHART_S = 60


@dataclass(frozen=True)
class Moment:
    run: Run
    tree: PowerTree
    ticks: range
    """All that the record covers."""
    tick: int
    ongoing: bool
    """More results will come."""

    @cached_property
    def settings(self) -> Settings:
        return self.run.settings

    @cached_property
    def readings(self) -> dict[str, Reading]:
        found = self.tree.readings(self.run, self.tick)
        for name in self.dark:
            for each in (name, *self.tree.lines.get(name, ())):
                found[each] = found[each]._replace(dark=True)
        return found

    @cached_property
    def dark(self) -> list[str]:
        """The boards that are lost, and all that they leave without a feed."""
        if not (lost := [each["subject"] for each in self.alerts if each["rule"] in LOSSES]):
            return []
        tree = self.run.site.tree
        return [tree.names[i] for i in np.flatnonzero(tree.cut_off(np.isin(tree.names, lost)))]

    @cached_property
    def tightest(self) -> list[str]:
        """The devices with a reading and a limit, by their share of it."""
        shares = {name: r.share for name, r in self.readings.items() if r.share is not None}
        return sorted(shares, key=lambda name: -shares[name])

    @cached_property
    def alerts(self) -> list[AlertRow]:
        """The open ones: gravest first, then lost boards, and then newest."""
        rows = open_alerts(self.run, self.episodes_at)
        return sorted(
            rows,
            key=lambda a: (
                -SEVERITY_RANK[a["severity"]],
                a["rule"] not in LOSSES,
                -a["start"],
                a["id"],
            ),
        )

    @cached_property
    def caps(self) -> dict[str, CapRow]:
        """By job, the one that loses most first."""
        rows = [each for each in caps_at(self.run, self.tick) if each["cause"] != Cause.START]
        rows.sort(key=lambda row: (-(gpus_lost(row) or 0), row["job"]))
        return {row["job"]: row for row in rows}

    @cached_property
    def ratings_w(self) -> float | None:
        """The MSBs' ratings together, which stand in for a site limit where none is set."""
        ratings_w = [self.readings[msb].limit_w for msb in self.tree.msbs]
        if self.readings[SITE].limit_w or not ratings_w or not all(ratings_w):
            return None
        return sum(each or 0 for each in ratings_w)

    @property
    def unit(self) -> str:
        """What one cap is for."""
        return "device" if self.tree.is_bare else "GPU"

    @property
    def charted(self) -> tuple[int, int]:
        """The stretch round this second that a chart shows."""
        start = max(self.ticks.start, min(self.tick - WINDOW_S // 2, self.ticks.stop - WINDOW_S))
        return start, max(min(start + WINDOW_S, self.ticks.stop), start + _SHORTEST_CHART_S)

    @property
    def episodes_at(self) -> int | None:
        """None, for all that are open, while results still come: networks keep their own time."""
        return None if self.ongoing else self.tick

    def device(self, name: str) -> dict[str, Any]:
        return self.tree.describe(name, self.readings[name], self.settings.dimmer.trigger_share)


def gpus_lost(cap: CapRow) -> float | None:
    """The modelled slowdown of a capped job, as a number of GPUs that might as well be off."""
    return None if cap["speed"] is None else float(cap["gpus"] * (1 - cap["speed"]))


def recorded_ticks(run: Run) -> range:
    """Empty for a run that has nothing to show yet."""
    return power_ticks(run) if run.has_power else fault_ticks(run)
