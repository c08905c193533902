"""What counts as the facility's power, and what as IT.

The facility is what an MSB's own meter reads. A sum from below would hold the very loads that PUE
is about only as the site file declares them, so with that meter out the facility is unknown.

IT is what enters the racks, and the declared IT share of the boards' own load. Racks are read at
their panel's meter, less the panel's own load, because PSUs are off by up to a tenth until they
are calibrated. Without that meter they are read from their own sensors, which must all report.
"""

import numpy as np

from wattkeep.core.power.sensing.metering import Measured
from wattkeep.model.arrays import F64, Bools
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.cooling import SAMPLE_S
from wattkeep.model.topology.devices import Level
from wattkeep.model.topology.tree import Tree

_PANELS = (Level.RPP, Level.PDU, Level.BRANCH)


class Boundary(Processor, tag="facility_boundary"):
    """Means over the ticks of one sample. NaN unless each of them was measured."""

    _sample: int = stored("sample")
    _ticks: int = stored("ticks")
    _sum_w: F64 = stored("sum_w")

    def __init__(self, tree: Tree, board_it_share: float) -> None:
        self._tree = tree
        self._is_rack = tree.is_rack
        self._panels = np.flatnonzero(_feeds_only_racks(tree) & np.isin(tree.level, _PANELS))
        self._board_it_w = board_it_share * np.bincount(tree.domain, tree.load_w * ~self._is_rack)
        self._sample, self._ticks = -1, 0
        self._sum_w = np.zeros(len(tree))

    def add(self, tick: int, measured: Measured) -> None:
        if tick // SAMPLE_S != self._sample:
            self._sample, self._ticks = tick // SAMPLE_S, 0
            self._sum_w = np.zeros(len(self._tree))
        known = measured.meter_ok | (self._is_rack & (measured.coverage == 1))
        self._sum_w += np.where(known, measured.power_w, np.nan)
        self._ticks += 1

    @property
    def mean_w(self) -> F64:
        """For each device."""
        return self._sum_w / (SAMPLE_S if self._ticks == SAMPLE_S else np.nan)

    def it_w(self, mean_w: F64, shelf_share: F64) -> F64:
        """For each domain."""
        tree, panels = self._tree, self._panels
        fed_w = np.bincount(tree.shelf_feed, mean_w[tree.shelf_rack] * shelf_share, len(tree))
        by_meter_w = np.maximum(mean_w[panels] - tree.load_w[panels], 0)
        fed_w[panels] = np.where(np.isnan(by_meter_w), fed_w[panels], by_meter_w)
        return np.asarray(np.bincount(tree.domain, fed_w) + self._board_it_w)


def _feeds_only_racks(tree: Tree) -> Bools:
    return ~np.isin(np.arange(len(tree)), tree.edge_feed[tree.shelves.stop :])
