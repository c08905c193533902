"""How a watt that is drawn at one device loads each limit above it.

A *limit* is a device, or one line of a board with three phases. Limits are numbered with the
devices first, and then three for each of `tree.phased`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from wattkeep.model.arrays import C128, F64, I64, Bools
from wattkeep.model.topology.tree import Tree
from wattkeep.model.topology.wiring import LINES

EVEN = 1 / len(LINES)
WORST = 1.0
"""What a watt of unknown wiring is taken to put on each line."""

SharesOf: TypeAlias = Callable[[I64, I64, I64], F64]
"""Shares for a list of edges, from: which route is on each, which load it is of, and the edge."""


class Routes(NamedTuple):
    """A sparse matrix. Each row says what one watt at a source puts on a limit."""

    limit: I64
    source: I64
    known: C128
    """A phasor, on a line."""
    unknown: F64
    """The part that reaches a line's board by wiring that the site does not give."""

    @staticmethod
    def joined(parts: Sequence["Routes"]) -> "Routes":
        return Routes(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, rows: Bools | I64) -> "Routes":
        return Routes(self.limit[rows], self.source[rows], self.known[rows], self.unknown[rows])

    def merged(self) -> "Routes":
        """With one row for each source and limit, in that order."""
        size = int(self.limit.max(initial=0)) + 1
        keys, row = np.unique(self.source * size + self.limit, return_inverse=True)
        known, unknown = (sum_by(row, each, len(keys)) for each in (self.known, self.unknown))
        return Routes(keys % size, keys // size, known, unknown.real)

    def weight(self, unwired: float) -> F64:
        """The most that a watt at the source adds to the limit."""
        return np.asarray(np.abs(self.known) + self.unknown * unwired)

    def load(self, own_w: F64, limits: int, unwired: float = EVEN) -> C128:
        """Each limit's load, from what each source draws itself."""
        added = (self.known + self.unknown * unwired) * own_w[self.source]
        return sum_by(self.limit, added, limits)


def sum_by(index: I64, values: C128 | F64, count: int) -> C128:
    real, imaginary = (np.bincount(index, part, count) for part in (values.real, values.imag))
    return np.asarray(real + 1j * imaginary)


def matches(wanted: I64, keys: I64) -> tuple[I64, I64]:
    """Every pair of a position in `wanted` and a position in `keys` that hold the same number."""
    order = np.argsort(keys, kind="stable")
    first, last = (np.searchsorted(keys[order], wanted, side) for side in ("left", "right"))
    counts = last - first
    left = np.repeat(np.arange(len(wanted)), counts)
    return left, order[np.arange(len(left)) + (first - np.cumsum(counts) + counts)[left]]


def find_routes(tree: Tree, shares: F64) -> Routes:
    """From every device that draws power itself."""
    sources = np.flatnonzero(tree.is_rack | (tree.load_w > 0))
    routes = follow(tree, sources, lambda _route, _load, edge: shares[edge])
    return routes._replace(source=sources[routes.source])


def follow(tree: Tree, starts: I64, shares_of: SharesOf) -> Routes:
    """Follow a watt up from each of these devices. `source` is a position among them."""
    # Each row of `amounts` has the power, its part of unknown wiring, and its load on each line.
    # A board's own load is taken as balanced.
    has_lines = len(tree.phased) > 0
    amounts = np.tile([1, 0, EVEN, EVEN, EVEN + 0j] if has_lines else [1.0], (len(starts), 1))
    route, at, parts = np.arange(len(starts)), starts, []
    for layer in tree.layers:
        # Ways that have met again become one, or their number would double with each layer.
        here = np.isin(at, layer.devices)
        keys, row = np.unique(route[here] * len(tree) + at[here], return_inverse=True)
        met = np.zeros((len(keys), amounts.shape[1]), amounts.dtype)
        np.add.at(met, row, amounts[here])
        met_route, met_at = np.divmod(keys, len(tree))
        parts += _rows(tree, met_route, met_at, met)

        load, position = matches(met_at, layer.child)
        edge = np.arange(len(tree.edge_child))[layer.edges][position]
        share = shares_of(met_route[load], load, edge)
        load, edge, share = load[share > 0], edge[share > 0], share[share > 0]
        passed = met[load] * share[:, None]
        if has_lines:
            passes, per_w, unknown = (each[edge] for each in tree.edge_wiring)
            passed[:, 1] = passed[:, 1] * passes + passed[:, 0] * unknown
            passed[:, 2:] = passed[:, 2:] * passes[:, None] + passed[:, :1] * per_w
        route = np.concatenate([route[~here], met_route[load]])
        at = np.concatenate([at[~here], tree.edge_feed[edge]])
        amounts = np.concatenate([amounts[~here], passed])
    return Routes.joined(parts)


def _rows(tree: Tree, route: I64, at: I64, amounts: C128) -> list[Routes]:
    """Those of the devices, and those of their lines."""
    parts = [Routes(at, route, amounts[:, 0].astype(np.complex128), np.zeros(len(at)))]
    row, board = matches(at, tree.phased)
    for line in range(len(LINES) if len(row) else 0):
        limit = len(tree) + len(LINES) * board + line
        part = Routes(limit, route[row], amounts[row, 2 + line], amounts[row, 1].real)
        parts.append(part.where(part.weight(WORST) > 0))
    return parts
