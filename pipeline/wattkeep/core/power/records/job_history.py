"""Rollups of what each job drew and was allowed."""

import numpy as np

from wattkeep.core.power.slots import NO_SLOTS, Slots, carry
from wattkeep.model.arrays import F64, I64, U8, Bools
from wattkeep.model.messages.commands import NO_LIMIT_W
from wattkeep.model.messages.results import JobPower
from wattkeep.model.state import Processor, stored


class JobHistory(Processor, tag="job_history"):
    _slots: Slots = stored("slots")
    _start: int | None = stored("start")
    _sums: F64 = stored("sums")
    _unread: F64 = stored("unread")
    """The ticks in which no GPU of the job had a reading."""
    _throttle: U8 = stored("throttle")

    def __init__(self, rollup_s: int) -> None:
        self._rollup_s = rollup_s
        self._slots = NO_SLOTS
        self._start = None
        self._sums = np.zeros((5, 0))
        self._unread = np.zeros(0)
        self._throttle = np.zeros(0, np.uint8)

    def _after_restore(self) -> None:
        if len(self._unread) != len(self._throttle):  # An older snapshot lacks this field.
            self._unread = np.zeros(len(self._throttle))

    def set_placement(self, slots: Slots) -> list[JobPower]:
        old, new = self._slots.job_keys, slots.job_keys
        ended = self._rows(~np.isin(old, new))
        self._sums = carry(self._sums, old, new, 0)
        self._unread = carry(self._unread, old, new, 0)
        self._throttle = carry(self._throttle, old, new, 0)
        self._slots = slots
        return ended

    def add(
        self, tick: int, draw_w: F64, cap_w: I64, applied_w: F64, throttle: U8, seconds: int = 1
    ) -> None:
        """A draw of NaN is unknown. The `seconds` from `tick` lie within one rollup."""
        self._start = tick - tick % self._rollup_s
        cap_or_nan_w = np.where(cap_w < NO_LIMIT_W, cap_w, np.nan)
        unread = np.isnan(draw_w)
        figures = np.where(unread, 0, draw_w), cap_or_nan_w, applied_w, applied_w > 0
        self._sums[0] += seconds
        self._sums[1:] += np.multiply(figures, seconds)
        self._unread += unread * seconds
        self._throttle |= throttle

    def close_before(self, tick: int | None) -> list[JobPower]:
        """The span that `tick` lies beyond. None closes it regardless."""
        if self._start is None or (tick is not None and tick < self._start + self._rollup_s):
            return []
        results = self._rows(np.ones(len(self._throttle), np.bool_))
        self._sums.fill(0)
        self._unread.fill(0)
        self._throttle.fill(0)
        self._start = None
        return results

    def _rows(self, wanted: Bools) -> list[JobPower]:
        rows = np.flatnonzero(wanted & (self._sums[0] > 0))
        if self._start is None or not len(rows):
            return []
        ticks, draw_w, cap_w, applied_w, reported = self._sums[:, rows]
        read = ticks - self._unread[rows]
        result = JobPower(
            tick=self._start,
            span_s=self._rollup_s,
            job=tuple([self._slots.jobs[row].name for row in rows.tolist()]),
            gpus=self._slots.job_gpus[rows].astype(np.int32),
            draw_w=(draw_w / np.where(read, read, np.nan)).astype(np.float32),
            cap_w=(cap_w / ticks).astype(np.float32),
            applied_w=(applied_w / np.where(reported, reported, np.nan)).astype(np.float32),
            throttle=self._throttle[rows],
        )
        return [result]
