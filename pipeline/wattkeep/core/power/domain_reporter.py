"""Puts one tick of a domain stage into a report for each domain."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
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
        self._spans = [slice(*each) for each in pairwise(racks.job_bounds)]
        figures = map(_whole_watts, (slots.job_gpus, slots.min_cap_w, slots.max_cap_w))
        self._job_figures = list(zip(*map(self._by_domain, figures), strict=True))
        beyond = None
        if beyond_fallback.any():
            beyond = slots.job_any(beyond_fallback[slots.location]).astype(np.uint8)
        sizes = None if slots.size is None else slots.job_mean(slots.size).astype(np.float32)
        kinds = beyond, slots.platforms, sizes
        self._job_kinds = list(zip(*map(self._by_domain, kinds), strict=True))
        self._fallback_shares: tuple[F32 | None, list[Any]] = None, self._by_domain(None)

    def _by_domain(self, by_job: NDArray[Any] | None) -> list[Any]:
        return [None] * len(self._spans) if by_job is None else [by_job[x] for x in self._spans]

    def _where_marked(self, by_job: NDArray[Any], marked: Bools) -> dict[int, Any]:
        """Only for the domains with a marked job."""
        places = np.searchsorted(self._racks.job_bounds, np.flatnonzero(marked), "right") - 1
        return {i: by_job[self._spans[i]] for i in set(places.tolist())}

    def reports(
        self, row: Iterable[PowerFrame | None], found: DomainTick, dimmer: Dimmer
    ) -> list[DomainReport]:
        slots, state, measured = self._racks.slots, found.slots, found.measured
        limits_w = self._racks.on_job_scale(state).applied_w
        by_job: tuple[NDArray[Any], ...] = (
            slots.job_mean(state.draw_w).astype(np.float32),
            slots.job_max(limits_w * ~state.blind).astype(np.float32),
            slots.job_flags(state.throttle),
            _whole_watts(dimmer.ceiling_w),
        )
        if found.fallback_shares is not self._fallback_shares[0]:
            self._fallback_shares = found.fallback_shares, self._by_domain(found.fallback_shares)
        start_cap_w, dark = _whole_watts(found.start_cap_w), {}
        starting = self._where_marked(start_cap_w, start_cap_w < NO_LIMIT_W)
        if found.dark is not None:
            is_dark = slots.job_any(found.dark[slots.location])
            dark = self._where_marked(is_dark.astype(np.uint8), is_dark)
        read, budgets = self._read_by_domain(found), self._budgets(found, dimmer)
        columns = measured.power_w, found.bound_w, measured.coverage, measured.covered_s
        at_heads = np.array([each[self._tree.heads] for each in (*columns, found.mean_7s_w)])
        draw_w, applied_w, throttle, ceiling_w = by_job
        reports = []
        for i, (frame, figures) in enumerate(zip(row, at_heads.T.tolist(), strict=True)):
            if frame is None:
                continue
            power_w, bound_w, coverage, covered_s, mean_w = figures
            jobs = self._spans[i]
            own: tuple[Any, ...] = (
                *self._job_figures[i],
                *(draw_w[jobs], applied_w[jobs], throttle[jobs], ceiling_w[jobs]),
                *read.get(i, (None, None)),
                *self._job_kinds[i],
                *(self._fallback_shares[1][i], starting.get(i), dark.get(i)),
            )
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

    def _read_by_domain(self, found: DomainTick) -> dict[int, tuple[F32, ...]]:
        """For each domain with unread GPUs: how many of each job's were read, and their watts."""
        if (read_gpus := found.read_gpus) is None:
            return {}
        slots = self._racks.slots
        by_job = [
            np.bincount(slots.job, each, len(slots.jobs)).astype(np.float32)
            for each in (read_gpus, read_gpus * found.slots.draw_w)
        ]
        partial = set(self._tree.domain[slots.location[read_gpus < slots.gpus]].tolist())
        return {i: tuple(each[self._spans[i]] for each in by_job) for i in partial}

    def _budgets(self, found: DomainTick, dimmer: Dimmer) -> dict[int, Budgets]:
        if (budget := dimmer.budget) is None:
            return {}
        claims, limits = budget.claims, self._limits
        # Claims are sorted by device, and lines come after all devices.
        domain = self._tree.domain[limits.device[claims.device]]
        rows = np.argsort(domain, kind="stable")
        domain, is_first = domain[rows], np.diff(claims.device[rows], prepend=-1) != 0
        devices, place = claims.device[rows][is_first], np.cumsum(is_first) - 1
        names = [limits.names[each] for each in devices.tolist()]
        figures = np.nan_to_num(dimmer.mean_w), found.limit_w, budget.spare_w
        by_device = np.array([each[devices] for each in figures], np.float32)
        by_claim = (
            (place - place[np.searchsorted(domain, domain)]).astype(np.int32),
            (claims.job[rows] - np.take(self._racks.job_bounds, domain)).astype(np.int32),
            claims.gpus[rows].astype(np.float32),
            budget.level_w[rows].astype(np.float32),
            budget.wanting[rows].astype(np.uint8),
        )
        budgets = {}
        for a, z in pairwise([*np.flatnonzero(np.diff(domain, prepend=-1)).tolist(), len(rows)]):
            own = slice(place.item(a), place.item(z - 1) + 1)
            parts: list[Any] = [*by_device[:, own], *(each[a:z] for each in by_claim)]
            budgets[domain.item(a)] = Budgets(tuple(names[own]), *parts)
        return budgets


def _whole_watts(power_w: F64) -> I32:
    return np.minimum(power_w, NO_LIMIT_W).astype(np.int32)
