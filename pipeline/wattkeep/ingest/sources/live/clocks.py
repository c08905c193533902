"""When a tick may be sealed.

Live data goes by the wall clock. A tick is sealed once it is over and complete, and at the latest
when its grace ends. It is complete when no channel that has lately spoken is due within it. A
polled channel is dated on arrival, so it has nothing more for a past tick, even if it hangs.

Simulated and replayed data go by their own time, at any speed. Either the writer marks the end of
each tick on each of its topics, or a tick waits until every channel that is still speaking has
left it behind. Both take the slowest, so a reading dated years ahead closes nothing.
"""

import math
from collections.abc import Collection
from typing import Protocol

import numpy as np

from wattkeep.ingest.framing.cadence import Cadence
from wattkeep.ingest.mapping.channels import Rows
from wattkeep.model.messages.frames import TICK_MS
from wattkeep.schema.settings.power import SensorSettings

# Collectors jitter, so a reading may come this early in its interval.
_EARLIEST_SHARE = 0.9


class Clock(Protocol):
    def hear(self, rows: Rows, wall_s: float) -> None:
        """Readings of held channels, as they arrive."""

    def mark(self, part: str, parts: int, tick: int, wall_s: float) -> None:
        """One of a writer's `parts` streams has nothing more for this tick."""

    def due(self, waiting: Collection[int], wall_s: float) -> int | None:
        """The last tick that may be sealed, given those for which readings wait."""


class WallClock:
    def __init__(self, channels: int, grace_s: float, settings: SensorSettings) -> None:
        self._cadence = Cadence(channels)
        self._grace_s, self._stale_s = grace_s, settings.stale_s
        self._first_heard_s = math.inf
        self._next_ms = np.full(channels, -np.inf)
        """When each channel may speak again."""
        self.is_polled = np.zeros(channels, np.bool_)
        self._awaited: tuple[int, float] | None = None
        """For an overdue tick, the earliest of those that count. It holds until more is heard."""

    def hear(self, rows: Rows, wall_s: float) -> None:
        self._cadence.hear(rows)
        interval_ms = self._cadence.interval_ms[rows.channel]
        interval_ms[interval_ms == np.inf] = 0
        newest_ms = self._cadence.newest_ms[rows.channel]
        self._next_ms[rows.channel] = newest_ms + _EARLIEST_SHARE * interval_ms
        self._awaited = None
        self._first_heard_s = min(self._first_heard_s, wall_s)

    def mark(self, part: str, parts: int, tick: int, wall_s: float) -> None:
        """One live writer cannot speak for the others."""

    def due(self, waiting: Collection[int], wall_s: float) -> int:
        overdue = math.floor(wall_s - self._grace_s) - 1
        # Until every collector has had its turn, nobody knows what complete is.
        if wall_s < self._first_heard_s + self._stale_s:
            return overdue
        if self._awaited is None or self._awaited[0] != overdue:
            lately = self._next_ms >= (overdue - self._stale_s) * TICK_MS
            awaited_ms = self._next_ms.min(initial=np.inf, where=lately & ~self.is_polled)
            self._awaited = overdue, awaited_ms if lately.any() else -np.inf
        return max(overdue, math.floor(min(wall_s, max(self._awaited[1], 0) / TICK_MS)) - 1)


class StreamClock:
    def __init__(self, channels: int, grace_s: float, settings: SensorSettings) -> None:
        self._grace_s, self._jump_s = grace_s, settings.jump_s
        self._last_ms = np.full(channels, -np.inf)
        self._reached_ms = np.full(channels, -np.inf)
        """The earlier of the last two times, so that one wild date moves nothing."""
        self._heard_s = np.full(channels, -np.inf)
        self._first_heard_s, self._last_heard_s = math.inf, -math.inf
        self._marks: dict[str, int] = {}
        self._marked: int | None = None
        self._marked_s = -math.inf

    def hear(self, rows: Rows, wall_s: float) -> None:
        rows = rows.where(rows.time_ms != self._last_ms[rows.channel]).in_order()
        reached_ms = np.minimum(rows.time_ms, rows.before(rows.time_ms, self._last_ms))
        lasts = rows.lasts
        channel = rows.channel[lasts]
        self._reached_ms[channel], self._last_ms[channel] = reached_ms[lasts], rows.time_ms[lasts]
        self._heard_s[channel] = self._last_heard_s = wall_s
        self._first_heard_s = min(self._first_heard_s, wall_s)

    def mark(self, part: str, parts: int, tick: int, wall_s: float) -> None:
        self._marks[part] = tick
        if len(self._marks) >= parts:
            slowest = sorted(self._marks.values())[-parts]
            if slowest != self._marked:
                self._marked, self._marked_s = slowest, wall_s

    def due(self, waiting: Collection[int], wall_s: float) -> int | None:
        since_s = wall_s - self._grace_s
        if self._marked_s > since_s or self._first_heard_s > since_s:
            return self._marked
        if self._last_heard_s <= since_s:
            return self._end_of_run(waiting)
        reached_ms = self._reached_ms[self._heard_s > since_s].min(initial=np.inf)
        return int(reached_ms // TICK_MS) - 1 if math.isfinite(reached_ms) else None

    def _end_of_run(self, waiting: Collection[int]) -> int | None:
        """In silence, all that follows on from where the stream had got to."""
        if not waiting:
            return None
        reached_ms = self._reached_ms[self._reached_ms > -np.inf]
        last = (
            int(np.quantile(reached_ms, 0.5, method="lower") // TICK_MS)
            if len(reached_ms)
            else None
        )
        if last is None:
            heard_ms = self._last_ms[self._last_ms > -np.inf]
            last = int(heard_ms.min() // TICK_MS) if len(heard_ms) else min(waiting)
        for tick in sorted(waiting):
            if last < tick <= last + self._jump_s:
                last = tick
        return last
