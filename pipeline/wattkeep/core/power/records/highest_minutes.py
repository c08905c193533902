"""Which minutes' P70 rows are kept: in each span, the one in which a domain's P70 was highest.

A span is one minute unless `results.p70_s` says otherwise, and then every minute is kept.
"""

import numpy as np

from wattkeep.core.power.sensing.minutes import MINUTE_S, MinuteFigures
from wattkeep.model.arrays import F32, F64, I64
from wattkeep.model.messages.results import RackMinutes
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.tree import Tree


class HighestMinutes(Processor, tag="highest_minutes"):
    _start: I64 = stored("start")
    """For each domain, its highest minute so far; -1 for none."""
    _total_w: F64 = stored("total_w")
    _table: F32 = stored("table")
    """The columns of `RackMinutes` × racks, each rack in its domain's highest minute."""

    def __init__(self, tree: Tree, span_s: int) -> None:
        self._tree, self.span_s = tree, span_s
        self._domain = tree.domain[tree.racks]
        self._start = np.full(len(tree.heads), -1)
        self._total_w = np.full(len(tree.heads), -np.inf)
        self._table = np.zeros((5, len(tree.racks)), np.float32)

    def add(self, start: int, raw: MinuteFigures, corrected_w: F64) -> list[RackMinutes]:
        """Take a finished minute, and return those that are due."""
        in_span = start // self.span_s == self._start.max() // self.span_s
        results = [] if in_span else self.close()
        total_w = np.bincount(self._domain, np.fmax(raw.p70_w, 0), len(self._start))
        higher = total_w > self._total_w
        if higher.any():
            self._start[higher], self._total_w[higher] = start, total_w[higher]
            columns = raw.p70_w, raw.mean_w, raw.max_w, corrected_w, raw.seconds
            np.copyto(self._table, columns, "unsafe", higher[self._domain])
        return results + (self.close() if (start + MINUTE_S) % self.span_s == 0 else [])

    def close(self) -> list[RackMinutes]:
        tree, results = self._tree, list[RackMinutes]()
        if self._start.max() < 0:
            return results
        for rows in tree.by_domain(tree.racks, self._table[-1] > 0):
            names = tuple([tree.names[rack] for rack in tree.racks[rows].tolist()])
            p70_w, mean_w, max_w, corrected_w, seconds = self._table[:, rows]
            start = self._start.item(self._domain[rows[0]])
            results.append(
                RackMinutes(
                    start, names, p70_w, mean_w, max_w, corrected_w, seconds.astype(np.int32)
                )
            )
        self._start.fill(-1)
        self._total_w.fill(-np.inf)
        return results
