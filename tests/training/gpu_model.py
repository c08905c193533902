"""A GPU as the filler sees it, in steps of half a millisecond. It shares no code with the filler.

Fills run one after another, as on a stream. Power is not linear in the SMs that fill, and the
sensor gives a mean of 25 ms every 100 ms.
"""

import random
from collections import deque
from dataclasses import dataclass

from wattkeep.training.filler import HEARTBEAT_LIMIT_S, POLL_S, SLICE_S, StreamPosition

STEP_S = 0.0005


@dataclass
class _Kernel:
    wait: int
    limit_s: float
    is_first: bool = False
    """It starts only once the job has reached its wait."""
    is_renewed: bool = False
    since: float | None = None


class GpuModel:
    all_sms = usable_sms = 132
    highest_limit_w = 700.0

    def __init__(self, idle_w=115.0, full_fill_w=700.0, work_w=660.0):
        self.idle_w, self.full_fill_w, self.work_w = idle_w, full_fill_w, work_w
        self.limit = 700.0
        self.now = 0.0
        self.history = []
        """For each step: the time, whether the job works, the SMs that fill, and the power."""
        self._job = deque()
        self._kernels = deque()
        self._begun = self._ended = self._sms = self._spent = 0
        self._heartbeat = 0.0
        self._reading_w = idle_w
        self._noise = random.Random(0)

    def queue(self, kind, duration_s):
        """The job's next `work` or `wait`."""
        self._job.append([kind, round(duration_s / STEP_S)])

    def begin(self, wait):
        self._job.append(["begin", wait])
        self._kernels.append(_Kernel(wait, SLICE_S, is_first=True))
        return True

    def end(self, wait):
        self._job.append(["end", wait])
        self._kernels.append(_Kernel(wait, HEARTBEAT_LIMIT_S, is_renewed=True))

    def extend(self, wait, slice_s):
        self._kernels.append(_Kernel(wait, slice_s))

    def steer(self, sms, spent_wait):
        self._sms, self._spent, self._heartbeat = sms, spent_wait, self.now

    def position(self):
        queued = any(k.since is None and not (k.is_first or k.is_renewed) for k in self._kernels)
        return StreamPosition(self._begun, self._ended, queued)

    def power_w(self):
        return self._reading_w

    def limit_w(self):
        return self.limit

    def run(self, filler=None, duration_s=None, poll_s=POLL_S):
        """For so long, or until the job's queue is empty. With no filler, its host has hung."""
        until = None if duration_s is None else self.now + duration_s
        while self._has_work() if until is None else self.now < until:
            self._step()
            if filler and len(self.history) % round(poll_s / STEP_S) == 0 and filler.has_work:
                filler.poll(self.now)

    def waiting_w(self, start=0.0, end=1e9):
        return [w for t, works, _, w in self.history if start <= t < end and not works]

    def _has_work(self):
        return any(each[0] in ("work", "wait") for each in self._job)

    def _is_filling(self):
        while self._kernels and self._kernels[0].wait <= self._begun:
            kernel = self._kernels[0]
            kernel.since = self.now if kernel.since is None else kernel.since
            since = max(kernel.since, self._heartbeat * kernel.is_renewed)
            if kernel.wait > max(self._ended, self._spent) and self.now - since < kernel.limit_s:
                return True
            self._kernels.popleft()
        return False

    def _step(self):
        while self._job and self._job[0][0] in ("begin", "end"):
            kind, wait = self._job.popleft()
            setattr(self, "_begun" if kind == "begin" else "_ended", wait)
        sms = min(self._sms, self.usable_sms) * self._is_filling()
        works = bool(self._job) and self._job[0][0] == "work"
        if self._job:
            self._job[0][1] -= 1
            if not self._job[0][1]:
                self._job.popleft()
        fill_w = (self.full_fill_w - self.idle_w) * (sms / self.all_sms) ** 0.9
        self.history.append((self.now, works, sms, self.work_w if works else self.idle_w + fill_w))
        self.now += STEP_S
        if len(self.history) % 200 == 0:
            mean_w = sum(each[3] for each in self.history[-50:]) / 50
            self._reading_w = mean_w + self._noise.gauss(0, 3)
