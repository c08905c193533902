"""What each limit carries when any one board is lost.

A *case* is a limit and a lost board. Only the loads under that board move, so a case is kept as
the changes to their routes, and the cost follows the size of the site.
"""

from functools import cached_property

import numpy as np

from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.topology.routes import EVEN, Routes, follow, matches, sum_by
from wattkeep.model.topology.tree import Tree, split_load

_ROUNDING = 1e-9


class Losses:
    limit: I64
    lost: I64
    """For each case. A pair that is not among them changes nothing."""

    def __init__(self, tree: Tree, usual: Routes, limits: int) -> None:
        self._tree, self._usual, self._limits = tree, usual, limits
        self._sole_supply, self._depends = _dependence(tree)
        # Each load with each board that carries some of it. A lost head leaves nothing to judge.
        is_board = np.pad(~tree.is_rack & (tree.parent >= 0), (0, limits - len(tree)))
        source, lost = (each[is_board[usual.limit]] for each in (usual.source, usual.limit))

        def shares_of(pair: I64, load: I64, edge: I64) -> F64:
            alive = ~self._is_cut_off(tree.edge_feed[edge], lost[pair])
            return split_load(load, tree.edge_weight[edge], alive.astype(np.float64))

        after = follow(tree, source, shares_of)
        after = after.where(~self._is_cut_off(source, lost)[after.source])
        pair, row = matches(source, usual.source)
        before = Routes(usual.limit[row], pair, -usual.known[row], -usual.unknown[row])
        changes = Routes.joined([after, before])
        pair = changes.source
        keys, case = np.unique(changes.limit * len(tree) + lost[pair], return_inverse=True)
        self.limit, self.lost = np.divmod(keys, len(tree))
        self._changes = changes._replace(limit=case, source=source[pair])
        self._is_after = np.arange(len(pair)) < len(after.limit)

        # What a rack's PSUs carry, beyond which its power brake holds it.
        self._whole_w = np.where(tree.psus > 0, tree.psus, np.inf) * tree.psu_rating_w
        own, shelf = matches(source, tree.shelf_rack)
        alive = ~self._is_cut_off(tree.shelf_feed[shelf], lost[own])
        psus = np.bincount(own, tree.shelf_psus[shelf] * alive, len(source))
        left_w = np.where(psus > 0, psus, np.inf) * tree.psu_rating_w[source]
        self._most_w = np.where(self._is_after, left_w[pair], self._whole_w[source[pair]])
        braked = np.isfinite(left_w) & (left_w < self._whole_w[source])
        self._brakes = source[braked], lost[braked], left_w[braked]

    def load_w(self, own_w: F64) -> F64:
        """For each case, with racks held to what their remaining PSUs carry."""
        changes = self._changes
        usual = self._usual.load(np.minimum(own_w, self._whole_w), self._limits)
        drawn_w = np.minimum(own_w[changes.source], self._most_w)
        moved = (changes.known + changes.unknown * EVEN) * drawn_w
        return np.abs(usual[self.limit] + sum_by(changes.limit, moved, len(self.limit)))

    def worst(self, own_w: F64) -> tuple[F64, I64]:
        """Each limit's highest load, and the board whose loss brings it; -1 if none adds any."""
        worst_w = np.abs(self._usual.load(np.minimum(own_w, self._whole_w), self._limits))
        load_w, usual_w = self.load_w(own_w), worst_w.copy()
        np.maximum.at(worst_w, self.limit, load_w)
        raises = load_w > usual_w[self.limit] * (1 + _ROUNDING) + _ROUNDING
        # Of losses that do the same, name the highest board.
        is_worst = raises & (load_w >= worst_w[self.limit] * (1 - _ROUNDING))
        lost = np.full(self._limits, len(self._tree))
        np.minimum.at(lost, self.limit[is_worst], self.lost[is_worst])
        found = lost < len(self._tree)
        return np.where(found, worst_w, usual_w), np.where(found, lost, -1)

    @cached_property
    def deciding(self) -> I64:
        """The cases that add load, less those where losing the board above would add as much."""
        changes, count = self._changes, len(self.limit)
        gain = np.abs(changes.known) * np.where(self._is_after, 1, -1) + changes.unknown * EVEN
        net = changes._replace(known=gain + 0j).merged()
        gains, loses = (
            np.bincount(net.limit, sign * net.known.real > _ROUNDING, count) > 0 for sign in (1, -1)
        )
        size, above = len(self._tree), self._sole_supply[self.lost]
        covering = (self.limit * size + self.lost)[gains & ~loses]
        is_covered = (above >= 0) & np.isin(self.limit * size + above, covering)
        return np.flatnonzero(gains & ~is_covered)

    def routes(self, cases: I64) -> Routes:
        """All the routes to the limits of these cases. `limit` is a position among them."""
        position, row = matches(self.limit[cases], self._usual.limit)
        usual = self._usual.where(row)._replace(limit=position)
        position, row = matches(cases, self._changes.limit)
        both = Routes.joined([usual, self._changes.where(row)._replace(limit=position)]).merged()
        return both.where(both.weight(EVEN) > _ROUNDING)

    def least_psus(self) -> tuple[I64, I64, F64]:
        """The racks that a loss leaves with fewer PSUs: that board, and the least they carry."""
        rack, lost, left_w = self._brakes
        order = np.lexsort((lost, left_w, rack))
        first = order[np.unique(rack[order], return_index=True)[1]]
        return rack[first], lost[first], left_w[first]

    def _is_cut_off(self, device: I64, lost: I64) -> Bools:
        return np.isin(device * len(self._tree) + lost, self._depends)


def _dependence(tree: Tree) -> tuple[I64, I64]:
    """What each device cannot do without: the nearest board above, and all of them with itself.

    The second is a list of `device × len(tree) + board`.
    """
    needs: list[frozenset[int]] = []
    nearest = np.full(len(tree), -1)
    for i, device in enumerate(tree.devices):
        each = [needs[tree.index[feed]] for feed in device.feeds]
        above = frozenset.intersection(*each) if each else frozenset[int]()
        nearest[i] = max(above, default=-1)
        needs.append(above | {i})
    pairs = (i * len(tree) + board for i, boards in enumerate(needs) for board in boards)
    return nearest, np.fromiter(pairs, np.int64)
