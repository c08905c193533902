"""Finds devices whose rows go on while their power no longer does."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from wattkeep.ingest.formats.batch import Vanished
from wattkeep.model.arrays import F64, I32, Bools

_MISSES = 3
_SILENT_INTERVALS = 2.5


@dataclass
class _History:
    readings: int = 0
    first_ms: float = math.inf
    last_ms: float = -math.inf
    misses_ms: list[float] = field(default_factory=list)
    """The first few rows without power since the last reading, and the latest."""
    told: bool = False

    def is_lost(self, least_ms: float) -> bool:
        if self.told or self.readings < 2 or len(self.misses_ms) < _MISSES:
            return False
        interval_ms = (self.last_ms - self.first_ms) / (self.readings - 1)
        return self.misses_ms[-1] - self.last_ms >= max(least_ms, _SILENT_INTERVALS * interval_ms)


class VanishingWatch:
    def __init__(self) -> None:
        self._devices: dict[str, _History] = {}

    def add(
        self, names: Sequence[str], device: I32, time_ms: F64, read: Bools, missed: Bools
    ) -> None:
        """`read` marks the rows with power, and `missed` those that have all but power."""
        own, own_ms = device[read], time_ms[read]
        counts = np.bincount(own, minlength=len(names))
        first_ms, last_ms = np.full(len(names), np.inf), np.full(len(names), -np.inf)
        np.minimum.at(first_ms, own, own_ms)
        np.maximum.at(last_ms, own, own_ms)
        for i in np.flatnonzero(counts).tolist():
            history = self._devices.setdefault(names[i], _History())
            history.readings += int(counts[i])
            history.first_ms = min(history.first_ms, first_ms[i])
            if last_ms[i] > history.last_ms:
                history.last_ms, history.misses_ms, history.told = last_ms[i], [], False
        later = missed & (time_ms > last_ms[device])
        pairs = np.unique(np.column_stack([device[later], time_ms[later]]), axis=0)
        for part in np.split(pairs, np.flatnonzero(np.diff(pairs[:, 0])) + 1):
            if len(part) and (known := self._devices.get(names[int(part[0, 0])])):
                new_ms = part[part[:, 1] > known.last_ms, 1].tolist()
                misses_ms = sorted({*known.misses_ms, *new_ms})
                known.misses_ms = misses_ms[:_MISSES] + misses_ms[_MISSES:][-1:]

    def lost(self, fields: Callable[[str], str], least_ms: float) -> tuple[Vanished, ...]:
        """Those not yet told that have been without power for `least_ms` or more."""
        lost = {name: seen for name, seen in self._devices.items() if seen.is_lost(least_ms)}
        for history in lost.values():
            history.told = True
        return tuple(Vanished(int(h.misses_ms[0]), name, fields(name)) for name, h in lost.items())
