"""Whether a curtailment could be met at the site's present load, and what it would cost.

It is modelled: Dimmer's own sharing is run once, on what each job draws now.
"""

import msgspec
import numpy as np

from wattkeep.core.power.domain_reports import DomainReports
from wattkeep.core.power.orders import too_late
from wattkeep.core.power.sharing.merit import MeritOrder
from wattkeep.core.power.sharing.speeds import speed_at
from wattkeep.core.power.slots import Slots, find_claims
from wattkeep.model.arrays import F64
from wattkeep.model.messages.commands import Curtail
from wattkeep.model.units import format_watts
from wattkeep.schema.site_config import SiteConfig

_AIM = 0.99
"""Dimmer holds the site this far under the order."""
_IDLE_MARGIN = 1.25


class JobCost(msgspec.Struct, frozen=True):
    job: str
    gpus: int
    slowdown: float
    """1 for a job that would be stopped."""


class CurtailmentForecast(msgspec.Struct, frozen=True):
    feasible: bool
    refusal: str | None
    power_w: float
    """What the site draws now."""
    lowest_w: float
    """What caps and shedding could bring it to."""
    work_lost: float | None
    """As a share of what is done now. None where the hardware is unknown."""
    gpu_hours_lost: float | None
    jobs: list[JobCost]
    """Those that would lose any, the dearest first."""


def forecast_curtailment(
    order: Curtail, board: DomainReports, merit: MeritOrder, setup: SiteConfig
) -> CurtailmentForecast | None:
    slots, platforms = board.slots, setup.site.platforms
    if (power_w := board.last_power_w()) is None:
        return None
    size = 1.0 if slots.size is None else slots.size
    slot_w = board.slot_state().draw_w / size * slots.weight
    draw_w: F64 = np.bincount(slots.job, slot_w, len(slots.jobs)) / slots.job_weight
    floor_w = np.minimum(slots.min_cap_w, draw_w) if setup.settings.dimmer.enabled else draw_w
    idle_w = np.minimum(platforms.idle_w[slots.scale] if platforms.platforms else 0, floor_w)
    capped_w = power_w - float(slots.job_weight @ (draw_w - floor_w))
    freed_w = slots.job_weight * (floor_w - idle_w)
    stoppable = _stoppable(slots, setup)
    lowest_w = capped_w - float(freed_w[stoppable].sum())

    refusal = too_late(order, order.tick, power_w)
    if lowest_w > order.power_w:
        refusal = f"the least that it can be brought to is {format_watts(lowest_w)}."
    if not platforms.platforms:
        return CurtailmentForecast(refusal is None, refusal, power_w, lowest_w, None, None, [])
    need_w = max(power_w - _AIM * order.power_w, 0) if power_w > order.power_w else 0
    every = np.arange(len(slots.job))
    claims = find_claims(slots, every, np.zeros_like(every), np.ones(len(every)))
    cap_w = draw_w - merit.cut(claims, draw_w, np.array([need_w]), floor_w).cut_w
    now, then = _speeds(slots, setup, draw_w, cap_w)
    if capped_w > order.power_w:
        enough = np.searchsorted(np.cumsum(freed_w[stoppable]), capped_w - _AIM * order.power_w)
        then[stoppable[: enough + 1]] = 0
    working = slots.job_gpus * (draw_w > _IDLE_MARGIN * idle_w)
    lost_gpus = working * (1 - then / now)
    jobs = [
        JobCost(slots.jobs[i].name, int(working[i]), lost_gpus.item(i) / working.item(i))
        for i in np.argsort(-lost_gpus, kind="stable").tolist()
        if lost_gpus[i] > 0
    ]
    costs = (
        lost_gpus.sum() / max(working.sum(), 1),
        lost_gpus.sum() * (order.end - order.start) / 3600,
    )
    return CurtailmentForecast(
        refusal is None, refusal, power_w, lowest_w, float(costs[0]), float(costs[1]), jobs
    )


def _stoppable(slots: Slots, setup: SiteConfig) -> list[int]:
    """The lowest priority first, as far as the bound on shedding goes."""
    settings, jobs = setup.settings.scheduling, slots.jobs
    own = sorted((i for i, job in enumerate(jobs) if job.shed), key=lambda i: jobs[i].priority)
    most_gpus = settings.max_shed * setup.site.gpus * settings.enabled
    return own[: np.searchsorted(np.cumsum(slots.job_gpus[own]), most_gpus, "right")]


def _speeds(slots: Slots, setup: SiteConfig, draw_w: F64, cap_w: F64) -> F64:
    shares = np.transpose([draw_w, cap_w]) / slots.max_cap_w[:, None]
    speeds = [
        speed_at(own, job.terms, setup.site.platforms.platforms, scale)
        for own, job, scale in zip(shares, slots.jobs, slots.scale.tolist(), strict=True)
    ]
    return np.maximum(np.reshape(speeds, (-1, 2)).T, 1e-9)
