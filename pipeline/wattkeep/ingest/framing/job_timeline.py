"""A list of jobs as placements over time, worked out again only when a job starts or ends."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from wattkeep.ingest.inventory.jobs import JobRecord, place_jobs
from wattkeep.model.jobs import Placement
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_time

_MAX_NOTES = 5


class JobTimeline:
    """With no records, the site's standing jobs hold."""

    def __init__(self, site: Site, records: Sequence[JobRecord]) -> None:
        self._site, self._records = site, records
        self._changes_s = sorted({at for each in records for at in (each.start, each.end)})
        self._era: int | None = None
        self._placements = site.placements
        self._holders: Mapping[str, set[str]] = {}
        self.disagreements: dict[str, None] = {}
        """Between the jobs and the site, in the ticks that were asked for."""

    def __bool__(self) -> bool:
        return bool(self._records)

    def placements(self, tick: int) -> tuple[Placement, ...]:
        self._move_to(tick)
        return self._placements

    def holders(self, tick: int) -> Mapping[str, set[str]]:
        """The hosts of each running job."""
        self._move_to(tick)
        return self._holders

    def notes(self, first_ms: int, last_ms: int) -> list[str]:
        notes = [f"In the job list, {cause}." for cause in self.disagreements]
        during = (
            job.start <= last_ms / 1000 and job.end > first_ms // 1000 for job in self._records
        )
        if self and not any(during):
            earliest_s = min(job.start for job in self._records)
            since = (
                f", which begins {format_time(earliest_s)}," if math.isfinite(earliest_s) else ""
            )
            notes.append(f"No job of the list{since} ran during the trace. Check both time zones.")
        return notes

    def _move_to(self, tick: int) -> None:
        era = bisect_right(self._changes_s, tick)
        if self and era != self._era:
            self._era = era
            running = [job for job in self._records if job.runs_at(tick)]
            self._placements = place_jobs(self._site, running, tick, self._disagree)
            self._holders = _hosts_by_job(self._site, running)

    def _disagree(self, cause: str) -> None:
        if len(self.disagreements) < _MAX_NOTES:
            self.disagreements[cause] = None


def _hosts_by_job(site: Site, running: Iterable[JobRecord]) -> dict[str, set[str]]:
    holders: dict[str, set[str]] = defaultdict(set)
    for job in running:
        holders[job.name] |= {host for name in job.hosts if (host := known_host(site, name))}
    return dict(holders)


def known_host(site: Site, name: str) -> str | None:
    """The site's name for a host, which may be given with its domain or a port."""
    bare = name.partition(":")[0]
    return next((each for each in (name, bare, bare.partition(".")[0]) if each in site.hosts), None)
