"""What a site's strict priorities cost against weights, with every GPU at full draw.

It is modelled: Dimmer's own sharing is run once on the site file's loads, and once more with all
jobs in one priority.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace

from wattkeep.core.power.sensing.racks import Racks
from wattkeep.core.power.sharing.joint import cut_together
from wattkeep.core.power.sharing.merit import MeritOrder
from wattkeep.core.power.sharing.speeds import speed_at
from wattkeep.core.power.slots import find_claims
from wattkeep.model.arrays import F64
from wattkeep.model.jobs import LOWEST_PRIORITY, Job, place
from wattkeep.model.topology.site import SITE, Building, Site
from wattkeep.schema.settings import Settings

_Rows = list[tuple[Job, int, int]]
"""A job, a rack, and its GPUs there."""


def tiers_against_weights(site: Site, settings: Settings) -> dict[str, Any] | None:
    """None if the site has a single priority, or needs no cap, or Dimmer is off."""
    if not settings.dimmer.enabled:
        return None
    by_classes = not site.jobs
    if len({each.priority for each in site.jobs or site.job_classes}) < 2 or not site.platform:
        return None
    rows = _rows_of_classes(site) if by_classes else _rows_of_jobs(site)
    jobs = place(rows).jobs
    gpus, priority = np.array([(job.gpus, job.priority) for job in jobs], np.float64).T
    by_tiers = _speeds(site, settings, rows, lambda job: job)
    if by_tiers.min() == 1:
        return None
    by_weights = _speeds(
        site, settings, rows, lambda job: replace(job, priority=0, pretraining=False)
    )
    top_gpus = gpus * (priority == priority.max())
    return {
        "assumed_even_classes": by_classes,
        "work_by_tiers": np.average(by_tiers, weights=gpus),
        "work_by_weights": np.average(by_weights, weights=gpus),
        "top_speed_by_tiers": np.average(by_tiers, weights=top_gpus),
        "top_speed_by_weights": np.average(by_weights, weights=top_gpus),
    }


def _rows_of_jobs(site: Site) -> _Rows:
    """GPUs with no job are left out, as idle."""
    return [
        (job, head + rack, gpus)
        for head, placed in zip(site.tree.heads.tolist(), site.placements, strict=True)
        for at, rack, gpus in np.transpose([placed.job, placed.rack, placed.gpus]).tolist()
        if (job := placed.jobs[at]).priority != LOWEST_PRIORITY
    ]


def _rows_of_classes(site: Site) -> _Rows:
    """Each rack is a job, and the classes take turns."""
    classes, gpus = site.job_classes, site.tree.gpus.tolist()
    return [
        (classes[i % len(classes)].job(str(rack), gpus[rack]), rack, gpus[rack])
        for i, rack in enumerate(np.flatnonzero(gpus).tolist())
    ]


def _speeds(site: Site, settings: Settings, rows: _Rows, terms: Callable[[Job], Job]) -> F64:
    """Of each job, against its speed with no cap."""
    tree, limits, dimmer = site.tree, site.limits, settings.dimmer
    racks = Racks(tree, site.platforms, settings)
    # As one placement, in which a job that spans domains is one job.
    whole = place((terms(job), rack, gpus) for job, rack, gpus in rows)
    racks.set_placement([whole, *[place([])] * (site.domains - 1)])
    slots, own = racks.slots, racks.claims(limits.routes())
    run_w = np.clip(dimmer.gpu_limit_w or np.inf, slots.min_cap_w, slots.max_cap_w)
    idle_w = site.platforms.idle_w[site.platforms.of_devices(tree)]
    free_gpus = tree.gpus - np.bincount(slots.location, slots.gpus, len(tree))
    other_w = limits.load_w(tree.load_w + free_gpus * idle_w)

    # The site and its buildings are further limits, after those of the devices.
    groups = Building(SITE, tuple(range(site.domains)), site.limit_w), *site.buildings
    members = np.array([np.isin(tree.domain[slots.location], each.domains) for each in groups])
    group, slot = np.nonzero(members)
    share = own.member_gpus / slots.weight[own.member_slot]
    claims = find_claims(
        slots,
        np.append(own.member_slot, slot),
        np.append(own.device[own.member_claim], len(other_w) + group),
        np.append(share, np.ones(len(slot))),
    )
    other_w = np.append(other_w, [other_w[tree.heads[list(each.domains)]].sum() for each in groups])
    limit_w = np.append(limits.rating_w, [each.limit_w for each in groups])
    power_w = other_w + claims.by_device(run_w[slots.job], len(limit_w))
    need_w = np.maximum(power_w - dimmer.trigger_share * limit_w, 0)

    merit = MeritOrder(site.platforms.platforms, dimmer)
    merit.set_placement(slots)
    from_w, cap_w = run_w[claims.job], run_w.copy()
    np.minimum.at(
        cap_w, claims.job, from_w - cut_together(merit, claims, from_w, need_w, alone=False)
    )
    shares = np.transpose([cap_w, run_w]) / slots.max_cap_w[:, None]
    speeds = np.array(
        [
            speed_at(each, job.terms, site.platforms.platforms, scale)
            for each, job, scale in zip(shares, slots.jobs, slots.scale.tolist(), strict=True)
        ]
    )
    return np.asarray(speeds[:, 0] / speeds[:, 1])
