"""A job's steps and checkpoints. The job's thread counts them, and another reads them."""

from collections import deque

_SPAN_S = 15.0
_LEAST_STEPS = 3
_PAUSED_S = 5.0
"""A job has paused when a step takes this much longer than twice its mean."""


class Progress:
    def __init__(self) -> None:
        self.steps = self.checkpoints = self.saved_at = 0
        self._latest: tuple[int, float] | None = None
        self._marks: deque[tuple[int, float]] = deque()
        self._marked_checkpoints = self._paused_after = 0

    def step(self, now: float) -> None:
        self.steps += 1
        self._latest = self.steps, now

    def saved(self, unix_s: float) -> None:
        self._latest, self.saved_at = None, int(unix_s)
        self.checkpoints += 1

    def pace(self, now: float) -> tuple[float | None, float]:
        """The mean step, and the time that it is the mean of. No pause or checkpoint is in that.

        A mean, since a host that runs ahead of its GPU takes many quick steps and then a slow one.
        """
        marks, checkpoints, latest = self._marks, self.checkpoints, self._latest
        if checkpoints != self._marked_checkpoints:
            marks.clear()
            self._marked_checkpoints = checkpoints
        if latest is None or latest[0] == self._paused_after:
            return None, 0.0
        if not marks or latest != marks[-1]:
            marks.append(latest)
        steps, last = latest
        while (
            len(marks) > 1 and steps - marks[1][0] >= _LEAST_STEPS and last - marks[1][1] >= _SPAN_S
        ):
            marks.popleft()
        # After a lone first step, nothing could tell a pause from a long step.
        if len(marks) > 2 and marks[1][1] - marks[0][1] > 2 * (last - marks[1][1]) + _PAUSED_S:
            marks.popleft()
        steps, span_s = steps - marks[0][0], last - marks[0][1]
        if steps and now - last > 2 * span_s / steps + _PAUSED_S:
            marks.clear()
            self._paused_after = latest[0]
        return (span_s / steps, span_s) if marks and steps >= _LEAST_STEPS else (None, 0.0)
