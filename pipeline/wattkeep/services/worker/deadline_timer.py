"""Decides when the site stage must stop waiting. It is the one clock on the control path.

Its verdicts go into the site log as Deadlines, so a replay of the log needs no clock.

1. A tick that some domain has reported is due `grace_s` after that report.
2. Away from the wall clock (a backlog, a fast simulation) partitions drift far apart, and nobody
   is waiting for the decision. There a tick is not due while a domain behind it is catching up.
   A worker takes a backlog in long runs from one partition, so there a domain counts as catching
   up until it has been silent for a whole lease.
3. In total silence, ticks fall due one a second, but never ahead of the wall clock. Live data
   that has been silent for a whole lease jumps to the wall clock, so that the silence pages.
"""

import math

from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.reports import Deadline, DomainReport

_NOT_YET_HEARD = -1
"""Stands for the domains that have not reported yet."""


class DeadlineTimer:
    """Times are Unix seconds where they are called `wall_s`, and monotonic where `now_s`."""

    def __init__(self, grace_s: float, lease_s: int) -> None:
        self._grace_s = grace_s
        self._lease_s = lease_s
        self._first_heard_s: dict[int, float] = {}
        self._progress: dict[int, tuple[int, float]] = {}
        """For each domain, its newest tick and when that was heard."""
        self._origin: Origin | None = None
        self._closed = -1

    def hear(self, report: DomainReport, now_s: float) -> None:
        self._origin = report.origin
        self._progress.setdefault(_NOT_YET_HEARD, (report.tick - 1, now_s))
        if report.tick > self._closed:
            self._first_heard_s.setdefault(report.tick, now_s)
        if report.domain not in self._progress or report.tick > self._progress[report.domain][0]:
            self._progress[report.domain] = report.tick, now_s

    def expect(self, newest: int, now_s: float) -> None:
        """Start waiting after a takeover of live data, so that a silence is noticed even if no
        report ever comes.
        """
        if not self._progress:
            self._origin, self._progress[_NOT_YET_HEARD] = Origin.LIVE, (newest, now_s)

    def begin_waiting(self, now_s: float) -> None:
        """Count every wait from now, since nothing could have been heard for a while."""
        self._first_heard_s = dict.fromkeys(self._first_heard_s, now_s)
        self._progress = {domain: (tick, now_s) for domain, (tick, _) in self._progress.items()}

    def due(self, decided: int | None, now_s: float, wall_s: float) -> Deadline | None:
        """The Deadline to write now, if any. None is given twice."""
        if not self._progress:
            return None
        if self._closed > max(wall_s, *(tick for tick, _ in self._progress.values())):
            # The clock has been set back, and the stage will have refused what was written by it.
            self._closed = -1
        self._closed = max(self._closed, -1 if decided is None else decided)
        self._first_heard_s = {t: at for t, at in self._first_heard_s.items() if t > self._closed}
        tick = max(self._overdue(now_s, wall_s), self._unheard(now_s, wall_s))
        if tick <= self._closed:
            return None
        self._closed = tick
        return Deadline(tick)

    def _overdue(self, now_s: float, wall_s: float) -> int:
        since_s = now_s - self._grace_s
        slowest = self._slowest(since_s)
        slowest_in_backlog = min(slowest, self._slowest(now_s - self._lease_s))

        def is_waited_out(tick: int) -> bool:
            if wall_s - tick >= self._lease_s:
                return tick <= slowest_in_backlog
            return tick <= wall_s or tick <= slowest

        heard = (tick for tick, heard_s in self._first_heard_s.items() if heard_s <= since_s)
        return max(filter(is_waited_out, heard), default=-1)

    def _slowest(self, since_s: float) -> float:
        """The tick of the domain that is furthest behind, of those heard since then."""
        return min((t for t, at in self._progress.values() if at > since_s), default=math.inf)

    def _unheard(self, now_s: float, wall_s: float) -> int:
        newest = max(tick for tick, _ in self._progress.values())
        silent_s = now_s - max(heard_s for _, heard_s in self._progress.values())
        if silent_s < 1 + self._grace_s:
            return -1
        present = math.floor(wall_s - 1 - self._grace_s)
        if self._origin is Origin.LIVE and silent_s >= self._lease_s:
            return present
        return min(present, newest + math.floor(silent_s - self._grace_s))
