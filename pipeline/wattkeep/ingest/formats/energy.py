"""From energy counters to power.

A reading gives the mean power since the one before it. A counter that falls has wrapped or was
reset, and nothing tells which, so that step gives no power and counting goes on from there.
"""

from collections.abc import Sequence

import numpy as np

from wattkeep.ingest.formats.batch import Sieve, Skip
from wattkeep.model.arrays import F64, I32, I64

JOULES_PER_UNIT = {
    "uJ": 1e-6,
    "mJ": 1e-3,
    "J": 1.0,
    "kJ": 1e3,
    "MJ": 1e6,
    "mWh": 3.6,
    "Wh": 3.6e3,
    "kWh": 3.6e6,
    "MWh": 3.6e9,
}
_SPELLINGS = {"j": "J", "joules": "J", "uj": "uJ", "kj": "kJ", "wh": "Wh", "kwh": "kWh"}
_HELD_READINGS = 2


def energy_unit(word: str) -> str | None:
    """The unit that a word names. `mj` and `mwh` name none: they could be milli or mega."""
    return word if word in JOULES_PER_UNIT else _SPELLINGS.get(word.lower())


class EnergyCounters:
    """The counters of one input. It remembers each one's last readings from call to call."""

    def __init__(self) -> None:
        self._held: dict[str, list[tuple[float, float]]] = {}
        self._steps = self._restarts = self._falls = 0

    @property
    def are_totals(self) -> bool:
        """False once the values have fallen too often to be running totals."""
        return self._falls <= 2 or 4 * self._falls < self._steps

    @property
    def notes(self) -> tuple[str, ...]:
        if self._restarts > 2 and 10 * self._restarts > self._steps:
            return (
                "An energy counter is read more often than it advances, so its power comes in "
                "lumps: the mean holds, but peaks are overstated.",
            )
        return ()

    def to_watts(
        self, names: Sequence[str], device: I32, time_ms: F64 | I64, joules: F64, sieve: Sieve
    ) -> F64:
        """The power of each row that `sieve` keeps, in any order. It drops those that give none."""
        sieve.drop(Skip.NOT_A_NUMBER, ~np.isfinite(joules))
        sieve.drop(Skip.OUT_OF_RANGE, joules < 0)
        rows = np.flatnonzero(sieve.kept)
        held = [
            (-1, own, *reading)
            for own in np.unique(device[rows]).tolist()
            for reading in self._held.get(names[own], ())
        ]
        new = np.column_stack([rows, device[rows], time_ms[rows], joules[rows]])
        table = np.concatenate([np.array(held, np.float64).reshape(-1, 4), new])
        table = table[np.lexsort((table[:, 2], table[:, 1]))]

        def drop(reason: Skip, row: F64) -> None:
            dropped = np.zeros(len(joules), np.bool_)
            dropped[row[row >= 0].astype(np.int64)] = True
            sieve.drop(reason, dropped)

        again = (np.diff(table[:, 1:3], axis=0, prepend=np.nan) == 0).all(axis=1)
        drop(Skip.DUPLICATE, table[again, 0])
        row, counter, at_ms, total_j = table[~again].T
        first = np.diff(counter, prepend=-1) != 0
        step_j = np.where(first, np.nan, np.diff(total_j, prepend=0))
        fell = step_j < 0
        # A sensor that answers 0 once is back at its old count next time, which is no leap.
        recovered = np.roll(fell, 1) & (total_j >= np.roll(total_j, 2))
        drop(Skip.COUNTER_START, row[first])
        drop(Skip.COUNTER_RESET, row[fell | recovered])
        self._steps += int((step_j > 0).sum())
        self._falls += int(fell.sum())
        self._restarts += int(((step_j > 0) & np.roll(step_j == 0, 1)).sum())

        starts = np.flatnonzero(first).tolist()
        for start, stop in zip(starts, [*starts[1:], len(row)], strict=False):
            last = slice(max(start, stop - _HELD_READINGS), stop)
            readings = zip(at_ms[last].tolist(), total_j[last].tolist(), strict=True)
            self._held[names[int(counter[start])]] = list(readings)
        watts = np.full(len(joules), np.nan)
        with np.errstate(over="ignore"):
            rate_w = step_j * 1000 / np.where(first, np.nan, np.diff(at_ms, prepend=0))
        watts[row[row >= 0].astype(np.int64)] = rate_w[row >= 0]
        return watts
