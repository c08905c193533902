"""Which jobs give up watts when a device needs some.

Each job's cap is cut into steps, and a device takes steps in this order until it has enough:

1. every priority but the highest under the device, lowest first, down to the soft floor;
2. the same again, down to each job's own floor;
3. the highest priority.

Within a priority, steps that pass a job's `max_slowdown` go last, and before them those of large
pre-training jobs. Otherwise it is the step that costs the least weighted work for each watt. A job
slows as a whole, so its GPUs elsewhere count as cost but not as gain.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wattkeep.core.power.sharing.speeds import slowdown_bound, speed_at
from wattkeep.core.power.slots import Claims, Slots
from wattkeep.model.arrays import F64, I64
from wattkeep.model.jobs import LOWEST_PRIORITY, Sharing
from wattkeep.model.topology.hardware import Platform
from wattkeep.schema.settings.power import DimmerSettings

STEP_SHARE = 0.04
"""No step is longer than this share of the highest limit."""
_GRID = np.linspace(0, 1, round(1 / STEP_SHARE) + 1)
_TILT, _ROUNDING = 1e-4, 1e-9
_PRIORITIES = 2**42
NO_TURN = -(2**60)


@dataclass(frozen=True, slots=True)
class Cut:
    cut_w: F64
    """For each claim, how far under where it started its cap must go."""
    turn: I64
    """For each device, that of its last watt. Before all if it needs none, after all if unmet."""
    price: F64
    """For each device, the weighted work that this watt cost."""


class MeritOrder:
    def __init__(self, platforms: Sequence[Platform], settings: DimmerSettings) -> None:
        self._platforms, self._settings = platforms, settings

    def set_placement(self, slots: Slots) -> None:
        self.priority = np.array([job.priority for job in slots.jobs], np.int64)
        size = np.maximum([job.gpus for job in slots.jobs], slots.job_gpus)
        pretraining = np.array([job.pretraining for job in slots.jobs], np.bool_)
        self._spared = pretraining & (size >= self._settings.large_job_gpus)

        kinds: dict[tuple[Sharing, int], int] = {}
        pairs = zip((job.terms for job in slots.jobs), slots.scale.tolist(), strict=True)
        self._kind = np.array([kinds.setdefault(each, len(kinds)) for each in pairs], np.int64)
        self._size = size
        tables = [self._steps(*kind) for kind in kinds]
        self.bound = np.array([bound for _, _, bound in tables])[self._kind]
        """For each job, the share of its highest limit under which it passes `max_slowdown`."""
        # Kinds × steps, from the top down. Those that a kind lacks have no length.
        most = max((len(costs) for _, costs, _ in tables), default=0)
        self._edges, self._cost = np.zeros((len(kinds), most + 1)), np.zeros((len(kinds), most))
        for i, (edges, costs, _) in enumerate(tables):
            self._edges[i, : len(edges)], self._cost[i, : len(costs)] = edges, costs

    def _steps(self, terms: Sharing, scale: int) -> tuple[F64, F64, float]:
        """Their edges as shares of the highest limit, their costs, and the slowdown's bound."""
        platforms = self._platforms
        bound = slowdown_bound(terms, platforms, scale, self._settings.gpu_limit_w)
        knees = [share for share, _ in terms.speed_curve]
        if platforms and not knees:
            knees = [cap_w / platforms[scale].max_cap for cap_w, _ in platforms[scale].speed_curve]
        shares = np.clip([0, 1, *knees, *(_GRID if knees else ()), self._settings.soft_floor], 0, 1)
        edges = np.unique(np.round([*shares, bound], 9))[::-1]
        speeds = speed_at(edges, terms, platforms, scale)
        # A step cannot be taken before the one above it. So where the curve sags, steps cost their
        # mean, and none under the steepest costs less than that. Each is a little dearer than the
        # last, which shares a cut among equal jobs.
        slopes = np.round(np.diff(speeds) / np.diff(edges), 6)
        costs, first, steepest = np.full(len(slopes), slopes.max()), 0, int(slopes.argmax())
        while first < steepest:
            ends = slice(first + 1, steepest + 1)
            means = (speeds[first] - speeds[ends]) / (edges[first] - edges[ends])
            stop = first + 1 + int(means.argmin())
            costs[first:stop], first = means.min(), stop
        return edges, terms.weight * (np.round(costs, 6) + _TILT * (1 - edges[:-1])), bound

    def step_at(self, claims: Claims, cap_w: F64) -> tuple[I64, F64]:
        """For each claim, the turn of the watt under `cap_w`, and what it costs the whole job."""
        job, highest_w = claims.job, claims.slots.max_cap_w[claims.job]
        edges = self._edges[self._kind[job]]
        step = np.maximum((edges[:, :-1] >= (cap_w / highest_w)[:, None]).sum(axis=1) - 1, 0)
        cost = self._cost[self._kind[job], step] * self._size[job] / highest_w
        return self._turns(claims, np.arange(len(job)), step), cost

    def _turns(self, claims: Claims, claim: I64, step: I64) -> I64:
        """A number for each step. Costs decide only among steps that have the same."""
        top = np.full(claims.device.max(initial=0) + 1, LOWEST_PRIORITY)
        np.maximum.at(top, claims.device, self.priority[claims.job])
        job = claims.job[claim]
        upper, priority = self._edges[self._kind[job], step], self.priority[job]
        beyond = upper <= self.bound[job] + _ROUNDING
        is_deep = beyond | (upper <= self._settings.soft_floor + _ROUNDING)
        stage = np.where(priority == top[claims.device[claim]], 2, is_deep)
        return np.asarray((stage * _PRIORITIES + priority) * 4 + beyond * 2 + self._spared[job])

    def cut(
        self,
        claims: Claims,
        from_w: F64,
        need_w: F64,
        floor_w: F64 | float = 0.0,
        cost_share: F64 | float = 1.0,
    ) -> Cut:
        """Get each device its need. A claim bears `cost_share` of what its job's slowdown costs."""
        job, device, gpus = claims.job, claims.device, claims.gpus
        highest_w = claims.slots.max_cap_w[job]
        scale_w = np.where(np.isfinite(highest_w), highest_w, from_w)
        # No claim gives more than the whole need, which leaves few steps to sort.
        floor_w = np.maximum(claims.slots.min_cap_w[job], floor_w)
        rows = np.flatnonzero((need_w[device] > 0) & (from_w > floor_w))
        deepest_w = (from_w - need_w[device] / gpus)[rows, None]
        edges_w = scale_w[rows, None] * self._edges[self._kind[job[rows]]]
        upper_w = np.minimum(edges_w[:, :-1], from_w[rows, None])
        lower_w = np.maximum(edges_w[:, 1:], floor_w[rows, None])
        row, step = np.nonzero((upper_w > lower_w) & (upper_w >= deepest_w))
        claim = rows[row]
        # Whole milliwatts, so that a device's sums do not depend on which others share the pass.
        gain_mw = np.ceil((upper_w[row, step] - lower_w[row, step]) * gpus[claim] * 1000)

        of, at, turn = job[claim], device[claim], self._turns(claims, claim, step)
        cost = (cost_share * self._size[job] / gpus / np.maximum(scale_w, 1))[claim]
        cost *= self._cost[self._kind[of], step]
        order = np.lexsort((step, cost, turn, at))
        claim, at = claim[order], at[order]
        taken_mw = _take_in_order(at, gain_mw[order].astype(np.int64), need_w * 1000)

        last_turn, price = np.full(len(need_w), NO_TURN), np.zeros(len(need_w))
        taken = np.flatnonzero(taken_mw)
        ends = taken[np.flatnonzero(np.diff(at[taken], append=-1))]
        last_turn[at[ends]], price[at[ends]] = turn[order[ends]], cost[order[ends]]
        last_turn[np.bincount(at, taken_mw, len(need_w)) < need_w * 1000 - 1] = -NO_TURN
        return Cut(np.bincount(claim, taken_mw, len(job)) / 1000 / gpus, last_turn, price)


def _take_in_order(device: I64, gain: I64, need: F64) -> F64:
    before = np.cumsum(gain) - gain
    before -= before[np.searchsorted(device, device)]
    return np.asarray(np.clip(need[device] - before, 0, gain))
