"""The cooling of a stage's domains: heat, each domain's totals, and protection.

A total is unknown unless every sensor in it has a fresh reading. Only the frames that came move
any state, so no domain's output depends on which others share its stage.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from wattkeep.core.cooling.boundary import Boundary
from wattkeep.core.cooling.loop_history import LoopHistory
from wattkeep.core.cooling.protection import Protection
from wattkeep.core.power.dimmer_reporter import name_some
from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.sensing.metering import Measured, fresh
from wattkeep.core.power.slots import Slots
from wattkeep.model.arrays import F64, Bools
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.frames import PowerFrame, absent_readings, join_readings
from wattkeep.model.messages.reports import CoolingTotals
from wattkeep.model.messages.results import Table
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.cooling import OF_LOOPS, CoolingLayout, Gauge, is_sample
from wattkeep.schema.settings import Settings


class DomainCooling(Processor, tag="domain_cooling"):
    _boundary: Boundary = stored("boundary")
    history: LoopHistory = stored("history")
    protection: Protection = stored("protection")
    _spoken: Bools = stored("spoken")
    _blind: dict[int, Condition] = stored("blind")

    def __init__(self, layout: CoolingLayout, settings: Settings, rollup_s: int) -> None:
        self._layout, self._stale_s = layout, settings.cooling.stale_s
        self._boundary = Boundary(layout.tree, layout.cooling.board_it_share)
        self.history = LoopHistory(layout, rollup_s)
        self.protection = Protection(layout, settings)
        self._spoken = np.zeros(len(layout), np.bool_)
        self._blind = {}
        self._sizes = np.diff(layout.domain_bounds).tolist()
        self._digests = layout.digests
        self._has_loops = np.bincount(layout.loop_domain, minlength=len(self._sizes)) > 0
        self._rack_domain = layout.tree.domain[layout.racks]
        self.loop_msb = {loop.name: loop.msb for loop in layout.loops}
        self.totals: Sequence[CoolingTotals] = ()
        """For each domain, on the ticks that end a sample."""
        self.conditions: Mapping[int, list[Condition]] = {}
        """Keyed by the domain's position in this stage."""

    def _after_restore(self) -> None:
        conditions = defaultdict(list)
        for domain, condition in (*self.protection.conditions(), *self._blind.items()):
            conditions[domain].append(condition)
        self.conditions = dict(conditions)

    def step(
        self,
        tick: int,
        row: Sequence[PowerFrame | None],
        measured: Measured,
        slots: Slots,
        state: SlotState,
    ) -> Sequence[Table]:
        self._boundary.add(tick, measured)
        self.totals = ()
        if not is_sample(tick):
            return ()
        layout, heard = self._layout, np.array([frame is not None for frame in row])
        values, strangers = self._read(row)
        absent = np.isnan(values)
        self._spoken |= ~absent
        gone = self._spoken & absent & layout.declared
        read = {gauge: values[at] for gauge, at in layout.at.items()}
        rise_c = read[Gauge.RETURN] - read[Gauge.SUPPLY]
        heat_w = layout.heat_w_per_l_min_k * read[Gauge.FLOW] * rise_c
        die_c = np.full(len(layout.loops) + 1, np.nan)
        np.fmax.at(die_c, layout.rack_loop, read[Gauge.DIE])
        self.history.add(tick, np.array([*(read[each] for each in OF_LOOPS), heat_w]), die_c[:-1])

        mean_w = self._boundary.mean_w
        self.totals = self._add_up(read, heat_w, mean_w, measured.shares[self._layout.tree.shelves])
        levels = partial(self._levels_w, mean_w, slots, state)
        changes = self.protection.step(tick, read, gone, heard, levels)
        self._find_blind(gone, heard, strangers)
        self._after_restore()
        return changes

    def _read(self, row: Sequence[PowerFrame | None]) -> tuple[F64, list[int]]:
        """Readings of another layout count as absent: refusing the frame would lose its power."""
        parts, strangers = [], []
        for i, frame in enumerate(row):
            part = frame.cooling if frame else None
            if part and (part.layout != self._digests[i] or len(part.sensors) != self._sizes[i]):
                part = None
                strangers.append(i)
            parts.append(part.sensors if part else absent_readings(self._sizes[i]))
        readings = join_readings(parts)
        known = fresh(readings, self._stale_s) & self._layout.declared
        return np.where(known, readings.values.astype(np.float64), np.nan), strangers

    def _add_up(
        self, read: Mapping[Gauge, F64], heat_w: F64, mean_w: F64, shelf_share: F64
    ) -> list[CoolingTotals]:
        layout, domains = self._layout, len(self._sizes)
        pumps_w = np.bincount(layout.loop_domain, read[Gauge.PUMP], domains)
        cooling_w = pumps_w + read[Gauge.CHILLER]
        die_c = np.full(domains, np.nan)
        np.fmax.at(die_c, self._rack_domain, read[Gauge.DIE])
        columns = (
            mean_w[layout.tree.heads] + (cooling_w if layout.cooling.own_feed else 0),
            self._boundary.it_w(mean_w, shelf_share),
            np.bincount(layout.loop_domain, heat_w, domains),
            cooling_w,
            read[Gauge.WATER],
            die_c,
        )
        table = np.array(columns, np.float64)
        table[2, ~self._has_loops] = np.nan
        return [CoolingTotals(*each) for each in table.T.tolist()]

    def _levels_w(self, mean_w: F64, slots: Slots, state: SlotState) -> tuple[F64, F64]:
        """The mean draw and limit of a GPU in each rack. A single second may fall in a lull of the
        job.
        """
        tree, racks = self._layout.tree, self._layout.racks
        draw_w, applied_w = np.zeros((2, len(tree)))
        np.maximum.at(draw_w, slots.location, state.draw_w)
        np.maximum.at(applied_w, slots.location, state.applied_w)
        level_w = np.fmax(draw_w[racks], (mean_w - tree.load_w)[racks] / tree.gpus[racks])
        applied_w = applied_w[racks]
        return np.where(applied_w > 0, np.minimum(level_w, applied_w), level_w), applied_w

    def _find_blind(self, gone: Bools, heard: Bools, strangers: Sequence[int]) -> None:
        layout, silent = self._layout, defaultdict(list)
        for position in np.flatnonzero(gone & heard[layout.domain]).tolist():
            gauge, name = layout.sensors[position]
            silent[layout.domain.item(position)].append(f"{name}/{gauge}")
        words = {i: f"No fresh reading comes from {name_some(each)}." for i, each in silent.items()}
        words |= dict.fromkeys(
            strangers, "Its cooling sensors differ from this site's; give both ends the same file."
        )
        self._blind = {i: each for i, each in self._blind.items() if not heard[i]}
        for i, summary in words.items():
            msb = layout.tree.names[layout.tree.heads[i]]
            self._blind[i] = Condition("cooling-blind", msb, Severity.WARNING, summary)
