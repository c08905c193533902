"""Rolling 7 s windows, indexed by tick and weighted by time."""

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.model.state import Processor, stored

WINDOW_S = 7


def rows_since(last: int | None, tick: int) -> list[int]:
    """The ring rows of the ticks skipped between the last one and this one."""
    first = tick - WINDOW_S + 1 if last is None else max(last + 1, tick - WINDOW_S + 1)
    return [skipped % WINDOW_S for skipped in range(first, tick)]


class Window(Processor, tag="power_window"):
    """The mean of each column over the last seven ticks. NaN where none had a value."""

    _ring: F64 = stored("ring")
    _last: int | None = stored("last")

    def __init__(self, columns: int) -> None:
        self._ring = np.zeros((WINDOW_S, 2, columns))
        self._last = None

    def push(self, tick: int, power_w: F64, covered_s: F64) -> F64:
        for row in rows_since(self._last, tick):
            self._ring[row] = 0
        self._last = tick
        row_now = self._ring[tick % WINDOW_S]
        np.multiply(power_w, covered_s, out=row_now[0])
        row_now[1] = covered_s
        # Summed afresh: a running sum would drift, and would depend on where a replay began.
        energy_j, time_s = np.add.reduce(self._ring)
        return mean_or_nan(energy_j, time_s)


def mean_or_nan(total: F64, weight: F64) -> F64:
    return total / np.where(weight > 0, weight, np.nan)
