"""Shares out the needs of several devices together.

One cut of a job relieves every device under it. If each charged itself the job's whole slowdown,
all would spare it and cut their own small jobs deep. A cut is worth, to each device, the price of
that device's last watt times the job's GPUs there.

1. Each job's cost is split among its devices by that worth, in a few rounds.
2. Such rounds settle slowly for a job under many devices. So the caps of the widest are then found
   by bisection: down to where a watt costs the job what it is worth to all of them.
3. Each job takes its lowest cap, and devices that are left with more than they need give it back.

Whatever the rounds reach, every need is met.
"""

import numpy as np

from wattkeep.core.power.sharing.merit import Cut, MeritOrder
from wattkeep.core.power.slots import Claims
from wattkeep.model.arrays import F64, I64, Bools

_PRICE_ROUNDS, _WIDE_JOBS, _HALVINGS, _GIVING_ROUNDS = 4, 2, 10, 3
_OTHER_TURN = 1e6
"""How much more a watt is worth to a device at a later turn, and less at an earlier."""
_LEAST_SHARE = 1e-4
_SPARE_W = 0.5
"""For each GPU. A device with less than this to give back is full."""


def cut_together(
    merit: MeritOrder, claims: Claims, from_w: F64, need_w: F64, *, alone: bool = True
) -> F64:
    """How far under `from_w` each claim's cap must go, for every device to get its need.

    `alone`, each device's own cuts meet its need. Otherwise it may count on those of the others.
    """
    needy = (need_w[claims.device] > 0) & np.isfinite(claims.slots.max_cap_w[claims.job])
    is_shared = np.bincount(claims.job, needy, len(claims.slots.jobs))[claims.job] > 1
    coupled = np.bincount(claims.device, needy & is_shared, len(need_w)) > 0
    cut_w = merit.cut(claims, from_w, need_w * ~coupled).cut_w
    if coupled.any():
        rows, claims = claims.under(coupled)
        cut_w[rows] = _Coupled(merit, claims, from_w[rows], need_w * coupled).cut_w(alone)
    return cut_w


