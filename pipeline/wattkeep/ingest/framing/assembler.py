"""Seals readings into frames.

A sensor holds each reading until its next one, or until the reading is stale. A tick's value is
the mean of what was held, weighted by time, over the part of the tick in which something was.
A sealed tick never changes, and how ticks are grouped into calls makes no difference.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from wattkeep.model.arrays import F32, F64, I64, Bools
from wattkeep.model.messages.frames import TICK_MS, Origin, PowerFrame, Readings
from wattkeep.model.topology.site import Site

MAX_FAST_STEPS = 120
_NEVER_MS = -(2**52)
# The ticks times sensors of one pass: enough to hide numpy's overhead, and small enough for cache.
_BLOCK_CELLS = 1 << 16


@dataclass(frozen=True)
class Holds:
    """Stretches of time in which one sensor held one value, in ms from the start of a block."""

    sensor: I64
    start_ms: I64
    stop_ms: I64
    value: F64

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
        return mean.reshape(-1, sensors), covered.reshape(-1, sensors)


class SensorRow:
    """The holding itself, for any row of sensors. `steps` is how finely ticks will be cut."""

    def __init__(self, sensors: int, stale_s: float, steps: int = 1) -> None:
        self.late = 0
        self._sensors = sensors
        self._stale_ms = round(min(stale_s, 1e9) * 1000)
        self._block = max(1, _BLOCK_CELLS // max(1, sensors * steps))
        self._sealed_ms = _NEVER_MS
        self._held_ms = np.full(sensors, _NEVER_MS)
        self._held = np.zeros(sensors)
        self._waiting = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]

    def add(self, time_ms: I64, sensor: I64, value: F64 | F32) -> None:
        timely = time_ms >= self._sealed_ms
        self.late += len(timely) - int(timely.sum())
        self._waiting.append((time_ms[timely], sensor[timely], value[timely].astype(np.float64)))

    def seal(
        self, start: int, stop: int, end_ms: int | None = None
    ) -> Iterator[tuple[int, Holds, I64]]:
        """Blocks of ticks: the first of each, its holds, and the ages by tick and sensor."""
        assert start * TICK_MS >= self._sealed_ms, "a tick is sealed once"
        time_ms, sensor, value = map(np.concatenate, zip(*self._waiting, strict=True))
        if (time_ms[1:] < time_ms[:-1]).any():
            order = np.argsort(time_ms, kind="stable")
            time_ms, sensor, value = time_ms[order], sensor[order], value[order]
        for first in range(start, stop, self._block):
            last = min(stop, first + self._block)
            due = int(np.searchsorted(time_ms, last * TICK_MS))
            holds, age_ms = self._hold(
                first, last, end_ms, time_ms[:due], sensor[:due], value[:due]
            )
            time_ms, sensor, value = time_ms[due:], sensor[due:], value[due:]
            self._waiting, self._sealed_ms = [(time_ms, sensor, value)], last * TICK_MS
            yield first, holds, age_ms
        if end_ms is not None:
            self._held_ms[:] = _NEVER_MS

    def _hold(
        self, first: int, last: int, end_ms: int | None, time_ms: I64, sensor: I64, value: F64
    ) -> tuple[Holds, I64]:
        ticks, begin_ms = last - first, first * TICK_MS
        sensor = np.concatenate([np.arange(self._sensors), sensor])
        order = stable_order(sensor, self._sensors)
        sensor = sensor[order]
        at_ms = np.concatenate([self._held_ms, time_ms])[order] - begin_ms
        value = np.concatenate([self._held, value])[order]
        newest = np.flatnonzero(np.diff(sensor, append=self._sensors))
        self._held_ms, self._held = at_ms[newest] + begin_ms, value[newest]

        next_ms = np.roll(at_ms, -1)
        next_ms[newest] = ticks * TICK_MS
        start_ms, stop_ms = np.maximum(at_ms, 0), np.minimum(next_ms, at_ms + self._stale_ms)
        if end_ms is not None:
            stop_ms = np.minimum(stop_ms, end_ms - begin_ms)
        held = stop_ms > start_ms

        seen_ms = np.full(ticks * self._sensors, 2 * _NEVER_MS)
        np.maximum.at(seen_ms, start_ms // TICK_MS * self._sensors + sensor, at_ms)
        seen = np.maximum.accumulate(seen_ms.reshape(ticks, self._sensors))
        age_ms = np.minimum(np.arange(1, ticks + 1)[:, None] * TICK_MS - seen, 2**32 - 1)
        age_ms[seen == _NEVER_MS - begin_ms] = 0
        return Holds(sensor[held], start_ms[held], stop_ms[held], value[held]), age_ms


class Assembler:
    """Takes readings in any order with `add`, and gives frames with `seal`. It has no clock.

    `total` marks the sensors that add up to their domain's power. With it, and an interval under
    half a second, frames carry `fast_w`.
    """

    def __init__(
        self,
        site: Site,
        origin: Origin,
        stale_s: float,
        interval_ms: int = TICK_MS,
        total: Bools | None = None,
    ) -> None:
        self._site, self._origin, self._interval_ms = site, origin, interval_ms
        self._sensors = len(site.sensors)
        self._total = total if interval_ms < TICK_MS / 2 else None
        self._steps = 1 if self._total is None else min(MAX_FAST_STEPS, TICK_MS // interval_ms)
        self._row = SensorRow(self._sensors, stale_s, self._steps)

    @property
    def late(self) -> int:
        """Readings that came after their tick was sealed, and were dropped."""
        return self._row.late

    def add(self, time_ms: I64, sensor: I64, value: F64 | F32) -> None:
        """`sensor` is a position in the site's `SensorLayout`. Values are finite.

        Of two readings of one sensor at one time, the one that was added later stands.
        """
        self._row.add(time_ms, sensor, value)

    def seal(
        self, start: int, stop: int, end_ms: int | None = None
    ) -> Iterator[tuple[int, list[PowerFrame]]]:
        """Each tick from `start` up to `stop`, with a frame for each domain, even if it is empty.

        `end_ms` ends a recording: nothing is held past it, or into later calls.
        """
        for first, holds, age_ms in self._row.seal(start, stop, end_ms):
            yield from self._frames(first, holds, age_ms)

    def _frames(
        self, first: int, holds: Holds, age_ms: I64
    ) -> Iterator[tuple[int, list[PowerFrame]]]:
        ticks, layout = len(age_ms), self._site.sensors
        mean, covered = holds.means(ticks, 1, self._sensors)
        values, covered_ms = mean.astype(np.float32), covered.astype(np.uint16)
        ages = age_ms.astype(np.uint32)
        spans = [slice(*bounds) for bounds in pairwise(layout.domain_bounds)]
        fast_w = self._fast_totals(holds, mean, spans)
        domains = list(enumerate(zip(spans, layout.digests, self._site.placements, strict=True)))
        for row in range(ticks):
            frames = [
                PowerFrame(
                    tick=first + row,
                    domain=domain,
                    origin=self._origin,
                    layout=digest,
                    sensors=Readings(values[row, span], covered_ms[row, span], ages[row, span]),
                    placement=placement,
                    fast_w=fast_w[domain][row] if domain in fast_w else None,
                    interval_ms=self._interval_ms,
                )
                for domain, (span, digest, placement) in domains
            ]
            yield first + row, frames

    def _fast_totals(self, holds: Holds, tick_mean: F64, spans: list[slice]) -> dict[int, F32]:
        if self._total is None:
            return {}
        mean, covered = holds.means(len(tick_mean), self._steps, self._sensors)
        # A sensor that misses part of a tick stands at its mean there: a dip to zero would ring
        # through the spectrum.
        watts = np.where(covered > 0, mean, tick_mean.repeat(self._steps, axis=0)) * self._total
        return {
            domain: watts[:, span].sum(axis=1).reshape(-1, self._steps).astype(np.float32)
            for domain, span in enumerate(spans)
            if self._total[span].any()
        }


def stable_order(index: I64, count: int) -> I64:
    """Sort indices below `count`. numpy sorts 16-bit keys by radix, several times faster."""
    return np.argsort(index.astype(np.uint16) if count <= 1 << 16 else index, kind="stable")
