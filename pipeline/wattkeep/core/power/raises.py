"""Shares the room under each device's line among the caps that may rise.

Room goes in merit order. But a job that is held down elsewhere would keep its share unused for
good. So one that has long been offered room and has not risen goes after the others, and gets its
turn back every minute.
"""

import numpy as np

from wattkeep.core.power.sharing.merit import MeritOrder
from wattkeep.core.power.slots import NO_SLOTS, Claims, Slots, carry
from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.state import Processor, stored

_PATIENCE_S, _PASSED_OVER_S, _TURN_S = 30, 50, 10


class Raises(Processor, tag="raises"):
    """Its arrays are by job."""

    _slots: Slots = stored("slots")
    _offered_s: I64 = stored("offered_s")
    """For how long it has been offered room that another job wants."""
    _limit_w: F64 = stored("limit_w")

    def __init__(self, merit: MeritOrder) -> None:
        self._merit, self._slots = merit, NO_SLOTS
        self._offered_s, self._limit_w = np.zeros(0, np.int64), np.zeros(0)

    def set_placement(self, slots: Slots) -> None:
        keys = self._slots.domain_keys, slots.domain_keys
        self._offered_s = carry(self._offered_s, *keys, 0)
        self._limit_w, self._slots = carry(self._limit_w, *keys, 0), slots

    @property
    def is_settled(self) -> bool:
        return not self._offered_s.any()

    def forget(self) -> None:
        """For a tick in which no device is near its line."""
        self._offered_s = np.zeros_like(self._offered_s)

    def ceiling_w(
        self, claims: Claims, now_w: F64, rising_w: F64, room_w: F64, limit_w: F64
    ) -> F64:
        """For each job. Its claims stand at `now_w`, and its hosts' limit at `limit_w`."""
        merit, count = self._merit, len(room_w)

        def by_device(per_gpu_w: F64) -> F64:
            return np.asarray(np.bincount(claims.device, claims.gpus * per_gpu_w, count))

        need_w = by_device(rising_w - now_w) - room_w
        cut_w = merit.cut(claims, rising_w, need_w).cut_w
        is_short = need_w[claims.device] > 0
        if (waits := (self._offered_s >= _PATIENCE_S)[claims.job] & is_short).any():
            first_w = np.where(waits, np.minimum(now_w, rising_w), rising_w)
            first_cut_w = merit.cut(claims, first_w, by_device(first_w - now_w) - room_w).cut_w
            last_cut_w = merit.cut(claims, rising_w, need_w, first_w).cut_w
            cut_w = np.where(waits, last_cut_w, first_cut_w)

        ceiling_w = np.full(len(limit_w), np.inf)
        np.minimum.at(ceiling_w, claims.job[cut_w > 0], (rising_w - cut_w)[cut_w > 0])
        wants = is_short & (rising_w > now_w + 1)
        is_rival = wants & (np.bincount(claims.device, wants, count)[claims.device] > 1)
        self._count(np.bincount(claims.job, is_rival, len(limit_w)) > 0, ceiling_w, limit_w)
        return ceiling_w

    def _count(self, is_rival: Bools, ceiling_w: F64, limit_w: F64) -> None:
        counts = (self._offered_s >= _PATIENCE_S) | (ceiling_w > limit_w + 1)
        offered_s = (self._offered_s + counts) * (is_rival & (limit_w <= self._limit_w))
        is_due = offered_s >= _PATIENCE_S + _PASSED_OVER_S
        self._offered_s, self._limit_w = np.where(is_due, _PATIENCE_S - _TURN_S, offered_s), limit_w
