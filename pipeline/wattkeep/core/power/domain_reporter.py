"""Puts one tick of a domain stage into a report for each domain."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattkeep.core.power.dimmer import Dimmer
from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.sensing.metering import Measured
from wattkeep.core.power.sensing.racks import Racks
from wattkeep.model.arrays import F32, F64, I32, Bools
from wattkeep.model.messages.commands import NO_LIMIT_W
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.messages.frames import PowerFrame
from wattkeep.model.messages.reports import (
    Budgets,
    CoolingTotals,
    Demand,
    DomainReport,
    JobLoads,
    Room,
)
from wattkeep.model.topology.limits import Limits


@dataclass(frozen=True, slots=True)
class DomainTick:
    """What the stage found. Mappings are by a domain's position in the stage."""

    measured: Measured
    mean_7s_w: F64
    bound_w: F64
    limit_w: F64
    slots: SlotState
    read_gpus: F64 | None
    """How many of each slot's GPUs have a reading. None if all have."""
    fallback_shares: F32 | None
    start_cap_w: F64
    demands: Mapping[int, Sequence[Demand]]
    conditions: Mapping[int, Sequence[Condition]]
    cooling: Sequence[CoolingTotals | None]
    rooms: Sequence[Room]
    dark: Bools | None
    """The devices that have no feed."""


class DomainReporter:
    """It is for one placement."""

    def __init__(self, limits: Limits, racks: Racks, beyond_fallback: Bools) -> None:
        self._limits, self._tree, self._racks = limits, limits.tree, racks
        slots = racks.slots
        self._job_figures = [
            _whole_watts(column) for column in (slots.job_gpus, slots.min_cap_w, slots.max_cap_w)
        ]
        self._beyond_fallback = None
        if beyond_fallback.any():
            self._beyond_fallback = slots.job_any(beyond_fallback[slots.location]).astype(np.uint8)
        self._sizes = None if slots.size is None else slots.job_mean(slots.size).astype(np.float32)

    def reports(
        self, row: Iterable[PowerFrame | None], found: DomainTick, dimmer: Dimmer
    ) -> list[DomainReport]:
        slots, state, measured = self._racks.slots, found.slots, found.measured
        limits_w = self._racks.on_job_scale(state).applied_w
        by_job: tuple[NDArray[Any], ...] = (
            *self._job_figures,
            slots.job_mean(state.draw_w).astype(np.float32),
            slots.job_max(limits_w * ~state.blind).astype(np.float32),
            slots.job_flags(state.throttle),
            _whole_watts(dimmer.ceiling_w),
        )
        optional = self._beyond_fallback, slots.platforms, self._sizes, found.fallback_shares
        start_cap_w = _whole_watts(found.start_cap_w)
        dark = (
            None
            if found.dark is None
            else slots.job_any(found.dark[slots.location]).astype(np.uint8)
        )
        starting = set(self._domains_of(start_cap_w < NO_LIMIT_W))
        read, budgets = self._read_by_domain(found), self._budgets(found, dimmer)
        columns = measured.power_w, found.bound_w, measured.coverage, measured.covered_s
        at_heads = np.array([each[self._tree.heads] for each in (*columns, found.mean_7s_w)])
        bounds, reports = self._racks.job_bounds, []
        for i, (frame, figures) in enumerate(zip(row, at_heads.T.tolist(), strict=True)):
            if frame is None:
                continue
            jobs = slice(bounds[i], bounds[i + 1])
            power_w, bound_w, coverage, covered_s, mean_w = figures
            own: list[Any] = [each[jobs] for each in by_job]
            own += read.get(i, (None, None))
            own += [None if each is None else each[jobs] for each in optional]
            own.append(start_cap_w[jobs] if i in starting else None)
            own.append(dark[jobs] if dark is not None and dark[jobs].any() else None)
            report = DomainReport(
                tick=frame.tick,
                domain=frame.domain,
                origin=frame.origin,
                power_w=power_w,
                bound_w=round(bound_w),
                coverage=coverage,
                covered_s=covered_s,
                loads=JobLoads(frame.placement.key, frame.placement.jobs, *own),
                demands=tuple(found.demands.get(i, ())),
                conditions=(*found.conditions.get(i, ()), *frame.conditions),
                fast_w=frame.fast_w,
                interval_ms=frame.interval_ms,
                mean_7s_w=mean_w,
                cooling=found.cooling[i] if found.cooling else None,
                budgets=budgets.get(i),
                room=found.rooms[i] if found.rooms else None,
                progress=frame.progress,
            )
            reports.append(report)
        return reports

    def _domains_of(self, jobs: Bools) -> list[int]:
        places = np.searchsorted(self._racks.job_bounds, np.flatnonzero(jobs), "right") - 1
        return [*places.tolist()]

    def _read_by_domain(self, found: DomainTick) -> dict[int, tuple[F32, ...]]:
        """For each domain with unread GPUs: how many of each job's were read, and their watts."""
        if (read_gpus := found.read_gpus) is None:
            return {}
        slots, bounds = self._racks.slots, self._racks.job_bounds
        by_job = [
            np.bincount(slots.job, each, len(slots.jobs)).astype(np.float32)
            for each in (read_gpus, read_gpus * found.slots.draw_w)
        ]
        partial = set(self._tree.domain[slots.location[read_gpus < slots.gpus]].tolist())
        return {i: tuple(each[bounds[i] : bounds[i + 1]] for each in by_job) for i in partial}

    def _budgets(self, found: DomainTick, dimmer: Dimmer) -> dict[int, Budgets]:
        if (budget := dimmer.budget) is None:
            return {}
        claims, budgets = budget.claims, {}
        domain = self._tree.domain[self._limits.device[claims.device]]
        order = np.argsort(domain, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(domain[order])) + 1):
            i = domain.item(rows[0])
            devices, device = np.unique(claims.device[rows], return_inverse=True)
            by_device = np.nan_to_num(dimmer.mean_w[devices]), found.limit_w[devices]
            reading_w, limit_w = np.array(by_device, np.float32)
            budgets[i] = Budgets(
                tuple([self._limits.names[each] for each in devices.tolist()]),
                reading_w,
                limit_w,
                budget.spare_w[devices].astype(np.float32),
                device.astype(np.int32),
                (claims.job[rows] - self._racks.job_bounds[i]).astype(np.int32),
                claims.gpus[rows].astype(np.float32),
                budget.level_w[rows].astype(np.float32),
                budget.wanting[rows].astype(np.uint8),
            )
        return budgets


def _whole_watts(power_w: F64) -> I32:
    return np.minimum(power_w, NO_LIMIT_W).astype(np.int32)
