"""What `check --jobs` says: whether a list of jobs fits a site."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from wattkeep.ingest.inventory.jobs import JobRecord, place_jobs, unknown_places
from wattkeep.model.jobs import UNKNOWN_PREFIX
from wattkeep.model.names import counted
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_time


def check_jobs(site: Site, records: Sequence[JobRecord]) -> tuple[Site, dict[str, Any], list[str]]:
    """The site with these jobs as its static ones, the figures, and the warnings."""
    at = _busiest_moment(records)
    warnings = list(unknown_places(site, records))
    known = set(unknown_places(site, [record for record in records if record.runs_at(at)]))
    reports: list[str] = []
    placements = place_jobs(site, records, at, reports.append)
    warnings += [report for report in reports if report not in known]
    racks = defaultdict(list)
    for first, placement in zip(site.tree.heads, placements, strict=True):
        for job, rack in zip(placement.job, placement.rack, strict=True):
            if not placement.jobs[job].name.startswith(UNKNOWN_PREFIX):
                racks[placement.jobs[job]].append(site.tree.names[first + rack])
    jobs = {job: tuple(names) for job, names in racks.items()}
    figures = {
        "listed": len(records),
        "at": format_time(at) if math.isfinite(at) else None,
        "placed": len(jobs),
        "gpus": sum(job.gpus for job in jobs),
        "priorities": sorted({job.priority for job in jobs}),
    }
    return replace(site, jobs=jobs), figures, warnings


def describe_jobs(figures: dict[str, Any], site_gpus: int) -> str:
    when = f" at {figures['at']}, the busiest moment" if figures["at"] else ""
    return (
        f"{figures['placed']:,} of {counted(figures['listed'], 'job')} placed{when}, on "
        f"{figures['gpus']:,} of {counted(site_gpus, 'GPU')}, "
        f"in {counted(len(figures['priorities']), 'priority tier')}."
    )


def _busiest_moment(records: Sequence[JobRecord]) -> float:
    changes = sorted([(r.start, 1) for r in records] + [(r.end, -1) for r in records])
    running, best = 0, (0, -math.inf)
    for moment, change in changes:
        running += change
        best = max(best, (running, moment))
    return best[1]
