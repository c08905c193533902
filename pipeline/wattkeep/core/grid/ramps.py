"""Keeps the power that wattkeep's own raises release within the grid's ramp limit.

Every raise of a cap spends from one allowance, which refills at the ramp and holds one window's
worth. A job starts and stops before any frame can show it, so each command also tells hosts how to
treat the next one that does: start under a low cap, and ramp a floor down after it.

Cuts are never slowed: protection comes first.
"""

import math

import numpy as np

from wattkeep.core.power.sensing.window import WINDOW_S
from wattkeep.core.power.slots import Slots
from wattkeep.model.arrays import F64, I64
from wattkeep.model.state import Processor, stored
from wattkeep.schema.grid_profile import GridProfile

# A ramp shows in a swing limit's window too, and must leave most of that limit to the jobs.
_SHARE_OF_SWING = 0.25


class Ramps(Processor, tag="ramps"):
    _allowance_w: float = stored("allowance_w")
    _last: int | None = stored("last")
    rate_w_per_s: float = stored("rate_w_per_s")
    free_gpus: float = stored("free_gpus")
    busy_gpus: float = stored("busy_gpus")

    def __init__(self, profile: GridProfile, aim: float, site_gpus: int) -> None:
        self._profile = profile
        self._aim = aim
        self._site_gpus = site_gpus
        self._allowance_w = math.inf
        self._last = None
        self.rate_w_per_s = 0.0
        self.free_gpus = self.busy_gpus = 1.0

    @property
    def burst_w(self) -> float:
        return self.rate_w_per_s * WINDOW_S

    @property
    def start_cap_w(self) -> float:
        """Low enough for every free GPU to start at once."""
        return self.burst_w / self.free_gpus

    def step(self, tick: int, slots: Slots, draw_w: F64, site_w: float) -> None:
        profile = self._profile
        # A full allowance may be spent on top of the refill, so it counts as part of the span.
        rates = [each.change / (each.within + WINDOW_S) for each in profile.ramps]
        rates += [_SHARE_OF_SWING * s.allowed_w(site_w) / s.span_s for s in profile.swings]
        self.rate_w_per_s = self._aim * min(rates)
        elapsed_s, self._last = tick - (tick if self._last is None else self._last), tick
        self._allowance_w = min(self._allowance_w + self.rate_w_per_s * elapsed_s, self.burst_w)
        self.busy_gpus = max(float(slots.job_gpus[draw_w >= slots.min_cap_w].sum()), 1)
        self.free_gpus = max(self._site_gpus - self.busy_gpus, 1)

    def ceiling_w(self, slots: Slots, cap_w: I64, run_w: I64) -> I64:
        """Shares the allowance evenly among the GPUs of all capped jobs."""
        gpus = max(float(slots.job_weight[cap_w < run_w].sum()), 1)
        return cap_w + int(max(self._allowance_w, 0) / gpus)

    def spend(self, slots: Slots, before_w: I64, cap_w: I64) -> None:
        known = np.isfinite(slots.max_cap_w)
        self._allowance_w -= float(
            (np.maximum(cap_w - before_w, 0) * slots.job_weight)[known].sum()
        )
