"""Rolling 7 s windows, indexed by tick and weighted by time."""

import numpy as np

from wattkeep.core.power.sensing.steps import PowerSteps
from wattkeep.model.arrays import F64, I64
from wattkeep.model.state import Processor, stored

WINDOW_S = 7


def rows_since(last: int | None, tick: int, rows: int = WINDOW_S) -> list[int]:
    """The ring rows of the ticks skipped between the last one and this one."""
    first = tick - rows + 1 if last is None else max(last + 1, tick - rows + 1)
    return [skipped % rows for skipped in range(first, tick)]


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

    @property
    def is_even(self) -> bool:
        """Whether each column was measured for all of the window, or for none of it."""
        covered_s = self._ring[:, 1]
        return bool((covered_s == (covered_s[0] > 0)).all())

    @property
    def highest_w(self) -> F64:
        """Of the ticks in an even window."""
        return np.asarray(self._ring[:, 0].max(axis=0))

    def repeat_until(self, stop: int) -> None:
        """Push the last tick again, for every tick before `stop`."""
        if self._last is not None:
            self._ring[rows_since(self._last, stop)] = self._ring[self._last % WINDOW_S].copy()
            self._last = stop - 1

    def extend(self, steps: PowerSteps, cuts: I64) -> F64:
        """Push all the ticks of `steps` into an even window.

        Returns the highest 7 s mean between each cut and the next.
        """
        first, stop = steps.ticks[[0, -1]].tolist()
        before = np.arange(first - WINDOW_S, first)
        measured = self._ring[0, 1] > 0
        whole = PowerSteps(
            np.concatenate([before, steps.ticks]),
            np.concatenate([self._ring[before % WINDOW_S, 0], steps.power_w]),
        )
        # The mean moves in a straight line, except where a step enters the window or leaves it.
        # So its highest value lies at such a tick, or at a cut.
        ends = np.concatenate([steps.ticks - 1, whole.ticks + WINDOW_S - 1, cuts, cuts - 1])
        ends = np.unique(ends[(ends >= first) & (ends < stop)])
        energy_j = whole.energy_j(ends + 1) - whole.energy_j(ends + 1 - WINDOW_S)
        highest_j = np.maximum.reduceat(energy_j, ends.searchsorted(cuts[:-1]))

        newest = np.arange(stop - WINDOW_S, stop)
        self._ring[newest % WINDOW_S, 0] = whole.power_w[whole.rows_at(newest)] * measured
        self._last = stop - 1
        return np.where(measured, highest_j / WINDOW_S, np.nan)


def mean_or_nan(total: F64, weight: F64) -> F64:
    return total / np.where(weight > 0, weight, np.nan)
