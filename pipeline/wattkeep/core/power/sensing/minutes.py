"""P70, mean and maximum by clock minute.

P70 is for budgets, not for protection: it shows a step 18 s late and misses a shorter peak.
"""

from dataclasses import dataclass

import numpy as np

from wattkeep.model.arrays import F32, F64, I32, I64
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

    def add_each(self, first: int, power_w: F32 | F64) -> None:
        """A row for each tick from `first` on, all within one minute."""
        self._seconds[first % MINUTE_S :][: len(power_w)] = power_w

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


def whole_minute(power_w: F32, held_s: I64) -> MinuteFigures:
    """What `Minute` gives for rows that each last some seconds. A column is all NaN or has none."""
    order, columns = np.argsort(power_w, axis=0), np.arange(power_w.shape[1])
    reached_s = held_s[order].cumsum(axis=0)
    position = _QUANTILE * (MINUTE_S - 1)
    low, high = (
        power_w[order[(reached_s <= second).sum(axis=0), columns], columns]
        for second in (int(position), int(position) + 1)
    )
    return MinuteFigures(
        p70_w=(low + (high - low) * np.float64(position % 1)).astype(np.float32),
        mean_w=(held_s @ power_w.astype(np.float64) / MINUTE_S).astype(np.float32),
        max_w=power_w.max(axis=0),
        seconds=(MINUTE_S * (low == low)).astype(np.int32),
    )
