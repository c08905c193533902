"""The load on each line of the boards that have three phases.

A line is what its meter says. Without a reading, it is the sum of what hangs on it by the site's
wiring. A load whose wiring is not given counts in full on every line, since it may be on any.
"""

from typing import NamedTuple

import numpy as np

from wattkeep.model.arrays import F64, Bools
from wattkeep.model.topology.tree import Tree
from wattkeep.model.topology.wiring import LINES

# A board's watts and its amps may come from different moments, and each has its error.
_DISAGREEMENT = 0.1


class LineLoads(NamedTuple):
    """With three entries for each of `tree.phased`."""

    load_w: F64
    is_read: Bools
    is_assumed: Bools
    """It holds the worst case of some load whose wiring is not given."""


def line_loads(tree: Tree, power_w: F64, read_w: F64, shares: F64) -> LineLoads:
    """`power_w` is of each device. `read_w` has a row for each of `tree.phased`, and NaN."""
    is_read, total_w = read_w == read_w, power_w[tree.phased, None]
    load_w, unknown_w = read_w, np.zeros(read_w.shape)
    if not is_read.all():
        known_w, unknown_w = _climb(tree, power_w, read_w, shares)
        load_w = np.where(is_read, read_w, np.minimum(known_w + unknown_w, total_w))
    # Lines add up to their board's power or more. What they lack may be on any of them.
    lacking_w = total_w * (1 - _DISAGREEMENT) - load_w.sum(axis=1, keepdims=True)
    load_w = load_w + np.maximum(lacking_w, 0)
    return LineLoads(load_w.ravel(), is_read.ravel(), (unknown_w > 0).ravel())


def _climb(tree: Tree, power_w: F64, read_w: F64, shares: F64) -> tuple[F64, F64]:
    """For each line, the load of known wiring and that of unknown wiring."""
    readings_w = np.full((len(tree), len(LINES)), np.nan)
    readings_w[tree.phased] = read_w
    # What a board carries beside the devices under it is taken as balanced.
    under_w = np.bincount(tree.edge_feed, power_w[tree.edge_child] * shares, len(tree))
    beside_w = np.maximum(power_w - under_w, 0) / len(LINES)
    known = np.repeat(beside_w[:, None] + 0j, len(LINES), axis=1)
    unknown_w = np.zeros(known.shape)
    for layer in tree.layers:
        rows = layer.devices
        is_read = readings_w[rows] == readings_w[rows]
        known[rows] = np.where(is_read, readings_w[rows], known[rows])
        unknown_w[rows] *= ~is_read
        passes, per_w, is_unknown = (each[layer.edges] for each in tree.edge_wiring)
        share, child_w = shares[layer.edges, None], power_w[layer.child, None]
        added = known[layer.child] * passes[:, None] + child_w * per_w
        np.add.at(known, layer.feed, added * share)
        added_w = unknown_w[layer.child] * passes[:, None] + child_w * is_unknown[:, None]
        np.add.at(unknown_w, layer.feed, added_w * share)
    return np.abs(known[tree.phased]), unknown_w[tree.phased]
