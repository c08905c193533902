"""Notices when Dimmer itself is what swings, and slows its raises.

That happens when a lag is longer than any that is measured, or of another kind. The sign is a
device whose GPUs' limits go up and come down again, time after time, while its jobs ask for the
same. Each such swing halves the pace of raises. Cuts are never slowed.
"""

import numpy as np

from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.slots import Claims
from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.state import Processor, stored

_EVERY_S = 5
_SWING = 0.03
"""As a share of the device's limit."""
_TO_TELL, _MOST = 2, 5
_FORGOTTEN_S = 1200
"""One swing is forgotten after so long without another."""


class Hunting(Processor, tag="hunting"):
    """Its arrays are by device."""

    _swings: I64 = stored("swings")
    _counted: I64 = stored("counted")
    _has_risen: Bools = stored("has_risen")
    _turn_w: F64 = stored("turn_w")
    """The lowest that the limits have been since the last swing, or once they rise, the highest."""
    _asked_w: F64 = stored("asked_w")
    """The least and the most that the jobs have asked for since the lowest."""

    def __init__(self, devices: int) -> None:
        self._swings, self._counted = np.zeros((2, devices), np.int64)
        self._has_risen = np.zeros(devices, np.bool_)
        self._turn_w, self._asked_w = np.full(devices, np.inf), np.zeros((2, devices))

    @property
    def is_settled(self) -> bool:
        return not self._swings.any()

    @property
    def is_hunting(self) -> Bools:
        return self._swings >= _TO_TELL

    @property
    def slowed(self) -> I64:
        """How many times slower raises are."""
        return np.asarray(2 ** np.maximum(self._swings - _TO_TELL + 1, 0))

    def step(self, tick: int, claims: Claims, state: SlotState, limit_w: F64, cuts: Bools) -> None:
        """Only a fall under a device that `cuts` is its own doing."""
        if tick % _EVERY_S:
            return
        slots, swing_w = claims.slots, _SWING * np.nan_to_num(limit_w)
        highest_w = np.nan_to_num(slots.max_cap_w, posinf=0)[slots.job]
        allowed_w = claims.by_device(state.applied_w, len(limit_w))
        asked_w = claims.by_device(np.where(state.at_limit, highest_w, state.draw_w), len(limit_w))
        self._asked_w = np.array(
            [np.minimum(self._asked_w[0], asked_w), np.maximum(self._asked_w[1], asked_w)]
        )
        risen = self._has_risen
        fell = risen & (allowed_w <= self._turn_w - swing_w)
        swung = fell & cuts & (np.ptp(self._asked_w, axis=0) < swing_w)
        forgotten = ~swung & (tick - self._counted >= _FORGOTTEN_S) & (self._swings > 0)
        self._swings = np.minimum(self._swings + swung - forgotten, _MOST)
        self._counted[swung | forgotten] = tick

        lowest = fell | (~risen & (allowed_w <= self._turn_w))
        self._has_risen = ~fell & (risen | (allowed_w >= self._turn_w + swing_w))
        highest = self._has_risen & (allowed_w > self._turn_w)
        self._turn_w = np.where(lowest | highest, allowed_w, self._turn_w)
        self._asked_w[:, lowest] = asked_w[lowest]
