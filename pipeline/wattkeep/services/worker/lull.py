"""Finds the lull between two ticks' records, in which other work delays no command.

A tick's records come in a burst, once a second. A snapshot starts soon after a burst, so that it is
compressed and stored before the next. One that is overdue takes any idle moment.
"""

_IDLE_S = 0.1
_TOO_NEAR_S = 0.6, 1.3
"""From the start of the last burst. After that span, no records are coming."""


class Lull:
    def __init__(self, snapshot_s: float) -> None:
        self.longest_wait_s = max(snapshot_s / 2, 3.0)
        """A snapshot that is so long overdue is taken even within a burst."""
        self._burst_s = self._busy_s = 0.0

    def worked(self, began_s: float, ended_s: float) -> None:
        if began_s > self._busy_s + 2 * _IDLE_S:
            self._burst_s = began_s
        self._busy_s = ended_s

    def is_idle(self, now_s: float) -> bool:
        return now_s >= self._busy_s + _IDLE_S

    def suits(self, now_s: float, due_s: float) -> bool:
        is_near = _TOO_NEAR_S[0] < now_s - self._burst_s < _TOO_NEAR_S[1]
        return self.is_idle(now_s) and now_s >= due_s + is_near * self.longest_wait_s * 2 / 3
