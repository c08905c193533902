"""What is kept of each coolant loop: a row for each rollup."""

import math

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.model.messages.results import CoolantLoops
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.cooling import SAMPLE_S, CoolingLayout

_MEANS = 5


def span_for(rollup_s: int) -> int:
    """A whole number of samples."""
    return math.ceil(rollup_s / SAMPLE_S) * SAMPLE_S


def ratio(above: F64, below: F64) -> F64:
    """NaN where there is nothing to divide by."""
    return np.asarray(above / np.where(below > 0, below, np.nan))


class LoopHistory(Processor, tag="loop_history"):
    _open: tuple[int, int] | None = stored("open")
    """The start and the length of the span, which a reload does not change."""
    _sums: F64 = stored("sums")
    _counts: F64 = stored("counts")
    _die_c: F64 = stored("die_c")

    def __init__(self, layout: CoolingLayout, rollup_s: int) -> None:
        self._layout, self._span_s = layout, span_for(rollup_s)
        self._names = [loop.name for loop in layout.loops]
        self._reset()

    def _reset(self) -> None:
        self._open = None
        self._sums, self._counts = np.zeros((2, _MEANS, len(self._names)))
        self._die_c = np.full(len(self._names), np.nan)

    def add(self, tick: int, figures: F64, die_c: F64) -> None:
        """`figures` has a row for each mean of `CoolantLoops`."""
        self._open = self._open or (tick - tick % self._span_s, self._span_s)
        known = ~np.isnan(figures)
        self._sums += np.where(known, figures, 0)
        self._counts += known
        self._die_c = np.fmax(self._die_c, die_c)

    def close_before(self, tick: int | None) -> list[CoolantLoops]:
        if self._open is None or (tick is not None and tick < sum(self._open)):
            return []
        table = np.vstack([ratio(self._sums, self._counts), self._die_c]).astype(np.float32)
        loops = np.flatnonzero(~np.isnan(table).all(axis=0))
        parts = np.split(loops, np.flatnonzero(np.diff(self._layout.loop_domain[loops])) + 1)
        results = [
            CoolantLoops(*self._open, tuple([self._names[i] for i in at.tolist()]), *table[:, at])
            for at in parts
            if len(at)
        ]
        self._reset()
        return results
