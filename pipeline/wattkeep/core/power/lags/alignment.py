"""Brings a device's power and its GPUs' limits to the same moment, as Dimmer's law needs them."""

from dataclasses import replace

import numpy as np

from wattkeep.core.power.lags.limit_lag import LimitLag
from wattkeep.core.power.lags.meter_lag import MeterLag
from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.slots import Claims
from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.state import Processor, stored

_MOST_ASSUMED = 0.05
"""A device is not compared with its GPUs while more than this share of their draw is assumed."""


class Alignment(Processor, tag="alignment"):
    limits: LimitLag = stored("limits")
    meters: MeterLag = stored("meters")

    def __init__(self, watched: I64, locations: int) -> None:
        """The meters of the `watched` devices may be late."""
        self.limits, self.meters = LimitLag(locations), MeterLag(watched)

    @property
    def is_settled(self) -> bool:
        return self.limits.is_settled and self.meters.is_settled

    def in_force(self, tick: int, slots: SlotState, peak_draw_w: F64) -> SlotState:
        applied_w = self.limits.in_force(tick, slots, peak_draw_w)
        return slots if applied_w is slots.applied_w else replace(slots, applied_w=applied_w)

    def unshown_w(
        self,
        tick: int,
        claims: Claims,
        slots: SlotState,
        power_w: F64,
        limit_w: F64,
        read: Bools,
        cutting: Bools,
    ) -> F64 | None:
        """What each device's last reading and its 7 s mean lack. None if all meters are prompt.

        `read` marks the devices whose power is measured in full.
        """
        watched, count = self.meters.watched, len(power_w)
        gpus_w = claims.by_device(slots.draw_w, count)
        if slots.blind.any():
            assumed_w = claims.by_device(slots.draw_w * slots.blind, count)
            read = read & (assumed_w <= _MOST_ASSUMED * gpus_w)
        self.meters.push(tick, power_w[watched], gpus_w[watched], read[watched])
        self.meters.learn(limit_w[watched], cutting[watched])
        if (of_watched_w := self.meters.unshown_w()) is None:
            return None
        unshown_w = np.zeros((2, count))
        unshown_w[:, watched] = of_watched_w
        return unshown_w
