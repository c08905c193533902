"""Rows with no device column or no time column."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from wattkeep.model.arrays import F64, I32
from wattkeep.model.errors import InputError

_MOST_GPUS = 16
# nvidia-smi takes milliseconds from one GPU to the next, and then sleeps until its next round.
_SURE_PAUSE_MS = 250
_LEAST_PAUSE_MS = 10
_REGULAR_SHARE = 0.8


class Turns:
    """Devices that take turns. A pause, where its length is known, starts a new round."""

    def __init__(self, names: list[str], pause_ms: float = np.inf) -> None:
        self.names, self._pause_ms = names, pause_ms
        self._next, self._last_ms = 0, np.nan

    def assign(self, time_ms: F64) -> I32:
        """The device of each row. Times are NaN if the table has none."""
        row = np.arange(len(time_ms))
        paused = abs(np.diff(time_ms, prepend=self._last_ms)) > self._pause_ms
        turn = row - np.maximum.accumulate(np.where(paused, row, -self._next))
        if len(row):
            self._next, self._last_ms = int(turn[-1] + 1) % len(self.names), time_ms[-1]
        return np.asarray(turn % len(self.names), np.int32)


def count_turns(time_ms: F64, watts: F64, more_may_come: bool) -> tuple[int, float] | None:
    """How many GPUs the first rows are from, and the pause between rounds. None if in doubt."""
    gaps_ms = abs(np.diff(time_ms))
    if not len(gaps_ms):
        return None if more_may_come else (1, np.inf)
    pause_ms = min(_SURE_PAUSE_MS, np.quantile(gaps_ms, 0.95, method="higher") / 2)
    starts = np.flatnonzero(gaps_ms > pause_ms) + 1
    rounds = np.diff(starts, prepend=0).tolist()
    # A log may begin in the middle of a round.
    whole = rounds[1:] if len(rounds) > 1 and rounds[0] < rounds[1] else rounds
    size, times = Counter(whole).most_common(1)[0] if whole else (0, 0)
    regular = bool(whole) and times >= _REGULAR_SHARE * len(whole)
    last = len(time_ms) - sum(rounds)
    if regular and size > 1 and pause_ms >= _LEAST_PAUSE_MS and last <= size <= _MOST_GPUS:
        sure = pause_ms == _SURE_PAUSE_MS or times > 2 or (last == size and not more_may_come)
        return (size, float(pause_ms)) if sure else None
    typical_ms = np.median(gaps_ms)
    if regular and size == 1 and typical_ms > _SURE_PAUSE_MS * (2 if more_may_come else 1):
        return 1, np.inf
    # With no pauses, more rows than a node has GPUs are one GPU's, unless their values alternate.
    steady = typical_ms > 0 and (size == 1 or pause_ms < _LEAST_PAUSE_MS)
    enough = len(time_ms) > _MOST_GPUS * (2 if more_may_come else 1)
    return (1, np.inf) if steady and enough and not _interleaved(watts) else None


def _interleaved(watts: F64) -> bool:
    """Rows are much more like those a few rows up than like their neighbours."""
    watts = np.nan_to_num(watts, posinf=0, neginf=0)
    lags = range(1, min(_MOST_GPUS, len(watts) // 2) + 1)
    steps = [abs(watts[lag:] - watts[:-lag]).mean() for lag in lags]
    return bool(3 * min(steps[1:]) < steps[0])


class RowClock:
    """Times for rows that have none: each device's rows are `interval_s` apart, from zero."""

    notes: tuple[str, ...] = ()

    def __init__(self, source: str, interval_s: float | None, remedy: str) -> None:
        self._source, self._interval_s, self._remedy = source, interval_s, remedy
        self._rows: Counter[str] = Counter()

    @property
    def assumed(self) -> dict[str, str]:
        spacing = f"one sample each {self._interval_s:g} s" if self._interval_s else "one moment"
        return {"time": f"{spacing}, from 1970-01-01", "zone": "none"}

    def read(self, series: Sequence[str], line: Sequence[int]) -> F64:
        time_ms = np.empty(len(series))
        for row, name in enumerate(series):
            if self._rows[name] and not self._interval_s:
                raise InputError(
                    f"{self._source}:{line[row]}: the rows have no timestamps; give the time "
                    f"between samples, like --interval 1s, or {self._remedy}"
                )
            time_ms[row] = round(self._rows[name] * (self._interval_s or 0) * 1000)
            self._rows[name] += 1
        return time_ms
