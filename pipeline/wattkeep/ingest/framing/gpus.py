"""From single GPUs to the slots of a placement.

A slot has a reading only while every one of its GPUs has: a sum with some missing would pass for
headroom. The stages then fall back on the rack's own power. A rack with no sensor has none, so its
slots give what there is, and say how many GPUs that leaves out.
"""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from wattkeep.ingest.framing.gpu_jobs import NO_SLOT, GpuJobMap
from wattkeep.ingest.mapping.channels import Channels, Rows
from wattkeep.model.arrays import F32, F64, I64, Bools
from wattkeep.model.messages.frames import TICK_MS, GpuReadings, Readings, Throttle
from wattkeep.model.topology.tree import Tree


class GpuPower(NamedTuple):
    """Of every GPU in one tick."""

    power_w: F64
    covered_ms: F64
    age_ms: I64


class _Latest:
    """The newest value of each channel of a block, and zero once that is stale.

    Several fields can feed one channel at one time. Then the highest stands, or the `lowest`.
    """

    def __init__(self, block: range, stale_s: float, lowest: bool) -> None:
        self._stale_ms, self._lowest = stale_s * TICK_MS, lowest
        self._value = np.zeros(len(block))
        self._time_ms = np.full(len(block), -np.inf)

    def follow(self, tick: int, rows: Rows) -> F64:
        """`rows` are those of the block, numbered from its start."""
        if len(rows.channel):
            rows = rows.where(np.argsort(-rows.value if self._lowest else rows.value)).in_order()
            rows = rows.where(rows.lasts)
            self._value[rows.channel], self._time_ms[rows.channel] = rows.value, rows.time_ms
        return np.where(self._time_ms + self._stale_ms > tick * TICK_MS, self._value, 0)


class Gpus:
    def __init__(self, tree: Tree, channels: Channels, stale_s: float) -> None:
        self._tree, self._gpu_rack, self._stale_ms = tree, channels.gpu_rack, stale_s * TICK_MS
        self._channels = channels
        # The enforced limit is the lowest of all that were asked for.
        self._limits = _Latest(channels.gpu_limit, stale_s, lowest=True)
        self._reasons = _Latest(channels.gpu_throttle, stale_s, lowest=False)
        self._labels: dict[int, str] = {}

    def labels(self, news: Mapping[int, str], covered_ms: F64) -> dict[int, str]:
        """The job of each GPU that names one. A silent GPU names none."""
        heard = (covered_ms > 0).tolist()
        labels = {**self._labels, **news}
        self._labels = {gpu: label for gpu, label in labels.items() if label and heard[gpu]}
        return self._labels

    def readings(
        self, tick: int, rows: Rows, gpu_jobs: GpuJobMap, power_w: F64, covered_ms: F64, age_ms: I64
    ) -> list[GpuReadings | None]:
        """For each domain; None where no slot has a reading."""
        limit_w = self._limits.follow(tick, self._possible_limits(rows))
        flags = self._reasons.follow(tick, rows.within(self._channels.gpu_throttle))
        reasons = flags.reshape(len(Throttle), -1) > 0
        sensorless = self._tree.sensorless
        heard = (covered_ms > 0) & ~(sensorless[self._gpu_rack] & (age_ms > self._stale_ms))
        gpus = np.flatnonzero(heard & (gpu_jobs.slot != NO_SLOT))
        slot = gpu_jobs.slot[gpus]
        expected = np.concatenate([placement.gpus for placement in gpu_jobs.placements])
        placed = zip(self._tree.heads, gpu_jobs.placements, strict=True)
        rack = np.concatenate([msb + placement.rack for msb, placement in placed])
        missing = expected - np.bincount(slot, minlength=len(expected))
        usable = (missing == 0) | sensorless[rack]

        def highest(values: F64 | I64) -> F64:
            found = np.zeros(len(expected))
            np.maximum.at(found, slot, values[gpus].astype(np.float64))
            return np.asarray(found * usable)

        power = Readings(
            (np.bincount(slot, power_w[gpus], len(expected)) * usable).astype(np.float32),
            ((TICK_MS - highest(TICK_MS - covered_ms)) * usable).astype(np.uint16),
            highest(age_ms).astype(np.uint32),
        )
        silent, loose = None, heard & (gpu_jobs.slot == NO_SLOT)
        if sensorless.any() or loose.any():
            silent = self._share_out(loose, power_w, rack, missing, power)
            longest_ms = np.zeros(len(sensorless))
            np.maximum.at(longest_ms, self._gpu_rack[heard], covered_ms[heard])
            np.copyto(
                power.covered_ms, longest_ms[rack] * (silent < expected), "unsafe", sensorless[rack]
            )
        applied_w = highest(limit_w).astype(np.float32)
        median_w = _median_limits(slot, limit_w[gpus], applied_w)
        throttle = np.zeros(len(expected), np.uint8)
        for reason, active in zip(Throttle, reasons, strict=True):
            if active.any():
                throttle[highest(active) > 0] |= reason.value
        bounds = [0, *accumulate(len(placement.job) for placement in gpu_jobs.placements)]
        return [
            GpuReadings(
                power.cut(start, stop),
                applied_w[start:stop],
                throttle[start:stop],
                None if silent is None else silent[start:stop],
                None if median_w is None else median_w[start:stop],
            )
            if usable[start:stop].any()
            else None
            for start, stop in pairwise(bounds)
        ]

    def _possible_limits(self, rows: Rows) -> Rows:
        rows = rows.within(self._channels.gpu_limit)
        return rows.where(self._tree.is_a_limit(self._gpu_rack[rows.channel], rows.value))

    def _share_out(self, loose: Bools, power_w: F64, rack: I64, missing: I64, to: Readings) -> F32:
        """Count GPUs whose job cannot be told in the slots that lack some; return what still lack.

        Their watts are added only in a rack with no sensor, which has no other figure.
        """
        racks, of = len(self._tree), self._gpu_rack[loose]
        vacant = np.maximum(missing, 0)
        vacancies = np.maximum(np.bincount(rack, vacant, racks), 1)[rack]
        loose_w = np.bincount(of, power_w[loose], racks) * self._tree.sensorless
        to.values[:] += loose_w[rack] * vacant / vacancies
        filled = np.bincount(of, minlength=racks)[rack] / vacancies
        return np.asarray(vacant * (1 - filled), np.float32)


def _median_limits(slot: I64, limit_w: F64, highest_w: F32) -> F32 | None:
    """The lower median of each slot whose limits differ. None if there is no such slot."""
    lower = (limit_w > 0) & (limit_w.astype(np.float32) < highest_w[slot])
    if not lower.any():
        return None
    kept = (np.bincount(slot, lower) > 0)[slot] & (limit_w > 0)
    slot, limit_w = slot[kept], limit_w[kept]
    order = np.lexsort((limit_w, slot))
    uneven, first, count = np.unique(slot[order], return_index=True, return_counts=True)
    median_w = np.zeros_like(highest_w)
    median_w[uneven] = limit_w[order[first + (count - 1) // 2]]
    return median_w
