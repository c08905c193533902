"""What stands in a deployment now, read from its stages' snapshots and given as results.

Results tell of changes. A reader that starts late would otherwise never learn of an alert, a cap
or a fault that began before the first result that it reads.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

# A snapshot may name only classes that have been imported.
from wattkeep.core import domain_stage, fabric_stage, site_stage  # noqa: F401
from wattkeep.core.memory import Memory
from wattkeep.model.commands import NO_LIMIT_W
from wattkeep.model.errors import InputError
from wattkeep.model.frames import Origin
from wattkeep.model.reports import Cause
from wattkeep.model.results import (
    CapChange,
    JobRacks,
    JobSharing,
    PlaneCapacity,
    RackCapacity,
    Result,
)
from wattkeep.model.setup import Setup
from wattkeep.model.site import Site
from wattkeep.transport.headers import FABRIC_STAGE, SITE_STAGE
from wattkeep.transport.readers import Log
from wattkeep.transport.shelves import Shelf
from wattkeep.transport.topics import Place, Topics
from wattkeep.wire.snapshots import open_snapshot

log = logging.getLogger(__name__)


async def setup_in_force(kafka_log: Log, topics: Topics) -> Setup | None:
    """The site stage's, whatever our own files say. Raises RunError."""
    found = await _newest(kafka_log, topics.shelf(topics.stages[0]))
    return found[0] if found else None


async def standing_results(
    kafka_log: Log, topics: Topics, since: int
) -> dict[Origin, list[Result]]:
    """What has no known beginning is dated `since`, so any result overrides it. Raises RunError."""
    found: dict[Origin, list[Result]] = defaultdict(list)
    for place in topics.stages:
        if not (snapshot := await _newest(kafka_log, topics.shelf(place))):
            continue
        setup, kept = snapshot
        try:
            if (origin := kept["seat"]["origin"]) is not None:
                found[Origin(origin)] += _results(setup.site, topics, kept, since)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            log.warning("%s: its snapshot is passed over: %.300r", place, error)
    return found


async def _newest(kafka_log: Log, shelf: Place) -> tuple[Setup, Any] | None:
    async for snapshot in Shelf(shelf).newest_first(kafka_log):
        try:
            return open_snapshot(snapshot)
        except InputError as error:
            log.warning("%s: a snapshot is passed over: %.300r", shelf, str(error))
    return None


def _results(site: Site, topics: Topics, kept: Memory, since: int) -> Iterator[Result]:
    stage, partition = kept["stage"], kept["partition"]
    since = min(since, kept["seat"]["newest"] or since)
    if kept["name"] == SITE_STAGE:
        for book in (stage["_alerts"], *stage["_network_alerts"]):
            yield from book["_firing"].values()
        yield from stage["_limits"]["_findings"]["_open"].values()
        yield from _caps(site, stage)
    elif kept["name"] == FABRIC_STAGE:
        yield from (each.told for each in stage["_incidents"]["open"].values() if each.told)
        yield from _capacity(site, partition, stage["_capacity"], since)
    else:
        yield from stage["_findings"]["_open"].values()
        for rack, jobs in stage.get("_shared_racks", {}).get("_recorded", {}).items():
            names, gpus = zip(*jobs, strict=True)
            yield JobSharing(since, (rack,) * len(jobs), names, np.array(gpus, np.int32))
        tree = site.tree
        for domain, placed in zip(topics.blocks[partition], stage["_placements"], strict=True):
            racks = tuple(tree.names[rack] for rack in placed.rack + tree.msbs[domain])
            yield JobRacks(
                since, racks, tuple(placed.jobs[i].name for i in placed.job), placed.gpus
            )


def _caps(site: Site, stage: Memory) -> Iterator[CapChange]:
    """Each as a change that cuts nothing: a snapshot has the cap, and not the reading behind it."""
    arbiter, reports = stage["_arbiter"], stage["_board"]["_last_heard"].values()
    demands = sorted((each for r in reports for each in r.demands), key=lambda d: -d.cap_w)
    holder = {demand.job: demand.device for demand in demands}
    for i in np.flatnonzero(arbiter["cap_w"] < arbiter["run_w"]).tolist():
        job, highest_w = arbiter["_slots"].jobs[i], arbiter["_slots"].max_cap_w[i]
        cap_w, run_w, speed = int(arbiter["cap_w"][i]), int(arbiter["run_w"][i]), None
        if site.platform and np.isfinite(highest_w):
            speeds = site.platform.speed(
                np.array([cap_w, run_w]) * site.platform.max_cap / highest_w
            )
            speed = float(speeds[0] / speeds[1])
        yield CapChange(
            tick=int(arbiter["_changed_at"][i]),
            job=job.name,
            priority=job.priority,
            gpus=job.gpus,
            cap_w=cap_w,
            previous_w=cap_w,
            max_cap_w=run_w if run_w < NO_LIMIT_W else None,
            cause=Cause.RELEASE,
            device=holder.get(job.name),
            reading_w=None,
            limit_w=None,
            speed=speed,
        )


def _capacity(site: Site, number: int, capacity: Memory, since: int) -> Iterator[Result]:
    if capacity["_out"] is None:
        return
    network, racks = site.networks[number], capacity["_racks"]
    planes = np.arange(network.planes, dtype=np.int32)
    yield PlaneCapacity(since, network.name, planes, capacity["_planes"])
    hurt = np.flatnonzero(racks < 1)
    yield RackCapacity(since, tuple(network.racks[i] for i in hurt), racks[hurt])
