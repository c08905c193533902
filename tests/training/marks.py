"""A device that fills nothing, and times the waits that are marked on it."""

import time

from wattkeep.training.filler import StreamPosition


class MarkRecorder:
    all_sms = usable_sms = 100
    highest_limit_w = 700.0

    def __init__(self):
        self.waits_s = []
        self.slices = []
        """The SMs that were to fill as each slice was queued."""
        self.spent_wait = self._sms = 0
        self.work_within_waits = 0
        self._begun = self._ended = 0

    @property
    def is_open(self):
        return self._begun > self._ended

    def note_work(self):
        self.work_within_waits += self.is_open

    def begin(self, wait):
        self._begun, self._begun_at = wait, time.monotonic()
        return True

    def end(self, wait):
        self._ended = wait
        self.waits_s.append(time.monotonic() - self._begun_at)

    def extend(self, wait, slice_s):
        self.slices.append(self._sms)

    def steer(self, sms, spent_wait):
        self._sms, self.spent_wait = sms, spent_wait

    def position(self):
        return StreamPosition(self._begun, self._ended, slice_queued=False)

    def power_w(self):
        return 100.0

    def limit_w(self):
        return 700.0
