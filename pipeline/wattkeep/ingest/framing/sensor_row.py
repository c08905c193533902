"""From each sensor's readings to its value in each tick.

A sensor holds each reading until its next one, or until the reading is stale. A tick's value is
the mean of what was held, weighted by time, over the part of the tick in which something was.
A sealed tick never changes, and how ticks are grouped into calls makes no difference.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wattkeep.model.arrays import F32, F64, I64
from wattkeep.model.messages.frames import TICK_MS

_NEVER_MS = -(2**52)
# The ticks times sensors of one pass: enough to hide numpy's overhead, and small enough for cache.
_BLOCK_CELLS = 1 << 18


@dataclass(frozen=True)
class Holds:
    """Stretches of time in which one sensor held one value, in ms from the start of a block."""

    sensor: I64
    start_ms: I64
    stop_ms: I64
    value: F64

    def of(self, sensors: I64, count: int) -> "Holds":
        """Those of some of the `count` sensors, which are numbered anew from 0."""
        position = np.full(count, -1)
        position[sensors] = np.arange(len(sensors))
        kept = position[self.sensor] >= 0
        sensor = position[self.sensor[kept]]
        return Holds(sensor, self.start_ms[kept], self.stop_ms[kept], self.value[kept])

    def means(self, ticks: int, steps: int, sensors: int) -> tuple[F64, F64]:
        """For each step of each tick and each sensor: the mean, and the thousandths covered."""
        start, stop = self.start_ms * steps, self.stop_ms * steps
        first = start // TICK_MS
        counts = (stop - 1) // TICK_MS - first + 1
        # One piece for each step that a hold touches.
        hold = np.repeat(np.arange(len(first)), counts)
        step = np.arange(len(hold)) + (first - np.cumsum(counts) + counts)[hold]
        edge = step * TICK_MS
        weight = np.minimum(stop[hold], edge + TICK_MS) - np.maximum(start[hold], edge)
        cell, cells = step * sensors + self.sensor[hold], ticks * steps * sensors
        covered = np.bincount(cell, weight, cells).astype(np.float64, copy=False)
        mean = np.bincount(cell, weight * self.value[hold], cells) / np.maximum(covered, 1)
        return mean.reshape(ticks * steps, sensors), covered.reshape(ticks * steps, sensors)


class SensorRow:
    """Holds the readings of any row of sensors. `steps` is how finely ticks will be cut."""

    def __init__(self, sensors: int, stale_s: float, steps: int = 1) -> None:
        self._sensors = sensors
        self._stale_ms = round(min(stale_s, 1e9) * 1000)
        self._block = max(1, _BLOCK_CELLS // max(1, sensors * steps))
        self._sealed_ms = _NEVER_MS
        self._held_ms = np.full(sensors, _NEVER_MS)
        self._held = np.zeros(sensors)
        self._waiting = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]

    def add(self, time_ms: I64, sensor: I64, value: F64 | F32) -> None:
        timely = time_ms >= self._sealed_ms
        self._waiting.append((time_ms[timely], sensor[timely], value[timely].astype(np.float64)))

    def seal(
        self, ticks: Sequence[int], end_ms: int | None = None
    ) -> Iterator[tuple[Sequence[int], Holds, I64]]:
        """Blocks of ticks: those of each, its holds, and the ages by tick and sensor.

        The ticks rise, and may leave some out. In the holds, they stand end to end.
        """
        assert not ticks or ticks[0] * TICK_MS >= self._sealed_ms, "a tick is sealed once"
        time_ms, sensor, value = map(np.concatenate, zip(*self._waiting, strict=True))
        if (time_ms[1:] < time_ms[:-1]).any():
            order = np.argsort(time_ms, kind="stable")
            time_ms, sensor, value = time_ms[order], sensor[order], value[order]
        for at in range(0, len(ticks), self._block):
            own = ticks[at : at + self._block]
            self._sealed_ms = (own[-1] + 1) * TICK_MS
            due = int(np.searchsorted(time_ms, self._sealed_ms))
            holds, age_ms = self._hold(own, end_ms, time_ms[:due], sensor[:due], value[:due])
            time_ms, sensor, value = time_ms[due:], sensor[due:], value[due:]
            self._waiting = [(time_ms, sensor, value)]
            yield own, holds, age_ms
        if end_ms is not None:
            self._held_ms[:] = _NEVER_MS

    def _hold(
        self, ticks: Sequence[int], end_ms: int | None, time_ms: I64, sensor: I64, value: F64
    ) -> tuple[Holds, I64]:
        begin_ms, offsets = ticks[0] * TICK_MS, np.subtract(ticks, ticks[0])
        sensor = np.concatenate([np.arange(self._sensors), sensor])
        order = stable_order(sensor, self._sensors)
        sensor = sensor[order]
        at_ms = np.concatenate([self._held_ms, time_ms])[order] - begin_ms
        value = np.concatenate([self._held, value])[order]
        newest = np.flatnonzero(np.diff(sensor, append=self._sensors))
        self._held_ms, self._held = at_ms[newest] + begin_ms, value[newest]

        next_ms = np.roll(at_ms, -1)
        next_ms[newest] = (offsets[-1] + 1) * TICK_MS
        start_ms, stop_ms = np.maximum(at_ms, 0), np.minimum(next_ms, at_ms + self._stale_ms)
        if end_ms is not None:
            stop_ms = np.minimum(stop_ms, end_ms - begin_ms)
        if offsets[-1] >= len(ticks):
            start_ms, stop_ms = _end_to_end(start_ms, offsets), _end_to_end(stop_ms, offsets)
        held = stop_ms > start_ms

        seen_ms = np.full(len(ticks) * self._sensors, 2 * _NEVER_MS)
        np.maximum.at(seen_ms, start_ms // TICK_MS * self._sensors + sensor, at_ms)
        seen = np.maximum.accumulate(seen_ms.reshape(len(ticks), self._sensors))
        age_ms = np.minimum((offsets[:, None] + 1) * TICK_MS - seen, 2**32 - 1)
        age_ms[seen == _NEVER_MS - begin_ms] = 0
        return Holds(sensor[held], start_ms[held], stop_ms[held], value[held]), age_ms


def _end_to_end(time_ms: I64, ticks: I64) -> I64:
    """Times as they would be if the seconds between these ticks were cut out."""
    position = np.maximum(ticks.searchsorted(time_ms // TICK_MS, "right") - 1, 0)
    within_ms = np.minimum(time_ms - ticks[position] * TICK_MS, TICK_MS)
    return np.asarray(position * TICK_MS + within_ms)


def stable_order(index: I64, count: int) -> I64:
    """Sort indices below `count`. numpy sorts 16-bit keys by radix, several times faster."""
    return np.argsort(index.astype(np.uint16) if count <= 1 << 16 else index, kind="stable")
