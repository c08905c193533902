"""From energy to power. Energy is a running total, or else that of each interval.

A total's reading gives the mean power since the one before it. A total that falls has wrapped or
was reset, and nothing tells which, so that step gives no power and counting goes on from there.
Unless the name or a flag says which kind it is, it is a total only if it behaves like one.
"""

import re
from collections.abc import Sequence
from typing import cast

import numpy as np
import pandas as pd

from wattkeep.ingest.formats.batch import ReadOptions, Sieve, Skip
from wattkeep.model.arrays import F64, I32, I64
from wattkeep.model.errors import InputError, unknown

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
_SPELLINGS |= {
    f"{prefix}watthour": unit for prefix, unit in [("", "Wh"), ("kilo", "kWh"), ("mega", "MWh")]
}
_HELD_READINGS = 2
_KINDS = ("interval", "total")
_OF_A_TOTAL = re.compile(r"total|count|cumul|accum|register|reading|lifetime", re.IGNORECASE)
_OF_AN_INTERVAL = re.compile(r"interval|delta|per[ _]|hourly|daily", re.IGNORECASE)
_OF_EITHER = re.compile(r"usage|used", re.IGNORECASE)
# A load does not rise this many times in a row, so values that do are a total.
_SURE_RISES = 12
_REMEDY = (
    "pass --energy interval if each value is the energy of its own interval, or --energy total "
    "if it is a running total"
)


def energy_unit(word: str) -> str | None:
    """The unit that a word names. `mj` and `mwh` name none: they could be milli or mega."""
    return (
        word
        if word in JOULES_PER_UNIT
        else _SPELLINGS.get(re.sub(r"[ _-]|(?<=hour)s", "", word.lower()))
    )


def energy_reader(
    source: str, name: str, options: ReadOptions, has_end: bool = False
) -> "EnergyCounters | IntervalEnergy":
    """For the column or field of this name. `has_end` says that each row has a start and an end."""
    if options.energy not in (None, *_KINDS):
        raise InputError(f"--energy: {unknown('kind', options.energy or '', _KINDS)}")
    is_total = bool(_OF_A_TOTAL.search(name))
    by_name = not is_total and bool(has_end or _OF_AN_INTERVAL.search(name))
    if options.energy == "interval" or (by_name and not options.energy):
        return IntervalEnergy(source, options.interval_s)
    return EnergyCounters(source, name, options.energy == "total", is_total)


class IntervalEnergy:
    """Each value is the energy of the interval that begins at its time."""

    KIND = "as the energy of each interval"
    notes: tuple[str, ...] = ()

    def __init__(self, source: str, interval_s: float | None) -> None:
        self._source, self._given_ms = source, interval_s and interval_s * 1000
        self._length_ms: dict[str, float] = {}

    def to_watts(
        self, names: Sequence[str], device: I32, time_ms: F64 | I64, joules: F64, sieve: Sieve
    ) -> F64:
        """An interval is as long as its device's usual step, so a missing row is only a gap."""
        if self._given_ms or not sieve.kept.any():
            return joules * 1000 / (self._given_ms or 1)
        rows = pd.DataFrame({"device": device, "ms": time_ms})[sieve.kept].drop_duplicates()
        steps_ms = rows.sort_values("ms").groupby("device")["ms"].diff().dropna()
        of_device = steps_ms.groupby(rows["device"][steps_ms.index])
        multiples = steps_ms / of_device.transform("quantile", 0.5, "lower")
        for own, length_ms in of_device.quantile(0.5, "lower").items():
            self._length_ms[names[cast(int, own)]] = length_ms
        is_even = (abs(multiples - multiples.round()) < 0.1) & (multiples > 0.9)
        if not self._length_ms or not is_even.all():
            raise InputError(
                f"{self._source}:{sieve.line[sieve.kept][0]}: the rows are not evenly spaced, so "
                "the length of an interval is unknown; if all are alike, give it with --interval"
            )
        usual_ms = np.median(list(self._length_ms.values()))
        lengths_ms = np.array([self._length_ms.get(name, usual_ms) for name in names])
        return np.asarray(joules * 1000 / lengths_ms[device])

    def check(self, line: int, at_end: bool) -> None:
        """Any values can be the energy of their intervals."""


class EnergyCounters:
    """The counters of one input. It remembers each one's last readings from call to call."""

    KIND = "as a counter of energy"

    def __init__(self, source: str, name: str, is_flagged: bool, is_named: bool) -> None:
        """The last two say that a flag, or its name, calls it a total."""
        self._source, self._name = source, name
        self._is_flagged, self._is_named = is_flagged, is_named
        self._held: dict[str, list[tuple[float, float]]] = {}
        self._steps = self._restarts = self._falls = self._dips = self._stills = 0

    def check(self, line: int, at_end: bool) -> None:
        """Raises InputError if the values so far may not be running totals."""
        if not self._is_flagged and (doubt := self._doubt(at_end)):
            raise InputError(f"{self._source}:{line}: the energy {doubt}; {_REMEDY}")

    def _doubt(self, at_end: bool) -> str | None:
        if self._falls > 2 and 4 * self._falls >= self._steps:
            return "falls too often to be a counter"
        if self._is_named or not at_end:
            return None
        if 50 * self._dips > self._steps:
            return "falls a little, which a counter never does"
        if self._steps <= 2 and self._stills > self._steps:
            return "hardly changes, so it may not be a counter"
        if 0 < self._steps < _SURE_RISES and _OF_EITHER.search(self._name):
            return f'in "{self._name[:80]}" has too few rows to show that it is a counter'
        return None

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
        # A reset goes back to about zero.
        self._dips += int((fell & (total_j > -step_j)).sum())
        self._stills += int(((step_j == 0) & (total_j > 0)).sum())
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
