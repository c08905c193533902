"""Which sensors to disbelieve.

Most power is measured twice: a meter has the sum of what hangs under it, and a rack's PSUs have its
GPUs and its panel. A sensor is

- frozen when its value stands exactly still while its witness moves away from it. A steady load
  that the witness confirms is no fault. It is believed again when it moves.
- contradicted when it reads far less than what passes through it.

Either must last longer than an honest sensor takes to refresh. A disbelieved sensor counts as
absent, and so at its worst case.
"""

from enum import IntEnum

import numpy as np

from wattkeep.core.power.sensing.metering import Measured
from wattkeep.model.arrays import F64, I32, Bools
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.tree import Tree
from wattkeep.schema.settings.power import SensorSettings


class SensorKind(IntEnum):
    """The rows of `Trust`'s arrays. Their columns are devices."""

    METER = 0
    PSUS = 1
    HOSTS = 2


class Trust(Processor, tag="sensor_trust"):
    _last_w: F64 = stored("last_w")
    _gap_at_change_w: F64 = stored("gap_at_change_w")
    _still_s: I32 = stored("still_s")
    _doubted_s: I32 = stored("doubted_s")
    _short_s: I32 = stored("short_s")
    frozen: Bools = stored("frozen")
    contradicted: Bools = stored("contradicted")
    disbelieved: Bools = stored("disbelieved")

    def __init__(self, tree: Tree, settings: SensorSettings) -> None:
        self._tree = tree
        self._settings = settings
        self._is_rack = tree.is_rack
        self._declared_w = tree.sum_up(np.where(self._is_rack, 0, tree.load_w))
        shape = (len(SensorKind), len(tree))
        self._last_w = np.full(shape, np.nan)
        self._gap_at_change_w = np.full(shape, np.nan)
        self._still_s, self._doubted_s, self._short_s = np.zeros((3, *shape), np.int32)
        self.frozen = np.zeros(shape, np.bool_)
        self.contradicted = np.zeros(shape, np.bool_)
        self.disbelieved = np.zeros(shape, np.bool_)
        self._has_witnesses = bool(tree.psus.any() or (tree.metered & ~self._is_rack).any())

    def judge(self, measured: Measured, gpus_w: F64 | None) -> None:
        """`gpus_w` is what each rack's hosts report, and NaN unless all of them do."""
        if gpus_w is None and not self._has_witnesses:
            return
        tree, settings = self._tree, self._settings
        gpus_w = np.full(len(tree), np.nan) if gpus_w is None else gpus_w
        meter_w, psus_w = measured.meter_w, measured.psus_w
        rack_w = _first_known(psus_w, meter_w)
        fed_w = np.where(tree.sensorless, gpus_w, rack_w)
        # Meters that froze together agree, so one that is disbelieved is no witness.
        believed_w = np.where(self.disbelieved[SensorKind.METER], np.nan, meter_w)
        under_w = np.where(self._is_rack, psus_w, self._under(fed_w, believed_w, measured))
        # A declared load is no evidence against a meter, and is gone when its board is dead.
        seen_under_w = under_w - self._declared_w
        under_w = np.where(meter_w <= 0, np.maximum(seen_under_w, 0), under_w)
        by_hosts_w = gpus_w + tree.load_w

        # A panel's meter sees only the sum of its racks, so use it as a witness only for racks that
        # have no closer one.
        feeds_gap_w = (under_w - meter_w)[tree.shelf_feed]
        panel_gap_w = np.where(
            self._is_rack, np.bincount(tree.shelf_rack, feeds_gap_w, len(tree)), np.nan
        )
        hosts_alive = self._still_s[SensorKind.HOSTS] <= settings.stale_s
        hosts_gap_w = psus_w - by_hosts_w
        near_gap_w = _first_known(psus_w - meter_w, np.where(hosts_alive, hosts_gap_w, np.nan))
        gaps_w = (
            meter_w - _first_known(under_w, by_hosts_w),
            _first_known(near_gap_w, _first_known(panel_gap_w, hosts_gap_w)),
            by_hosts_w - rack_w,
        )
        scale_w = np.array([meter_w, psus_w, rack_w])
        self._find_frozen(
            np.array([meter_w, measured.psus_raw_w, gpus_w]), np.array(gaps_w), scale_w
        )

        carried_w = np.array([np.fmax(seen_under_w, gpus_w), gpus_w])
        self._find_contradicted(scale_w[:2], carried_w)
        self.disbelieved = self.frozen | self.contradicted

    @property
    def is_settled(self) -> bool:
        """No sensor is on its way to being disbelieved."""
        waiting = (self._doubted_s > 0) > self.frozen, (self._short_s > 0) > self.contradicted
        return not any(each.any() for each in waiting)

    def wait(self, seconds: int) -> None:
        """Let ticks pass in which no reading changed."""
        self._still_s += seconds

    def _under(self, rack_w: F64, meter_w: F64, measured: Measured) -> F64:
        """What hangs on each board, by the nearest sensors under it. NaN if any is absent."""
        amounts_w = np.where(self._is_rack, rack_w, meter_w)
        return self._tree.sum_under(
            self._tree.load_w, measured.shares, amounts_w, amounts_w == amounts_w
        )

    def _find_frozen(self, value_w: F64, gap_w: F64, scale_w: F64) -> None:
        changed = (value_w != self._last_w) & (value_w == value_w)
        np.copyto(self._last_w, value_w, where=changed)
        unset = changed | (self._gap_at_change_w != self._gap_at_change_w)
        np.copyto(self._gap_at_change_w, gap_w, where=unset)
        self._still_s += 1
        self._still_s[changed] = 0
        apart_w = np.minimum(np.abs(gap_w), np.abs(gap_w - self._gap_at_change_w))
        tolerance_w = self._settings.frozen_gap * scale_w
        self._doubted_s += apart_w > tolerance_w
        self._doubted_s[changed | (apart_w <= tolerance_w)] = 0
        self.frozen = (self.frozen & ~changed) | (self._doubted_s > self._settings.stale_s)

    def _find_contradicted(self, value_w: F64, carried_w: F64) -> None:
        least_w = (1 - self._settings.contradiction) * carried_w
        short_s = self._short_s[: len(value_w)]
        short_s += value_w < least_w
        short_s[value_w >= least_w] = 0
        self.contradicted = self._short_s > self._settings.stale_s


def _first_known(first: F64, second: F64) -> F64:
    return np.where(first == first, first, second)
