"""Corrects PSU readings against the nearest meter above them.

P70 does not remove a sensor's bias, so a gain and an offset are learnt from the means of
finished minutes. A minute is always judged by what was learnt before it.
"""

import math

import numpy as np

from wattkeep.core.power.sensing.drift import drift_conditions
from wattkeep.core.power.sensing.minutes import MINUTE_S, Minute
from wattkeep.core.power.sensing.window import mean_or_nan
from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.messages.results import Calibrations
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.tree import Tree
from wattkeep.schema.settings.power import CalibrationSettings

# A steady load cannot tell gain from offset. Until the minutes' means spread by about this share,
# the fit leans to a plain ratio.
_SPREAD_FOR_OFFSET = 0.05
# In a shorter piece of a minute, one lagging poll at a step can move the mean.
_MIN_SECONDS = 45
_SETTLED_MINUTES = 2.5


class Calibration(Processor, tag="calibration"):
    gain: F64 = stored("gain")
    offset_w: F64 = stored("offset_w")
    _psus: Minute = stored("psus")
    _reference_j: F64 = stored("reference_j")
    _doubted: Bools = stored("doubted")
    _miss: F64 = stored("miss")
    _moments: F64 = stored("moments")
    conditions: list[tuple[int, Condition]] = stored("conditions")
    """The conditions of the latest finished minute, each paired with its device."""

    def __init__(self, tree: Tree, settings: CalibrationSettings) -> None:
        self._tree = tree
        self._settings = settings
        self.meters, self._group = _groups(tree)
        count = len(self.meters)
        boards_w = tree.sum_up(np.where(tree.is_rack, 0, tree.load_w))
        self._bypass_w = boards_w[self.meters]
        self.gain = np.ones(count)
        self.offset_w = np.zeros(count)
        self._psus = Minute(count)
        self._reference_j = np.zeros(count)
        self._doubted = np.zeros(count, np.bool_)
        self._miss = np.zeros(count)
        self._moments = np.zeros((5, count))
        self.conditions = []

    def correct(
        self, tick: int, shelf_w: F64, shelf_whole: Bools, meter_w: F64, doubted: Bools
    ) -> F64:
        """Note one tick of both kinds of reading, and return the shelves' corrected power.

        A minute in which a sensor of a `doubted` device took part is reported but teaches nothing.
        """
        count = len(self.meters)
        if not count:
            return shelf_w
        psus_w = np.bincount(self._group, shelf_w, count + 1)[:count].astype(np.float64)
        reference_w = meter_w[self.meters] - self._bypass_w
        paired = (self._count(~shelf_whole) == 0) & (reference_w > 0)
        self._latest_w = np.where(paired, psus_w, np.nan), np.where(paired, reference_w, 0)
        self.repeat(range(tick, tick + 1))
        if doubted.any():
            self._doubted |= doubted[self.meters] | (
                self._count(doubted[self._tree.shelf_rack]) > 0
            )
        factor: F64 = np.append(self._factor(psus_w), 1.0)[self._group]
        return shelf_w * factor

    def repeat(self, ticks: range) -> None:
        """Note the latest readings for each of these ticks, which lie within one minute."""
        if len(self.meters):
            psus_w, reference_w = self._latest_w
            self._psus.add_each(ticks.start, psus_w[None].repeat(len(ticks), axis=0))
            self._reference_j += reference_w * len(ticks)

    def _count(self, shelves: Bools) -> I64:
        return np.bincount(self._group[shelves], minlength=len(self.meters) + 1)[:-1]

    def _factor(self, psus_w: F64) -> F64:
        most = self._settings.max_correction
        return np.clip(self.gain + self.offset_w / np.maximum(psus_w, 1), 1 - most, 1 + most)

    def close_minute(self, tick: int) -> list[Calibrations]:
        if not len(self.meters):
            return []
        psus = self._psus.close()
        mean_w = psus.mean_w.astype(np.float64)
        reference_w = mean_or_nan(self._reference_j, psus.seconds.astype(np.float64))
        self._reference_j.fill(0)
        columns = (reference_w, mean_w, psus.p70_w, psus.max_w, mean_w * self._factor(mean_w))
        table = np.array([*columns, self.gain, self.offset_w], np.float32)
        names = self._tree.names
        results = [
            Calibrations(tick, tuple(names[d] for d in self.meters[rows]), *table[:, rows])
            for rows in self._tree.by_domain(self.meters, psus.seconds > 0)
        ]
        taught = (psus.seconds >= _MIN_SECONDS) & (mean_w > 0)
        settled = taught & (self._moments[0] >= _SETTLED_MINUTES)
        miss = np.where(settled, columns[-1] / reference_w - 1, 0)
        # A slow sensor can be off for one volatile minute by chance. Drift is two in a row, in the
        # same direction.
        lasting, self._miss = (miss + self._miss) / 2 * (miss * self._miss > 0), miss
        minute = np.where(taught, [reference_w, mean_w, lasting], np.nan)
        self.conditions = list(drift_conditions(self._tree, self.meters, minute, self._settings))
        self._learn(taught & ~self._doubted, mean_w, reference_w)
        self._doubted.fill(False)
        return results

    def _learn(self, taught: Bools, psus_w: F64, reference_w: F64) -> None:
        x, y = psus_w[taught], reference_w[taught]
        kept = math.exp(-MINUTE_S / self._settings.memory_s)
        moments = self._moments[:, taught] * kept + [np.ones_like(x), x, y, x * x, x * y]
        self._moments[:, taught] = moments
        mean_x, mean_y, mean_xx, mean_xy = moments[1:] / moments[0]
        prior = (_SPREAD_FOR_OFFSET * mean_x) ** 2
        gain = (mean_xy - mean_x * mean_y + prior * mean_y / mean_x) / (mean_xx - mean_x**2 + prior)
        self.gain[taught] = gain
        self.offset_w[taught] = mean_y - gain * mean_x


def _groups(tree: Tree) -> tuple[I64, I64]:
    """The meters that see only PSUs, and each shelf's index among them (one past, for none)."""
    nowhere = len(tree)
    meter = np.where(tree.metered[tree.shelf_rack], tree.shelf_rack, tree.shelf_feed)
    for _ in tree.layers:
        meter = np.where(tree.metered[meter] | (tree.parent[meter] < 0), meter, tree.parent[meter])
    meter = np.where(tree.metered[meter] & (tree.shelf_psus > 0), meter, nowhere)
    own = np.bincount(meter, tree.usual_shares[tree.shelves], nowhere + 1)[:nowhere]
    usable = (own > 0) & np.isclose(own, tree.sum_up(tree.is_rack.astype(np.float64)))
    meters = np.flatnonzero(usable)
    group = np.full(nowhere + 1, len(meters))
    group[meters] = np.arange(len(meters))
    return meters, group[meter]