class _Coupled:
    """Devices that need watts, and have a job in common with another that does."""

    def __init__(self, merit: MeritOrder, claims: Claims, from_w: F64, need_w: F64) -> None:
        self._merit, self._claims, self._from_w, self._need_w = merit, claims, from_w, need_w
        self._share = self._as_shares(claims.gpus)
        """For each claim, the share of its job's cost that its device bears."""
        priority = merit.priority[claims.job]
        order = np.lexsort((priority, claims.device))
        equal = (np.diff(priority[order]) == 0) & (np.diff(claims.device[order]) == 0)
        self._has_rival = np.isin(np.arange(len(order)), [order[:-1][equal], order[1:][equal]])
        """Costs decide something only where a device has two jobs of one priority."""

    def cut_w(self, alone: bool) -> F64:
        claims, from_w = self._claims, self._from_w
        none = np.zeros(len(from_w), np.bool_)
        for _ in range(_PRICE_ROUNDS * self._has_rival.any()):
            cut = self._cut(none, from_w)
            worth = self._worth(cut, self._merit.step_at(claims, from_w - cut.cut_w)[0]) + 1e-12
            # Half way there, since a full step would swing.
            self._share = self._as_shares(np.sqrt(self._share * self._as_shares(worth)))
        cut = self._cut(none, from_w)
        is_later = self._merit.step_at(claims, from_w)[0] > cut.turn[claims.device]
        # A device that stands alone has to cut what it counts on, and never cuts out of turn.
        self._barred = is_later & alone

        pinned, cap_w = none, from_w
        for _ in range(_WIDE_JOBS):
            if (wide := self._widest(pinned) & ~self._barred).any():
                cap_w = self._bisect(wide, pinned, cap_w)
                pinned = pinned | wide
        cap_w = self._lowest(self._cut(pinned, cap_w).cut_w if pinned.any() else cut.cut_w)
        for _ in range(_GIVING_ROUNDS):
            # A job under a full device cannot rise, so the others do not offer it their watts.
            is_held = self._by_job(self._is_full(cap_w) & (cap_w < from_w)) > 0
            cap_w = self._lowest(self._cut(is_held, cap_w, cap_w).cut_w)
        if alone:
            return self._cut(none, from_w, cap_w).cut_w
        # Of the devices that need a cut, a full one needs it most.
        return np.asarray(np.maximum(from_w - cap_w - 1e-6 * ~self._is_full(cap_w), 0) * ~is_later)

    def _cut(self, pinned: Bools, cap_w: F64, floor_w: F64 | float = 0.0) -> Cut:
        """Each device's own answer, with the `pinned` claims at `cap_w`."""
        start_w = np.where(pinned, cap_w, self._from_w)
        left_w = self._need_w - self._by_device(self._from_w - start_w)
        floor_w = np.where(pinned, cap_w, floor_w)
        cut = self._merit.cut(self._claims, start_w, left_w, floor_w, self._share)
        return Cut(cut.cut_w + (self._from_w - start_w), cut.turn, cut.price)

    def _worth(self, cut: Cut, turn: I64) -> F64:
        """Of one watt of each claim's cap, whose turn that is, to its device."""
        device = self._claims.device
        turns_on = np.sign(cut.turn[device] - turn)
        price = np.where(turns_on > 0, np.maximum(cut.price[device], 1e-3), cut.price[device])
        return np.asarray(price * self._claims.gpus * _OTHER_TURN**turns_on)

    def _widest(self, pinned: Bools) -> Bools:
        """The claims of the job with rivals that is under the most devices, in each domain."""
        claims, domains = self._claims, self._claims.slots.job_domain
        devices = self._by_job(np.ones(len(pinned)))
        is_open = (devices > 1) & (self._by_job(self._has_rival) > 0) & (self._by_job(pinned) == 0)
        domain = claims.job * 0 if domains is None else domains[claims.job]
        rows = np.flatnonzero(is_open)
        rows = rows[np.lexsort((claims.job[rows], -devices[rows], domain[rows]))]
        return np.isin(claims.job, claims.job[rows[np.diff(domain[rows], prepend=-1) > 0]])

    def _bisect(self, wide: Bools, pinned: Bools, cap_w: F64) -> F64:
        """`cap_w`, with the best cap for the `wide` claims."""
        claims, slots = self._claims, self._claims.slots
        uncut_w = np.zeros(len(slots.jobs))
        np.maximum.at(uncut_w, claims.job, self._from_w)
        low_w, high_w = slots.min_cap_w[claims.job], uncut_w[claims.job]
        for halving in range(_HALVINGS + 1):
            middle_w = (low_w + high_w) / 2 if halving else high_w
            tried_w = np.minimum(middle_w, self._from_w)
            cut = self._cut(pinned | wide, np.where(wide, tried_w, cap_w))
            turn, cost = self._merit.step_at(claims, tried_w)
            # Where it is under that cap already, a device gains nothing from this watt.
            worth = self._worth(cut, turn) * wide * (middle_w <= self._from_w)
            is_unmet = wide & (cut.turn[claims.device] > turn)
            too_high = (self._by_job(worth) > cost) | (self._by_job(is_unmet) > 0)
            low_w, high_w = np.where(too_high, [low_w, middle_w], [middle_w, high_w])
            if (low_w == high_w)[wide].all():
                break
        return np.where(wide, np.minimum(low_w, self._from_w), cap_w)

    def _lowest(self, cut_w: F64) -> F64:
        """Where each claim stands once its job has the lowest cap that any device needs."""
        job, from_w = self._claims.job, self._from_w
        lowest_w = np.full(len(self._claims.slots.jobs), np.inf)
        np.minimum.at(lowest_w, job, np.where(cut_w > 0, from_w - cut_w, np.inf))
        return np.where(self._barred & (cut_w == 0), from_w, np.minimum(lowest_w[job], from_w))

    def _is_full(self, cap_w: F64) -> Bools:
        """For each claim, whether its device is."""
        is_full: Bools = self._by_device(self._from_w - cap_w - _SPARE_W) <= self._need_w
        return is_full[self._claims.device]

    def _as_shares(self, amounts: F64) -> F64:
        return np.maximum(amounts / self._by_job(amounts), _LEAST_SHARE)

    def _by_device(self, per_gpu_w: F64) -> F64:
        sums = np.bincount(self._claims.device, self._claims.gpus * per_gpu_w, len(self._need_w))
        return np.asarray(sums, np.float64)

    def _by_job(self, amounts: F64 | Bools) -> F64:
        """For each claim, the sum over its job's."""
        return np.asarray(np.bincount(self._claims.job, amounts)[self._claims.job], np.float64)
