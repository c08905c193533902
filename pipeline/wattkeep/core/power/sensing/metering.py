"""From a frame's sensors to the power of every device.

A device is what its meter says, or its three lines. With those out, it is the sum of what is under
it, down to the corrected PSUs. Absent data is never headroom: beside what was measured stands a
bound, in which everything missing counts at its worst case.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wattkeep.core.power.sensing.calibration import Calibration
from wattkeep.model.arrays import F32, F64, I64, Bools
from wattkeep.model.messages.frames import TICK_MS, Readings
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.devices import Level
from wattkeep.model.topology.sensors import SensorLayout
from wattkeep.model.topology.tree import Tree
from wattkeep.model.topology.wiring import LINES
from wattkeep.schema.settings import Settings


@dataclass(slots=True)
class Measured:
    """One tick, with an entry for every device. Only racks are whole before `Metering.climb`."""

    power_w: F64
    coverage: F64
    covered_s: F64
    meter_ok: Bools
    raw_w: F64
    """For racks, before correction: their PSUs, or else their meter. NaN unless complete."""
    unread_w: F64
    """The ratings of a rack's missing PSUs; infinite when it has none and its meter is out.
    For a rack with no sensor, the most that its silent GPUs can draw."""
    shares: F64
    """Of each edge: as a rack's PSUs show them, and otherwise as they should be."""
    all_fresh: bool
    meter_w: F64
    psus_w: F64
    psus_raw_w: F64
    """What the sensors said, believed or not: the meter, and the corrected and the raw sum of a
    rack's PSUs. NaN unless complete."""
    line_w: F64
    """`tree.phased` × lines. NaN where there is no reading."""


def fresh(readings: Readings, stale_s: float) -> Bools:
    # A whole number spares numpy a conversion of every age.
    return (readings.covered_ms > 0) & (readings.age_ms <= int(min(stale_s * TICK_MS, 2**32 - 1)))


