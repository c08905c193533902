"""The cap at which idle GPUs wait, and new jobs start.

Idle GPUs can all begin in the same second, and no cut lands before hosts have applied it. So they
are held where each breaker above them would gain no more than `heat_guard` in that time. A job that
has begun rises from there like any other. On a site that is not oversubscribed by that much, there
is no such cap.

Hosts do not say how long a cut takes, so it is taken to be a minute until one has been timed.
"""

import numpy as np

from wattkeep.core.power.dimmer import Dimmer
from wattkeep.core.power.lags.limit_lag import LONGEST_S
from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.sensing.window import WINDOW_S
from wattkeep.core.power.slots import NO_SLOTS, Slots, carry
from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.limits import Limits
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings

_EVERY_S = 5
_SENSING_S = 2 * WINDOW_S
"""From a start until the mean has shown it and the cut is complete."""
_IDLE = 0.25
"""A job is idle while it draws under this share of its highest limit, and is not at its cap."""
_CLEAR_CUT, _ROUNDING_W = 0.04, 2.0


class StartCaps(Processor, tag="start_caps"):
    _slots: Slots = stored("slots")
    _share: F64 = stored("share")
    """For each limit, of its idle GPUs' highest."""
    _timing: F64 = stored("timing")
    """For each slot: how long a clear cut has been on its way, and its limit before."""
    _delay_s: I64 = stored("delay_s")
    """For each rack, how long its last clear cut took. Zero if none was timed."""
    _has_begun: Bools = stored("has_begun")
    """For each domain: it has had a frame, so a job that appears now is new."""

    def __init__(self, site: Site, limits: Limits, devices: I64, settings: Settings) -> None:
        """`devices` are the site's numbers for those of the limits' tree."""
        self._settings, self._tree = settings, limits.tree
        self._domain, count = limits.tree.domain[limits.device], len(limits.device)
        self._derate = limits.tree.derate[limits.device]
        real = np.arange(count) < limits.real
        self._curves = {
            curve: follows[devices[limits.device]] & real
            for curve, follows in site.breakers.items()
        }
        self._slots, self._share = NO_SLOTS, np.ones(count)
        self._timing, self._delay_s = np.zeros((2, 0)), np.zeros(len(limits.tree), np.int64)
        self._has_begun = np.zeros(len(limits.tree.heads), np.bool_)
        self._is_new = np.zeros(0, np.bool_)
        self._bearable: F64 | None = None
        self.cap_w = np.zeros(0)
        """For each job; infinite if it needs none."""

    def set_placement(self, slots: Slots) -> None:
        self._is_new = ~np.isin(slots.domain_keys, self._slots.domain_keys)
        self._timing = carry(self._timing, self._slots.keys, slots.keys, 0)
        self._slots, self.cap_w = slots, np.full(len(slots.jobs), np.inf)

    def wait(self, seconds: int) -> None:
        """Let ticks pass in which no limit and no demand changed."""
        self._timing[0] += seconds * (self._timing[0] > 0)

    def step(self, tick: int, dimmer: Dimmer, state: SlotState, limit_w: F64, heard: Bools) -> None:
        """After Dimmer's. `heard` marks the domains that have a frame."""
        slots, claims = self._slots, dimmer.claims
        self._time_cuts(dimmer, state)
        is_new = self._is_new & self._has_begun[slots.job_domain]
        self._is_new, self._has_begun = np.zeros_like(is_new), self._has_begun | heard
        is_due = tick % _EVERY_S == 0
        if not (is_due or is_new.any() or (self._share < 1).any()):
            self.cap_w = np.full(len(slots.jobs), np.inf)
            return
        draw_w, held_at_w = dimmer.recent.peaks_w(WINDOW_S)
        waiting = is_new | ((draw_w < _IDLE * slots.max_cap_w) & (held_at_w == 0))
        due = is_due | (np.bincount(claims.device, is_new[claims.job], len(limit_w)) > 0)
        if due.any():
            self._find_shares(dimmer, state, waiting, limit_w, due)
        shares = np.ones(len(slots.jobs))
        np.minimum.at(shares, claims.job, self._share[claims.device])
        # A job that was only renamed is already drawing, and stays where it is.
        cap_w = np.maximum(shares * slots.max_cap_w, np.maximum(slots.min_cap_w, draw_w))
        self.cap_w = np.where(waiting & (shares < 1) & (cap_w < dimmer.run_w), cap_w, np.inf)

    def _find_shares(
        self, dimmer: Dimmer, state: SlotState, waiting: Bools, limit_w: F64, due: Bools
    ) -> None:
        slots, claims, count = self._slots, dimmer.claims, len(limit_w)
        meters, settings = dimmer.alignment.meters, self._settings.dimmer
        # Hosts and meters show a start at different moments, so only the hosts' word is taken.
        other_w = np.full(count, np.nan)
        other_w[meters.watched] = np.subtract(*meters.means_w())
        limits_w = np.where(state.applied_w > 0, state.applied_w, np.inf)
        busy_w = np.minimum(dimmer.recent.peaks_w()[0][slots.job], limits_w) * ~waiting[slots.job]
        room_w = self._bearable_shares() * limit_w - other_w - claims.by_device(busy_w, count)
        full_w = claims.by_device((dimmer.run_w * waiting)[slots.job], count)
        highest_w = settings.slope * claims.by_device((slots.max_cap_w * waiting)[slots.job], count)
        exact = np.clip(room_w / np.maximum(highest_w, 1), 0, 1)
        exact[(room_w >= full_w) | (full_w == 0)] = 1
        # In whole steps, and slow to rise, so that noise seldom changes a command.
        step = settings.max_raise
        moved = (exact < self._share) | (exact >= np.minimum(self._share + 1.5 * step, 1))
        stepped = np.where(exact < 1, np.floor(exact / step) * step, 1)
        self._share = np.where(due & moved, stepped, self._share)

    def _bearable_shares(self) -> F64:
        """Of each limit. Infinite where there is no breaker."""
        if self._bearable is None:
            timed_s = np.maximum.reduceat(self._delay_s, self._tree.heads)
            delay_s = np.where(timed_s > 0, timed_s, LONGEST_S)
            reaction_s = np.maximum(delay_s, self._settings.lease.actuation_s) + _SENSING_S
            trip_s, which = np.unique(reaction_s / self._settings.dimmer.heat_guard, False, True)
            self._bearable = np.full(len(self._domain), np.inf)
            for curve, follows in self._curves.items():
                held = np.array([curve.load_held_for(each) for each in trip_s])[which]
                self._bearable[follows] = (held[self._domain] / self._derate)[follows]
        return self._bearable

    def _time_cuts(self, dimmer: Dimmer, state: SlotState) -> None:
        """From a demand until the limit is in force."""
        waited_s, before_w = self._timing
        if not (dimmer.engaged.any() or waited_s.any()):
            return
        demand_w, limit_w = dimmer.lowest_demands()[self._slots.job], dimmer.in_force_w
        begun = (waited_s == 0) & (np.minimum(state.draw_w, limit_w) * (1 - _CLEAR_CUT) > demand_w)
        before_w[begun] = limit_w[begun]
        landed = (waited_s > 0) & (limit_w > 0) & (limit_w < before_w * (1 - _CLEAR_CUT))
        if landed.any():
            self._delay_s[self._slots.location[landed]] = np.minimum(waited_s[landed], LONGEST_S)
            self._bearable = None
        self._timing[0] = (waited_s + 1) * ((waited_s > 0) | begun) * ~landed
        self._timing[0] *= limit_w > demand_w + _ROUNDING_W
