"""Shares out the watts of all domains' full devices together.

A domain cannot see that a job which spans the site is under other full devices too, and leaves no
room for a job that stands under its cap for some past reason. So every few seconds the site works
out the best caps under all the budgets that domains report.

It only ever adds cuts. The domains then find room, and raise other jobs into it by their own law.
So no device relies on anything here.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wattkeep.core.power.arbiter import Arbiter
from wattkeep.core.power.sharing.joint import cut_together
from wattkeep.core.power.sharing.merit import STEP_SHARE, MeritOrder
from wattkeep.core.power.slots import Claims, Slots
from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.messages.reports import BUDGET_EVERY_S, Cause, Demand, DomainReport
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.platform_mix import scale_of
from wattkeep.schema.settings.power import DimmerSettings

_RAISES_AHEAD = 2
"""Room is made for so many raises of a job at a time, so that little is unused as it climbs."""
_LEAST_CHANGE_W = 2
_BY_DEVICES = frozenset({Cause.OVERLOAD, Cause.STEP, Cause.CAPACITY, Cause.RESERVE, Cause.BLIND})
_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True, slots=True)
class _Joined:
    """The budgets of all domains, with the site's numbers for jobs."""

    claims: Claims
    level_w: F64
    wanting: Bools
    spare_w: F64
    names: list[str]
    reading_w: F64
    limit_w: F64


class SiteSharing(Processor, tag="site_sharing"):
    demands: list[Demand] = stored("demands")

    def __init__(self, merit: MeritOrder, settings: DimmerSettings) -> None:
        self._merit, self._settings = merit, settings
        self.demands = []

    def step(
        self,
        tick: int,
        slots: Slots,
        reports: Sequence[DomainReport],
        others: Sequence[Demand],
        arbiter: Arbiter,
        may_rise: Bools,
    ) -> None:
        """After the arbiter's. `others` are the demands of all else."""
        if tick % BUDGET_EVERY_S:
            return
        before, self.demands = {each.job: each for each in self.demands}, []
        if (joined := _join(slots, reports)) is None:
            return
        claims, job = joined.claims, joined.claims.job
        by_devices_w, by_others_w = np.full((2, len(slots.jobs)), np.inf)
        for demand in others:
            lowest_w = by_devices_w if demand.cause in _BY_DEVICES else by_others_w
            if (at := slots.job_index.get(demand.job)) is not None:
                lowest_w[at] = min(lowest_w[at], demand.cap_w)
        # One cap for each job: it wants more only if every device says so.
        wanting = may_rise & (np.bincount(job, ~joined.wanting, len(slots.jobs)) == 0)
        ahead_w = _RAISES_AHEAD * self._settings.max_raise * slots.max_cap_w
        reach_w = np.minimum(np.minimum(arbiter.cap_w + ahead_w, arbiter.run_w), by_others_w)
        from_w = np.where(
            wanting[job], reach_w[job], np.minimum(joined.level_w, arbiter.cap_w[job])
        )
        wanted_w = np.bincount(
            claims.device, claims.gpus * (from_w - joined.level_w), len(joined.names)
        )
        cut_w = cut_together(self._merit, claims, from_w, wanted_w - joined.spare_w, alone=False)

        rows, domains = np.flatnonzero(cut_w > 0), np.bincount(slots.job)
        rows = rows[np.lexsort(((from_w - cut_w)[rows], job[rows]))]
        for row in rows[np.flatnonzero(np.diff(job[rows], prepend=-1))].tolist():
            at, device = job.item(row), claims.device.item(row)
            name, cap_w = (
                slots.jobs[at].name,
                int(max(from_w[row] - cut_w[row] + 1e-3, slots.min_cap_w[at])),
            )
            if (old := before.get(name)) is None:
                # A job that wants more first takes what is spare. Jobs of one domain that cost the
                # same may stand a step apart, which is no reason to move.
                now_w = min(arbiter.cap_w[at], from_w[row])
                apart_w = STEP_SHARE * slots.max_cap_w[at] * (1 if domains[at] == 1 else 0.25)
                if joined.spare_w[device] or cap_w >= now_w - apart_w - 1:
                    continue
            elif cap_w > by_devices_w[at] - _LEAST_CHANGE_W:
                continue
            elif abs(cap_w - old.cap_w) < _LEAST_CHANGE_W:
                cap_w = old.cap_w
            figures = round(joined.reading_w[device]), round(joined.limit_w[device])
            self.demands.append(Demand(name, cap_w, Cause.SHARING, joined.names[device], *figures))


def _join(slots: Slots, reports: Sequence[DomainReport]) -> _Joined | None:
    """None if there is nothing to share, or if the jobs' limits are unknown."""
    budgets, jobs, devices, count = [], list[I64](), list[I64](), 0
    for report in reports:
        if (own := report.budgets) is None:
            continue
        index = np.array([slots.job_index[each.name] for each in report.loads.jobs], np.int64)
        # A domain that caps a job in another platform's watts is left to itself.
        platforms = report.loads.platforms
        if platforms is None or np.array_equal(scale_of(platforms), slots.scale[index]):
            budgets.append(own)
            jobs.append(index[own.job])
            devices.append(own.device.astype(np.int64) + count)
            count += len(own.devices)
    job = np.concatenate([_NONE, *jobs])
    if len(np.unique(job)) < 2 or not np.isfinite(slots.max_cap_w[job]).all():
        return None

    def column(name: str) -> F64:
        return np.concatenate([getattr(each, name) for each in budgets]).astype(np.float64)

    return _Joined(
        Claims(slots, np.concatenate(devices), job, column("gpus"), _NONE, _NONE, np.zeros(0)),
        column("level_w"),
        column("wanting") > 0,
        column("spare_w"),
        [name for each in budgets for name in each.devices],
        column("reading_w"),
        column("limit_w"),
    )
