"""Finds the racks that are too hot and the loops that are dry, and caps their jobs.

An absent reading resolves nothing: the alert and the cap stay until its sensor says otherwise.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wattkeep.core.cooling.thermostat import Hold, RackState, steer
from wattkeep.core.power.slots import Slots
from wattkeep.model.arrays import F64, Bools
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.reports import Demand
from wattkeep.model.messages.results import ThermalCap
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.cooling import CoolingLayout, Gauge
from wattkeep.schema.settings import Settings

# A lost flow counts as restored once it reaches this multiple of the loss threshold.
_FLOW_BACK = 1.2


class Protection(Processor, tag="thermal_protection"):
    _holds: dict[int, Hold] = stored("holds")
    """By position in the layout's racks."""
    _dry: Bools = stored("dry")
    _dry_flow: F64 = stored("dry_flow")
    _level_w: F64 = stored("level_w")

    def __init__(self, layout: CoolingLayout, settings: Settings) -> None:
        self._layout, self._settings = layout, settings.cooling
        self._may_cap = settings.cooling.cap and settings.dimmer.enabled
        self._holds = {}
        self._dry = np.zeros(len(layout.loops), np.bool_)
        self._dry_flow = np.zeros(len(layout.loops))
        self._level_w = np.zeros(len(layout.racks))
        self._demands: tuple[Slots, dict[int, list[Demand]]] | None = None

    def step(
        self,
        tick: int,
        read: Mapping[Gauge, F64],
        gone: Bools,
        heard: Bools,
        levels: Callable[[], tuple[F64, F64]],
    ) -> list[ThermalCap]:
        """`gone` marks the sensors that have fallen silent, and `heard` the domains that sent a
        frame.

        `levels` gives what a GPU of each rack draws, and its limit.
        """
        layout, settings = self._layout, self._settings
        flow, die_c = read[Gauge.FLOW], read[Gauge.DIE]
        share = flow / layout.design_l_per_min
        self._dry = (share < settings.min_flow) | (
            self._dry & ~(share >= _FLOW_BACK * settings.min_flow)
        )
        self._dry_flow = np.where(np.isnan(flow), self._dry_flow, flow)
        self._demands = None
        if not (self._holds or self._dry.any() or (die_c > settings.max_die_c).any()):
            return []

        def of_racks(of_loops: F64 | Bools, none: float) -> F64:
            return np.asarray(np.append(of_loops, none)[layout.rack_loop], np.float64)

        tree, racks = layout.tree, layout.racks
        dry, speaking = of_racks(self._dry, 0) > 0, heard[tree.domain[racks]]
        level_w, applied_w = levels()
        self._level_w = np.where(speaking, level_w, self._level_w)
        blind = gone[layout.at[Gauge.DIE]] | (of_racks(gone[layout.at[Gauge.FLOW]], 0) > 0)
        columns = (die_c, of_racks(read[Gauge.SUPPLY], np.nan), of_racks(share, np.nan), dry, blind)
        columns_w = (level_w, applied_w, tree.min_cap_w[racks], tree.max_cap_w[racks])
        flows, changes = of_racks(flow, np.nan), []
        for i in sorted({*self._holds, *np.flatnonzero(dry | (die_c > settings.max_die_c))}):
            if speaking[i]:
                cells: list[Any] = [column.item(i) for column in (*columns, *columns_w)]
                changes += self._follow(tick, int(i), RackState(*cells), flows.item(i))
        return changes

    def _follow(self, tick: int, i: int, rack: RackState, flow: float) -> list[ThermalCap]:
        hold, limit_c = self._holds.setdefault(i, Hold()), self._settings.max_die_c
        before_w = hold.cap_w
        if rack.die_c > hold.hottest_c:
            hold.hottest_c = rack.die_c
        if self._may_cap and math.isfinite(rack.max_cap_w):
            steer(hold, tick, rack, self._settings)
        else:
            hold.cap_w = math.inf
        if math.isinf(hold.cap_w) and not (rack.dry or rack.blind or rack.die_c > limit_c):
            del self._holds[i]
        if hold.cap_w == before_w:
            return []
        name = self._layout.tree.names[self._layout.racks[i]]
        cap_w = int(hold.cap_w) if math.isfinite(hold.cap_w) else None
        return [ThermalCap(tick, name, cap_w, hold.cause, rack.die_c, flow, rack.flow_share)]

    def demands(self, slots: Slots) -> Mapping[int, list[Demand]]:
        """The cap demands, keyed by the domain's position in this stage."""
        if not (self._holds and self._may_cap):
            return {}
        if self._demands is None or self._demands[0] is not slots:
            self._demands = slots, self._work_out(slots)
        return self._demands[1]

    def _work_out(self, slots: Slots) -> dict[int, list[Demand]]:
        tree, racks = self._layout.tree, self._layout.racks
        held = {racks.item(i): i for i, hold in self._holds.items() if math.isfinite(hold.cap_w)}
        demands = defaultdict(list)
        for slot in np.flatnonzero(np.isin(slots.location, list(held))).tolist():
            rack, job = slots.location.item(slot), slots.job.item(slot)
            hold, gpus = self._holds[held[rack]], tree.gpus.item(rack)
            cap_w = int(max(hold.cap_w, slots.min_cap_w[job]))
            figures_w = round(self._level_w.item(held[rack]) * gpus), cap_w * gpus
            demand = Demand(slots.jobs[job].name, cap_w, hold.cause, tree.names[rack], *figures_w)
            demands[tree.domain.item(rack)].append(demand)
        return dict(demands)

    def conditions(self) -> list[tuple[int, Condition]]:
        """Each with the position of its domain."""
        layout, limit_c, found = self._layout, self._settings.max_die_c, []
        for loop in np.flatnonzero(self._dry).tolist():
            name, design = layout.loops[loop].name, layout.design_l_per_min[loop]
            words = (
                f"The coolant flow of {name} is down to {self._dry_flow[loop]:.3g} L/min, from a "
                f"design flow of {design:.4g} L/min."
            )
            condition = Condition("coolant-lost", name, Severity.CRITICAL, words)
            found.append((layout.loop_domain.item(loop), condition))
        for i, hold in sorted(self._holds.items()):
            if hold.hottest_c > limit_c:
                rack = layout.racks[i]
                name = layout.tree.names[rack]
                words = f"A GPU of {name} reached {hold.hottest_c:.1f} °C, above {limit_c:g} °C."
                condition = Condition("overheating", name, Severity.WARNING, words)
                found.append((layout.tree.domain.item(rack), condition))
        return found
