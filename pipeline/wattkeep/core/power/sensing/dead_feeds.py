"""Tells a dead feed from its readings, since a dead PDU reports no state.

1. A board is *suspect* if it should carry load, and reads nothing or is silent. So is all that it
   alone feeds, whatever older reading that still holds.
2. A broken meter looks the same, so the suspect's load must have turned up elsewhere. Each other
   meter that would tell the difference votes, by whether it reads nearer to its load with the
   suspects dead or alive. A shelf whose PSUs have all failed votes too.
3. The votes are weighed by load, and decide for each highest suspect with all under it. With no
   votes, the last decision stands.

Control follows at once. The alert waits for the slowest sensor, so that one loss makes one alert.
"""

from collections.abc import Iterator

import numpy as np

from wattkeep.core.power.dimmer_reporter import name_some
from wattkeep.core.power.sensing.feed_meters import FeedMeters
from wattkeep.core.power.sensing.metering import Measured
from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.tree import Tree

_NOTHING = 0.05
"""A meter under this share of its expected load reads nothing."""
_TELLING = 0.25
"""A meter votes if the loss would add this share to its load. Declared loads are no surer."""


class DeadFeeds(Processor, tag="dead_feeds"):
    dead: Bools = stored("dead")
    _dead_s: I64 = stored("dead_s")
    _shelf_down_s: I64 = stored("shelf_down_s")
    _last_rack_w: F64 = stored("last_rack_w")
    """For each shelf: its rack's power when the shelf's meter last gave a new value."""
    _last_meter_w: F64 = stored("last_meter_w")

    def __init__(self, tree: Tree, feed_meters: FeedMeters, stale_s: float) -> None:
        self._tree, self._feed_meters, self._stale_s = tree, feed_meters, stale_s
        self._is_board = ~tree.is_rack & (tree.parent >= 0)
        self._feeds = np.bincount(tree.edge_child, minlength=len(tree))
        self.dead = np.zeros(len(tree), np.bool_)
        self._dead_s = np.zeros(len(tree), np.int64)
        self._shelf_down_s = np.zeros(len(tree.shelf_rack), np.int64)
        self._last_rack_w, self._last_meter_w = np.full((2, len(tree.shelf_rack)), np.nan)

    def step(self, measured: Measured, gpus_w: F64 | None, shelf_down: Bools) -> None:
        """`gpus_w` is what each rack's hosts report, and NaN unless all of them do."""
        tree = self._tree
        own_w = np.where(tree.is_rack, self._rack_w(measured, gpus_w), tree.load_w)
        expected_w = tree.sum_up(own_w)
        suspect = self._suspects(measured.meter_w, expected_w)
        if suspect.any():
            votes = self._votes(measured.meter_w, own_w, expected_w, suspect, shelf_down)
            is_dead = (votes > 0) | ((votes == 0) & self.dead)
            suspect &= tree.cut_off(self._highest(suspect) & is_dead)
        self.dead = suspect
        self._dead_s = (self._dead_s + 1) * self._highest(suspect)
        # It counts anew when the feed comes back, since the PSUs say so later.
        self._shelf_down_s = (self._shelf_down_s + 1) * (shelf_down & ~suspect[tree.shelf_feed])

    @property
    def is_settled(self) -> bool:
        timers = np.concatenate([self._dead_s, self._shelf_down_s])
        return not ((timers > 0) & (timers <= 2 * self._stale_s)).any()

    @property
    def explained(self) -> Bools:
        """The shelves whose failed PSUs are, or may yet turn out to be, a dead feed's doing."""
        is_new = (self._shelf_down_s > 0) & (self._shelf_down_s <= 2 * self._stale_s)
        return np.asarray(is_new | self.dead[self._tree.shelf_feed])

    def conditions(self) -> Iterator[tuple[int, Condition]]:
        tree = self._tree
        for top in np.flatnonzero(self._dead_s > self._stale_s).tolist():
            # Where one device alone hangs on it, the fault may as well be that one's.
            chain = [top]
            while len(under := tree.edge_child[tree.edge_feed == chain[-1]]) == 1:
                if not self.dead[under[0]]:
                    break
                chain.append(int(under[0]))
            *above, name = (tree.names[each] for each in chain)
            gone = tree.cut_off(np.arange(len(tree)) == top)
            moved = np.unique(tree.edge_child[gone[tree.edge_feed] & ~gone[tree.edge_child]])
            summary = f"{name} carries no load"
            summary += f", and neither does {name_some(above[::-1])} above it." if above else "."
            summary += f" Other feeds now carry {name_some([tree.names[each] for each in moved])}."
            if dark := [tree.names[each] for each in np.flatnonzero(gone & tree.is_rack)]:
                summary += f" No feed is left for {name_some(dark)}."
            yield chain[-1], Condition("feed-lost", name, Severity.CRITICAL, summary)

    def _rack_w(self, measured: Measured, gpus_w: F64 | None) -> F64:
        """By its own sensors, its GPUs or its feeds, or else as it was when a feed fell silent."""
        tree, meters = self._tree, self._feed_meters
        rack_w = np.where(measured.coverage == 1, measured.power_w, np.nan)
        by_gpus_w = np.nan if gpus_w is None else gpus_w + tree.load_w
        for other_w in (by_gpus_w, meters.rack_w(measured.meter_w, np.zeros_like(self.dead))):
            rack_w = np.where(rack_w == rack_w, rack_w, other_w)
        meter_w = measured.meter_w[meters.meter]
        is_silent = np.isnan(meter_w)
        is_news = ~is_silent & (meter_w != self._last_meter_w) & ~np.isnan(rack_w[tree.shelf_rack])
        self._last_meter_w = np.where(is_news, meter_w, self._last_meter_w)
        self._last_rack_w = np.where(is_news, rack_w[tree.shelf_rack], self._last_rack_w)
        last_w = np.zeros(len(tree))
        np.fmax.at(last_w, tree.shelf_rack[is_silent], self._last_rack_w[is_silent])
        return np.where(rack_w == rack_w, rack_w, last_w)

    def _suspects(self, meter_w: F64, expected_w: F64) -> Bools:
        tree, should_carry = self._tree, self._is_board & (expected_w > 0)
        reads_nothing = should_carry & (meter_w <= _NOTHING * expected_w)
        if not (reads_nothing | (should_carry & tree.metered & np.isnan(meter_w))).any():
            return reads_nothing
        # A board with no reading is alive if one that has no other feed is.
        alive = (meter_w == meter_w) & ~reads_nothing
        for layer in tree.layers[1:]:
            alive[layer.feed[alive[layer.child] & (self._feeds[layer.child] == 1)]] = True
        return tree.cut_off(reads_nothing | (should_carry & ~alive)) & self._is_board

    def _votes(
        self, meter_w: F64, own_w: F64, expected_w: F64, suspect: Bools, shelf_down: Bools
    ) -> F64:
        """For each suspect: the watts under it that have moved, less those that have not."""
        tree, from_suspect = self._tree, suspect[self._tree.edge_feed]
        if_dead_w = tree.sum_up(own_w * ~suspect, tree.shares(np.where(from_suspect, 0.0, 1.0)))
        can_tell = ~suspect & (meter_w == meter_w) & (if_dead_w > (1 + _TELLING) * expected_w)
        vote = np.where(can_tell, np.sign(2 * meter_w - expected_w - if_dead_w), 0)
        # A board that cannot tell takes the word of the one above it.
        for layer in reversed(tree.layers[1:-1]):
            boards = layer.devices[~can_tell[layer.devices]]
            vote[boards] = vote[tree.parent[boards]] * ~suspect[boards]
        moved = np.sign(np.bincount(tree.edge_child, vote[tree.edge_feed], len(tree)))
        edge_vote = moved[tree.edge_child] * ~suspect[tree.edge_child]
        edge_vote[tree.shelves][shelf_down] = 1
        edge_w = edge_vote * expected_w[tree.edge_child] * tree.usual_shares * from_suspect
        votes = np.asarray(np.bincount(tree.edge_feed, edge_w, len(tree)), np.float64)
        return tree.sum_up(votes, tree.usual_shares * suspect[tree.edge_child])

    def _highest(self, boards: Bools) -> Bools:
        """Those that have a feed which is not among them."""
        tree = self._tree
        return boards & (np.bincount(tree.edge_child, ~boards[tree.edge_feed], len(tree)) > 0)
