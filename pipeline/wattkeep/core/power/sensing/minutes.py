"""P70, mean and maximum by clock minute.

P70 is for budgets, not for protection: it shows a step 18 s late and misses a shorter peak.
"""

from dataclasses import dataclass

import numpy as np

from wattkeep.model.arrays import F32, F64, I32
from wattkeep.model.state import Processor, stored

MINUTE_S = 60
_QUANTILE = 0.7


@dataclass(frozen=True)
class MinuteFigures:
    """NaN where `seconds` is zero."""

    p70_w: F32
    mean_w: F32
    max_w: F32
    seconds: I32


class Minute(Processor, tag="minute_samples"):
    """One value a second for each column; NaN is a second without one."""

    _seconds: F32 = stored("seconds")

    def __init__(self, columns: int) -> None:
        self._seconds = np.full((MINUTE_S, columns), np.nan, np.float32)

    def add(self, tick: int, power_w: F64) -> None:
        self._seconds[tick % MINUTE_S] = power_w

    def close(self) -> MinuteFigures:
        # NaN sorts last, so one sort serves columns with any number of gaps. nanpercentile
        # would loop over them in Python.
        ordered = self._seconds.T.copy()
        ordered.sort(axis=1)
        self._seconds.fill(np.nan)
        seconds = np.count_nonzero(ordered == ordered, axis=1)
        last = np.maximum(seconds - 1, 0)
        position = _QUANTILE * last
        below = position.astype(np.int64)
        columns = np.arange(len(ordered))
        low, high = ordered[columns, below], ordered[columns, np.minimum(below + 1, last)]
        total = np.nansum(ordered, axis=1, dtype=np.float64)
        return MinuteFigures(
            p70_w=(low + (high - low) * (position - below)).astype(np.float32),
            mean_w=(total / np.where(seconds, seconds, np.nan)).astype(np.float32),
            max_w=ordered[columns, last],
            seconds=seconds.astype(np.int32),
        )
