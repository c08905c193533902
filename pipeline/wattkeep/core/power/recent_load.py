"""The last two minutes of each job, replayed under other caps.

A cap that fits the last 7 s is too high for a job that pauses, and a margin wide enough for noise
costs work. So Dimmer asks what the worst of the recent seconds would have drawn under its caps:

    power(t) = other load + slope × Σ GPUs × draw(t, cap)

In a second in which a job was at its limit, its draw is taken to follow the cap in proportion. In
any other it is the lower of the two. The other load is what the meter shows beside the GPUs, as a
mean, which takes out the meter's noise.
"""

import numpy as np

from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.sensing.window import WINDOW_S, rows_since
from wattkeep.core.power.slots import NO_SLOTS, Claims, Slots, carry
from wattkeep.model.arrays import F32, F64, I64, Bools
from wattkeep.model.state import Processor, stored
from wattkeep.schema.settings.power import MEMORY_S

POLL_S = 3
"""Meters and hosts that count as prompt may still differ by this long."""
# Shares of the device's limit.
_ALIKE, _STILL = 0.015, 0.015
_LEAST_WEIGHT = 0.001


class RecentLoad(Processor, tag="recent_load"):
    _slots: Slots = stored("slots")
    _last: int | None = stored("last")
    _past_w: F32 = stored("past_w")
    _unsure_s: I64 = stored("unsure_s")
    """For each job. When it takes over GPUs, their first readings may be of the job before it."""

    def __init__(self, memory_s: int) -> None:
        self._slots, self._last, self._memory_s = NO_SLOTS, None, max(memory_s, WINDOW_S)
        self._past_w = np.zeros((MEMORY_S, 2, 0), np.float32)
        """What a GPU of each job drew, and its limit if it was at it, or else zero."""
        self._unsure_s = np.zeros(0, np.int64)

    def set_placement(self, slots: Slots) -> None:
        keys = self._slots.domain_keys, slots.domain_keys
        self._past_w = carry(self._past_w, *keys, 0)
        has_grown = slots.job_gpus > carry(self._slots.job_gpus, *keys, 0)
        self._unsure_s = np.where(has_grown, POLL_S + 1, carry(self._unsure_s, *keys, 0))
        self._slots = slots

    @property
    def is_even(self) -> bool:
        return not np.ptp(self._past_w, axis=0).any()

    def push(self, tick: int, state: SlotState) -> None:
        slots, past_w = self._slots, self._past_w
        limited = slots.job_any(state.at_limit)
        now_w = np.array([slots.job_mean(state.draw_w), slots.job_mean(state.applied_w) * limited])
        last_w = past_w[(self._last or 0) % MEMORY_S].copy()
        past_w[rows_since(self._last, tick, MEMORY_S)] = last_w
        unsure = self._unsure_s > 0
        # A worst case that stands in for missing readings is no load to remember.
        is_read = (
            slots.job_mean(state.blind.astype(np.float64)) < 0.5 if state.blind.any() else True
        )
        past_w[tick % MEMORY_S], self._last = np.where(is_read | unsure, now_w, last_w), tick
        if unsure.any():
            past_w[:, :, unsure] = now_w[:, unsure]
            self._unsure_s = self._unsure_s - (unsure & is_read)

    def peaks_w(self, seconds: int | None = None) -> F64:
        """Each job's highest draw, and the highest limit that held it. Zero if none did."""
        seconds = seconds or self._memory_s
        past_w = self._past_w if seconds == MEMORY_S else self._newest(seconds)
        return np.asarray(past_w.max(axis=0), np.float64)

    def worst_w(self, claims: Claims, cap_w: F64, draw_w: F64, by_second: Bools) -> F64:
        """The most that each device's GPUs would have drawn, over 7 s or `by_second`.

        `cap_w` is for each claim, and `draw_w` is each slot's mean of the last 7 s.
        """
        past_w = self._newest(self._memory_s).take(claims.job, axis=2)
        drawn_w, limit_w = past_w[:, 0], past_w[:, 1]
        # A job's GPUs under one device may draw more than its others.
        above_w = claims.mean(draw_w) - claims.slots.job_mean(draw_w)[claims.job]
        each_w = np.minimum(drawn_w, cap_w)
        np.divide(drawn_w * cap_w, limit_w, out=each_w, where=limit_w > 0)
        # One that stopped following its cap on the way up has shown all that it wants.
        peak_w, held_at_w = past_w.max(axis=0)
        np.minimum(each_w, peak_w + np.maximum(cap_w - held_at_w, 0), out=each_w)
        devices, first = np.unique(claims.device, return_index=True)
        each_w += above_w
        each_w *= claims.gpus
        power_w = np.add.reduceat(each_w, first, axis=1)
        worst_w = np.zeros(len(by_second))
        worst_w[devices] = np.where(
            by_second[devices], power_w.max(axis=0), _window_means(power_w).max(axis=0)
        )
        return worst_w

    def _newest(self, seconds: int) -> F32:
        return self._past_w[(np.arange(1 - seconds, 1) + (self._last or 0)) % MEMORY_S]


def other_load_w(past_w: F64, slope: float, gpus_w: F64, limit_w: F64) -> F64:
    """What each meter would show beside `slope` × its GPUs, while they draw `gpus_w`.

    `past_w` is seconds × (meter, GPUs) × devices. The seconds that count most are those with a
    like draw, since the slope is only a bound, and a still one, since the two are polled apart.
    """
    meter_w, drawn_w = past_w[POLL_S:, 0], past_w[POLL_S:, 1]
    is_still, still_w = np.ones(drawn_w.shape, np.bool_), _STILL * limit_w
    for first in range(POLL_S):
        is_still &= np.abs(drawn_w - past_w[first : first + len(drawn_w), 1]) < still_w
    # Side by side, the two are summed second by second, however few devices there are.
    weighted = np.empty((len(drawn_w), 2, len(limit_w)))
    weight = is_still * np.exp(-(((drawn_w - gpus_w) / (_ALIKE * limit_w)) ** 2)) + _LEAST_WEIGHT
    weighted[:, 0], weighted[:, 1] = weight * (meter_w - slope * drawn_w), weight
    other_w, weights = np.add.reduce(weighted) / len(weighted)
    return np.asarray(other_w / weights)


def unshown_fall_w(past_w: F64) -> F64:
    """By how much the GPUs' 7 s mean has fallen in seconds that a meter may not have shown yet."""
    means_w = _window_means(past_w[-WINDOW_S - POLL_S :, 1])
    return np.asarray(means_w.max(axis=0) - means_w[-1])


def _window_means(power_w: F64) -> F64:
    energy_j = np.cumsum(np.vstack([np.zeros(power_w.shape[1]), power_w]), axis=0)
    return np.asarray((energy_j[WINDOW_S:] - energy_j[:-WINDOW_S]) / WINDOW_S)
