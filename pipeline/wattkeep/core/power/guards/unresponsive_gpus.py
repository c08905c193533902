"""GPUs that take no cap are load, and say nothing of where the job's cap stands.

Dimmer cuts from the applied limit. If one host is stuck at its highest, that limit never follows
the cut, so the demand settles short and the device stays over. A slot that has stood above its
demand for longer than a cap takes to land is therefore steered from the GPUs that do follow. Where
none does, as in a replay or in shadow, nothing changes, and demands do not wind down.
"""

from dataclasses import replace

import numpy as np

from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.slots import NO_SLOTS, Slots, carry
from wattkeep.model.arrays import F32, F64
from wattkeep.model.state import Processor, stored

# Hardware rounds a limit, and that is no disobedience.
_ROUNDING_W = 2.0


class UnresponsiveGpus(Processor, tag="unresponsive_gpus"):
    _slots: Slots = stored("slots")
    _last_w: F64 = stored("last_w")
    _above_s: F64 = stored("above_s")

    def __init__(self, patience_s: float) -> None:
        self._patience_s = patience_s
        self._slots = NO_SLOTS
        self._last_w, self._above_s = np.zeros((2, 0))

    def set_placement(self, slots: Slots) -> None:
        state = np.array([self._last_w, self._above_s])
        self._last_w, self._above_s = carry(state, self._slots.keys, slots.keys, 0)
        self._slots = slots

    def wait(self, seconds: int) -> None:
        """Let ticks pass in which no limit and no demand changed."""
        self._above_s += seconds * (self._above_s > 0)

    def discount(self, state: SlotState, median_w: F32 | None, demand_w: F64) -> SlotState:
        """What Dimmer should steer from. `demand_w` is the lowest cap asked of each job."""
        slots, applied_w = self._slots, state.applied_w
        above = (applied_w > demand_w[slots.job] + _ROUNDING_W) & (applied_w >= self._last_w)
        self._last_w, self._above_s = applied_w, (self._above_s + 1) * above
        stuck = self._above_s > self._patience_s
        if not stuck.any():
            return state
        following_w = applied_w * ~stuck
        if median_w is not None:
            following_w = np.where(stuck & (median_w < applied_w), median_w, following_w)
        job_w = slots.job_max(following_w)[slots.job]
        steered_w = np.where(stuck & (job_w > 0), np.minimum(job_w, applied_w), applied_w)
        return replace(state, applied_w=steered_w, stuck=stuck)
