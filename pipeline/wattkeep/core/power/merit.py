"""Which jobs give up watts when a device needs some.

Each job's cap is cut into steps, and a device takes steps in this order until it has enough:

1. every priority but the highest under the device, lowest first, down to the soft floor;
2. the same again, down to each job's own floor;
3. the highest priority.

Within a priority, large pre-training jobs go last, and otherwise the step that costs the least
speed for each watt. A job slows as a whole, so its GPUs elsewhere count as cost but not as gain.
"""

from collections.abc import Sequence

import numpy as np

from wattkeep.core.power.slots import Claims, Slots
from wattkeep.model.arrays import F64, I64
from wattkeep.model.topology.hardware import Platform
from wattkeep.schema.settings.power import DimmerSettings


class MeritOrder:
    def __init__(self, platforms: Sequence[Platform], settings: DimmerSettings) -> None:
        self._large_job_gpus = settings.large_job_gpus
        knees = [cap_w / each.max_cap for each in platforms for cap_w, _ in each.speed_curve]
        edges = np.unique(np.clip([0.0, settings.soft_floor, *knees, 1.0], 0, 1))[::-1]
        speeds = [each.speed(edges * each.max_cap) for each in platforms] or [edges]
        self._upper, self._lower = edges[:-1], edges[1:]
        # Platforms × steps. A step cannot be taken before the one above it, so it is never cheaper.
        self._cost = np.maximum.accumulate(np.diff(speeds) / np.diff(edges), axis=1)
        self._deep = self._upper <= settings.soft_floor

    def set_placement(self, slots: Slots) -> None:
        self.priority = np.array([job.priority for job in slots.jobs], np.int64)
        self._size = np.maximum([job.gpus for job in slots.jobs], slots.job_gpus)
        pretraining = np.array([job.pretraining for job in slots.jobs], np.bool_)
        self._spared = pretraining & (self._size >= self._large_job_gpus)

    def cut(self, claims: Claims, from_w: F64, need_w: F64) -> F64:
        """How far under `from_w` each claim's cap must go, for each device to get its need."""
        job, device = claims.job, claims.device
        highest_w = claims.slots.max_cap_w[job]
        scale_w = np.where(np.isfinite(highest_w), highest_w, from_w)
        upper_w = np.minimum(scale_w[:, None] * self._upper, from_w[:, None])
        lower_w = np.maximum(scale_w[:, None] * self._lower, claims.slots.min_cap_w[job, None])
        claim, step = np.nonzero((upper_w > lower_w) & (need_w[device] > 0)[:, None])
        # Whole milliwatts, so that a device's sums do not depend on which others share the pass.
        gain_mw = np.ceil((upper_w - lower_w)[claim, step] * claims.gpus[claim] * 1000)

        priority = self.priority[job]
        top = np.full(len(need_w), np.iinfo(np.int64).min)
        np.maximum.at(top, device, priority)
        turn = np.where((priority == top[device])[claim], 2, self._deep[step])
        cost = (self._size[job] / claims.gpus / np.maximum(scale_w, 1))[claim]
        cost *= self._cost[claims.slots.scale[job][claim], step]
        keys = (step, cost, self._spared[job][claim], priority[claim], turn, device[claim])
        order = np.lexsort(keys)
        claim = claim[order]
        taken_mw = _take_in_order(device[claim], gain_mw[order].astype(np.int64), need_w * 1000)
        return np.bincount(claim, taken_mw, len(job)) / 1000 / claims.gpus


def _take_in_order(device: I64, gain: I64, need: F64) -> F64:
    before = np.cumsum(gain) - gain
    before -= before[np.searchsorted(device, device)]
    return np.asarray(np.clip(need[device] - before, 0, gain))