class Metering(Processor, tag="metering"):
    calibration: Calibration = stored("calibration")
    psu_failed: Bools = stored("psu_failed")
    dead: Bools = stored("dead")
    """The boards that are known to carry nothing."""

    def __init__(self, tree: Tree, settings: Settings) -> None:
        self._tree = tree
        self._stale_s = settings.sensors.stale_s
        self.layout = SensorLayout(tree)
        # Worked out now, so that the first tick does not wait for it.
        _ = self.layout.meter
        self.calibration = Calibration(tree, settings.calibration)
        self._boards = np.flatnonzero(~tree.is_rack)
        self._racks_under = tree.sum_up(tree.is_rack.astype(np.float64), tree.even_shares)
        self._line_rows = np.searchsorted(tree.phased, self.layout.line_metered)
        self._on_pdu = tree.level[tree.shelf_feed] == Level.PDU
        self.dead, self._moved = np.zeros((2, len(tree)), np.bool_)
        self._shelves_with_psus = np.flatnonzero(tree.shelf_psus)
        self._first_psu = np.searchsorted(tree.psu_shelf, self._shelves_with_psus)
        self.psu_failed = np.zeros(len(tree.psu_shelf), np.bool_)
        self.psu_absent: Bools = self.psu_failed
        self._unknown = np.full(len(tree), np.nan)
        self._count_capacity()

    def _after_restore(self) -> None:
        self._count_capacity()

    def _count_capacity(self) -> None:
        tree = self._tree
        self._shelf_live = tree.shelf_psus - self._by_shelf(self.psu_failed)
        self._rack_live = self._by_rack(self._shelf_live)
        working = np.where(self.dead[tree.edge_feed], 0.0, 1.0)
        working[tree.shelves] *= np.where(tree.shelf_psus > 0, self._shelf_live, 1)
        is_fed = np.bincount(tree.edge_child, working)[tree.edge_child] > 0
        self.shares: F64 = np.where(is_fed, tree.shares(working), tree.usual_shares)
        """Of each edge, by the feeds and PSUs that work."""
        self.own_w: F64 = tree.load_w * ~self.dead
        self.shelf_down: Bools = (tree.shelf_psus > 0) & (self._shelf_live == 0)
        # A rack with no PSU left is dark. No cap helps it, so it must not drag its job down.
        self.degraded: Bools = (self._rack_live < tree.psus) & (self._rack_live > 0)
        left_w = np.where(self.degraded, self._rack_live, np.inf) * tree.psu_rating_w
        self.limit_w: F64 = np.minimum(tree.rating_w, left_w)

    def _by_shelf(self, of_psus: F32 | Bools) -> F64:
        sums = np.zeros(len(self._tree.shelf_rack))
        if of_psus.any():
            sums[self._shelves_with_psus] = np.add.reduceat(
                of_psus, self._first_psu, dtype=np.float64
            )
        return sums

    def _by_rack(self, of_shelves: F64) -> F64:
        return np.asarray(np.bincount(self._tree.shelf_rack, of_shelves, len(self._tree)))

    def read(self, tick: int, readings: Readings, bad_meter: Bools, bad_psus: Bools) -> Measured:
        """The two masks say, for each device, which of its sensors not to believe."""
        tree, layout = self._tree, self.layout
        ok = fresh(readings, self._stale_s)
        all_fresh = bool(np.count_nonzero(ok) == len(ok))
        values = readings.values if all_fresh else np.where(ok, readings.values, np.nan)
        meter_w, covered_s = self._unknown.copy(), np.zeros(len(tree))
        meter_w[layout.metered] = values[layout.meter]
        covered_s[layout.metered] = readings.covered_ms[layout.meter]
        line_w = np.full((len(tree.phased), len(LINES)), np.nan)
        if len(boards := layout.line_metered):
            line_w[self._line_rows] = values[layout.line]
            lacking = np.isnan(meter_w[boards])
            meter_w[boards[lacking]] = line_w[self._line_rows[lacking]].sum(axis=1)
            covered_s[boards[lacking]] = readings.covered_ms[layout.line[lacking]].max(axis=1)
        meter_ok = (meter_w == meter_w) > bad_meter
        covered_s *= meter_ok / TICK_MS
        measured = Measured(
            power_w=np.where(meter_ok, meter_w, 0),
            coverage=meter_ok.astype(np.float64),
            covered_s=covered_s,
            meter_ok=meter_ok,
            raw_w=np.where(meter_ok, meter_w, np.nan),
            unread_w=np.where(meter_ok, 0, np.inf),
            shares=self.shares,
            all_fresh=all_fresh,
            meter_w=meter_w,
            psus_w=self._unknown,
            psus_raw_w=self._unknown,
            line_w=line_w,
        )
        if len(self.psu_failed):
            self._follow_failures(values[layout.psu_ok])
            self._read_psus(tick, values[layout.psu_power], readings, bad_psus, measured)
        return measured

    def leave_out(self, dead: Bools, measured: Measured) -> None:
        """Move the load off these boards. Their meters say nothing, or nothing new."""
        if not np.array_equal(dead, self.dead):
            changed = (dead != self.dead)[self._tree.shelf_feed]
            self.dead = dead
            self._moved[self._tree.shelf_rack[changed]] = True
            self._count_capacity()
            measured.shares = self.shares
        measured.meter_ok &= ~dead
        measured.meter_w[dead] = np.nan
        measured.line_w[dead[self._tree.phased]] = np.nan

    def _follow_failures(self, state: F32) -> None:
        # A failure stands until the PSU says otherwise; silence does not restore capacity.
        failed = (state < 0.5) | (self.psu_failed & np.isnan(state))
        if not np.array_equal(failed, self.psu_failed):
            self.psu_failed = failed
            self._count_capacity()

    def _read_psus(
        self, tick: int, psu_w: F32, readings: Readings, bad: Bools, into: Measured
    ) -> None:
        tree, unheard = self._tree, np.isnan(psu_w)
        psu_w[unheard] = 0
        self.psu_absent = unheard & ~self.psu_failed
        shelf_missing, shelf_raw_w = self._by_shelf(self.psu_absent), self._by_shelf(psu_w)
        # Sensors lag unequally behind a load that jumps to another feed, so that teaches nothing.
        doubted = bad | self._moved | (~into.meter_ok & ~np.isnan(into.meter_w))
        self._moved.fill(False)
        # A dead PDU's last reading holds for a while, and would teach a wrong correction.
        paired = (shelf_missing == 0) & ~(self.shelf_down & self._on_pdu)
        shelf_w = self.calibration.correct(tick, shelf_raw_w, paired, into.meter_w, doubted)
        missing, rack_w = self._by_rack(shelf_missing), self._by_rack(shelf_w)
        has_psus = tree.psus > 0
        whole = has_psus & (missing == 0)
        into.psus_w = np.where(whole, rack_w, np.nan)
        into.psus_raw_w = np.where(whole, self._by_rack(shelf_raw_w), np.nan)
        into.raw_w = np.where(whole & ~bad, into.psus_raw_w, into.raw_w)
        shared = (whole & ~bad & (rack_w > 0))[tree.shelf_rack]
        seen_share = shelf_w / np.maximum(rack_w, 1e-9)[tree.shelf_rack]
        into.shares = self.shares.copy()
        np.copyto(into.shares[tree.shelves], seen_share, where=shared)

        covered_s = np.zeros(len(tree))
        racks, first = self._racks_with_psus
        if into.all_fresh and readings.covered_ms.min() == TICK_MS:
            covered_s[racks] = 1
        else:
            psu_covered_ms = readings.covered_ms[self.layout.psu_power] * ~unheard
            covered_s[racks] = np.maximum.reduceat(psu_covered_ms, first) / TICK_MS
        by_psus = has_psus & ~bad & ~into.meter_ok
        np.copyto(into.power_w, rack_w, where=by_psus)
        np.copyto(into.covered_s, covered_s, where=by_psus)
        np.copyto(into.coverage, 1 - missing / np.maximum(self._rack_live, 1), where=by_psus)
        np.copyto(
            into.unread_w, np.where(missing > 0, tree.psu_rating_w, 0) * missing, where=by_psus
        )

    @cached_property
    def _racks_with_psus(self) -> tuple[I64, I64]:
        racks = np.flatnonzero(self._tree.psus)
        return racks, np.searchsorted(self.layout.psu_rack, racks)

    def climb(self, measured: Measured) -> None:
        """Fill in the boards whose meters are out, from what is under them."""
        if measured.meter_ok[self._boards].all():
            return
        tree = self._tree
        measured.power_w = self.sum_unmetered(measured.power_w, measured)
        if (measured.covered_s * measured.coverage)[tree.racks].min() == 1:
            measured.coverage.fill(1)
            measured.covered_s[~measured.meter_ok] = 1
            return
        racks_seen = measured.coverage * self._racks_under
        racks_seen = self._sum(racks_seen, np.zeros(len(tree)), tree.even_shares, measured.meter_ok)
        measured.coverage = racks_seen / np.maximum(self._racks_under, 1e-9)
        measured.coverage[measured.meter_ok] = 1
        longest_s = np.zeros(len(tree))
        for layer in tree.layers:
            out = layer.devices[~(measured.meter_ok | tree.is_rack)[layer.devices]]
            measured.covered_s[out] = longest_s[out]
            np.maximum.at(longest_s, layer.feed, measured.covered_s[layer.child])

    def sum_unmetered(self, power_w: F64, measured: Measured) -> F64:
        """Keep racks and metered boards; make each other board the sum of what hangs on it."""
        return self._sum(power_w, self.own_w, measured.shares, measured.meter_ok)

    def _sum(self, amounts: F64, own: F64, shares: F64, keep: Bools) -> F64:
        under = self._tree.sum_under(own, shares, amounts, keep)
        return np.where(keep | self._tree.is_rack, amounts, under)
