"""Tells a board that has gone dark with all that hangs on it, as when its breaker has tripped.

A board is dark when its meter reads nothing, and no rack draws from it: the PSUs on it have failed,
or a rack with none has fallen silent. With no reading, it takes the failed PSUs of two racks.
Only the highest such board is named, once the slowest sensor has had its time.

It changes no cap. `dead_feeds.py` finds the boards whose load has moved, which does.
"""

from collections.abc import Iterator

import numpy as np

from wattkeep.core.power.dimmer_reporter import name_some
from wattkeep.core.power.sensing.metering import Measured
from wattkeep.model.arrays import I64, Bools
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.tree import Tree
from wattkeep.model.units import format_time

_NOTHING = 0.01
"""A reading under this share of the rating."""


class DarkBoards(Processor, tag="dark_boards"):
    _has_carried: Bools = stored("has_carried")
    _dark_s: I64 = stored("dark_s")
    _shelf_down_s: I64 = stored("shelf_down_s")

    def __init__(self, tree: Tree, stale_s: float) -> None:
        self._tree, self._stale_s = tree, stale_s
        self._nothing_w = _NOTHING * np.nan_to_num(tree.rating_w, posinf=0)
        self._every_edge = np.ones(len(tree.edge_child))
        self._has_carried = np.zeros(len(tree), np.bool_)
        self._dark_s = np.zeros(len(tree), np.int64)
        self._shelf_down_s = np.zeros(len(tree.shelf_rack), np.int64)
        self._is_counting = True
        self.gone: Bools | None = None
        """The dark boards, and all that they leave with no feed. None if there are none."""

    def step(self, measured: Measured, shelf_down: Bools, known_dead: Bools) -> None:
        """`known_dead` are the boards that have an alert already."""
        tree, meter_w = self._tree, measured.meter_w
        self._has_carried |= meter_w > self._nothing_w
        reads_nothing = (meter_w <= self._nothing_w) > tree.is_rack
        if not (self._is_counting or shelf_down.any() or reads_nothing.any()):
            return
        is_quiet = (measured.coverage == 0) | (measured.power_w <= self._nothing_w)
        unfed = np.where(tree.shelf_psus > 0, shelf_down, is_quiet[tree.shelf_rack])
        shelves, failed, fed = map(self._count, (np.ones_like(unfed), shelf_down, ~unfed))
        by_meter = reads_nothing & (self._has_carried | (failed > 0))
        by_psus = np.isnan(meter_w) & (failed > 1) & (failed == shelves)
        is_told = tree.sum_up(known_dead.astype(np.float64), self._every_edge) > 0
        dark = (by_meter | by_psus) & (shelves > 0) & (fed == 0) & ~is_told
        self._dark_s = (self._dark_s + 1) * dark
        # It counts anew when the board comes back, since the PSUs say so one by one.
        self._shelf_down_s = (self._shelf_down_s + 1) * (shelf_down & ~dark[tree.shelf_feed])
        self.gone = tree.cut_off(dark) if dark.any() else None
        self._is_counting = bool(dark.any() or shelf_down.any())

    @property
    def is_settled(self) -> bool:
        timers = np.concatenate([self._dark_s, self._shelf_down_s])
        return not ((timers > 0) & (timers <= self._stale_s + 1)).any()

    @property
    def explained(self) -> Bools:
        """The shelves whose failed PSUs are, or may yet turn out to be, a dark board's doing."""
        is_new = (self._shelf_down_s > 0) & (self._shelf_down_s <= self._stale_s)
        return np.asarray(is_new | (self._dark_s > 0)[self._tree.shelf_feed])

    def conditions(self, tick: int) -> Iterator[tuple[int, Condition]]:
        if self.gone is None:
            return
        tree, dark = self._tree, self._dark_s > 0
        has_dark_feed = np.bincount(tree.edge_child, dark[tree.edge_feed], len(tree)) > 0
        for top in np.flatnonzero((self._dark_s > self._stale_s) & ~has_dark_feed).tolist():
            board, since = self._lowest_alike(top), format_time(tick + 1 - self._dark_s.item(top))
            cut = tree.cut_off(np.arange(len(tree)) == top)
            racks = np.unique(tree.shelf_rack[cut[tree.shelf_feed]])
            name, unfed = tree.names[board], [tree.names[x] for x in racks[self.gone[racks]]]
            if unfed:
                summary = f"{name} went dark at {since}. No feed is left for {name_some(unfed)}."
                yield board, Condition("power-lost", name, Severity.CRITICAL, summary)
            else:
                moved = name_some([tree.names[each] for each in racks])
                summary = f"{name} went dark at {since}. Other feeds now carry {moved}."
                yield board, Condition("feed-lost", name, Severity.CRITICAL, summary)

    def _lowest_alike(self, board: int) -> int:
        """A board with no meter and one other under it may be live."""
        tree = self._tree
        under = tree.edge_child[tree.edge_feed == board]
        is_alike = len(under) == 1 and not tree.metered[board] and self._dark_s[under[0]]
        return self._lowest_alike(under.item()) if is_alike else board

    def _count(self, shelves: Bools) -> I64:
        """Under each device."""
        tree = self._tree
        own = np.bincount(tree.shelf_feed, shelves, len(tree)).astype(np.float64)
        return tree.sum_up(own, self._every_edge).astype(np.int64)
