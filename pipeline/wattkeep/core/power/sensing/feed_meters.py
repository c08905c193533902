"""Racks that their feeds measure, as one does whose two PDUs serve nothing else."""

import numpy as np

from wattkeep.core.power.sensing.metering import Measured
from wattkeep.model.arrays import F64, Bools
from wattkeep.model.topology.tree import Tree


class FeedMeters:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        children = np.bincount(tree.edge_feed, minlength=len(tree))
        feeds = np.bincount(tree.edge_child, minlength=len(tree))
        # Climb from each shelf to the first meter, for as long as nothing else joins in.
        board, alone = tree.shelf_feed, np.ones(len(tree.shelf_feed), np.bool_)
        self._beside_w = np.zeros(len(board))
        climbing = alone.copy()
        while climbing.any():
            alone &= children[board] == 1
            self._beside_w += tree.load_w[board] * climbing
            climbing = alone & ~tree.metered[board] & (feeds[board] == 1)
            board = np.where(climbing, tree.parent[board], board)
        self.meter = board
        """For each shelf."""
        self._serves_alone = alone & tree.metered[board]

    def rack_w(self, meter_w: F64, dead: Bools) -> F64:
        """For each device: the sum of a rack's feeds. NaN unless all are read or dead."""
        tree = self._tree
        shelf_w = np.maximum(meter_w[self.meter] - self._beside_w, 0)
        shelf_w = np.where(dead[tree.shelf_feed], 0, np.where(self._serves_alone, shelf_w, np.nan))
        return np.where(tree.is_rack, np.bincount(tree.shelf_rack, shelf_w, len(tree)), np.nan)

    def stand_in(self, measured: Measured, dead: Bools) -> Bools:
        """Measure the racks whose own sensors are out, and say which those are."""
        tree = self._tree
        rack_w = self.rack_w(np.where(measured.meter_ok, measured.meter_w, np.nan), dead)
        racks: Bools = (measured.coverage < 1) & (rack_w == rack_w)
        covered_s = np.zeros(len(tree))
        np.maximum.at(covered_s, tree.shelf_rack, measured.covered_s[self.meter])
        measured.power_w[racks] = measured.raw_w[racks] = rack_w[racks]
        measured.covered_s[racks] = covered_s[racks]
        measured.coverage[racks], measured.unread_w[racks] = 1, 0
        return racks
