"""How long a limit that hosts report takes to act.

A BMC may report a limit once it has accepted it. Dimmer would then see a lower limit and the same
power, and cut again for the same excess. So each clear cut is timed: for as long as the draw stays
above half way to its new limit, that limit is not in force. Every later limit at that place then
counts from so long after it is reported. A place that has had no clear cut takes the shortest lag
of those in its domain that have.
"""

import numpy as np

from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.sensing.window import WINDOW_S, rows_since
from wattkeep.core.power.slots import NO_SLOTS, Slots, carry
from wattkeep.model.arrays import F32, F64, I64, Bools
from wattkeep.model.state import Processor, stored

LONGEST_S = 60
"""A limit that has not acted by then never will, and teaches nothing."""
_ROWS = LONGEST_S + 1
_CLEAR_CUT = 0.025
"""The least fall in draw that can be timed, as a share of the limit."""


class LimitLag(Processor, tag="limit_lag"):
    _slots: Slots = stored("slots")
    _last: int | None = stored("last")
    _past_w: F32 = stored("past_w")
    _timing: F64 = stored("timing")
    lag_s: I64 = stored("lag_s")
    """For each location, since it is the hosts' and outlasts their jobs."""
    _is_timed: Bools = stored("is_timed")

    def __init__(self, locations: int) -> None:
        self._slots, self._last = NO_SLOTS, None
        self._past_w = np.zeros((_ROWS, 0), np.float32)
        self._timing = np.zeros((3, 0))
        """For each slot: the seconds since the cut that is being timed, or zero; the draw that is
        half way to its limit; and the last second at which the draw was above that."""
        self.lag_s = np.zeros(locations, np.int64)
        self._is_timed = np.zeros(locations, np.bool_)
        self._is_placed_anew = True

    def set_placement(self, slots: Slots) -> None:
        self._past_w = carry(self._past_w, self._slots.keys, slots.keys, np.nan)
        self._timing = carry(self._timing, self._slots.keys, slots.keys, 0)
        self._slots, self._is_placed_anew = slots, True

    @property
    def is_settled(self) -> bool:
        return not (self._timing[0].any() or (self.lag_s.any() and np.ptp(self._past_w, 0).any()))

    @property
    def highest_w(self) -> F64:
        """For each slot, the highest limit that can still be in force. Zero if none is known."""
        return np.asarray(self._past_w.max(axis=0), np.float64)

    def in_force(self, tick: int, state: SlotState, peak_draw_w: F64) -> F64:
        """Each slot's limit that acts now. `peak_draw_w` is of the seconds before this one."""
        past_w, reported_w = self._past_w, state.applied_w
        if self._is_placed_anew:
            np.copyto(past_w, reported_w, where=np.isnan(past_w))
            self._is_placed_anew = False
        before_w = past_w[(self._last or 0) % _ROWS].copy()
        past_w[rows_since(self._last, tick, _ROWS)] = before_w
        past_w[tick % _ROWS], self._last = reported_w, tick

        lag_s = self.lag_s[self._slots.location]
        if self._timing[0].any() or (past_w[tick % _ROWS] < before_w).any():
            lag_s = np.maximum(lag_s, self._time_cuts(state, before_w, peak_draw_w))
        if not lag_s.any():
            return reported_w
        lag_s = self._with_neighbours(lag_s)
        late_w = past_w[(tick - lag_s) % _ROWS, np.arange(len(lag_s))]
        return np.where((lag_s > 0) & (late_w > 0) & (reported_w > 0), late_w, reported_w)

    def _with_neighbours(self, lag_s: I64) -> I64:
        slots = self._slots
        is_known = self._is_timed[slots.location] | (self._timing[0] > 0) | (lag_s > 0)
        domain = slots.location if slots.job_domain is None else slots.job_domain[slots.job]
        shortest_s = np.full(domain.max() + 1, _ROWS)
        np.minimum.at(shortest_s, domain[is_known], lag_s[is_known])
        return np.where(is_known, lag_s, shortest_s[domain] % _ROWS)

    def _time_cuts(self, state: SlotState, before_w: F32, peak_draw_w: F64) -> I64:
        """For each slot, the lag that the cut under way has shown so far."""
        age_s, half_way_w, above_s = self._timing
        reported_w = state.applied_w
        fall_w = np.minimum(before_w, peak_draw_w) - reported_w
        begun = (age_s == 0) & (reported_w > 0) & (fall_w > _CLEAR_CUT * before_w) & ~state.blind
        half_way_w[begun], above_s[begun] = (peak_draw_w - fall_w / 2)[begun], 0
        age_s += (age_s > 0) | begun
        np.copyto(above_s, age_s, where=(state.draw_w > half_way_w) & ~state.blind)

        # A pause in the job's work looks like an answer, so the cut is watched for a while longer.
        answered = (age_s > 0) & (age_s - above_s >= WINDOW_S)
        spoilt = (age_s >= LONGEST_S) | (reported_w > half_way_w) | (reported_w == 0)
        spoilt |= state.stuck
        self.lag_s[self._slots.location[answered]] = above_s[answered]
        self._is_timed[self._slots.location[answered]] = True
        age_s[answered | spoilt] = 0
        return np.asarray(above_s * (age_s > 0), np.int64)
