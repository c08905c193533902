"""Puts the jobs that run at one moment on a site's GPUs.

Every GPU ends up in exactly one slot, whatever the scheduler says: a job list that disagrees with
the site must not leave a GPU uncapped, or count one twice.
"""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import UNSET
from msgspec.structs import asdict

from wattkeep.ingest.inventory.jobs.record import JobRecord
from wattkeep.model.jobs import Job, Placement, Sharing, place, unknown_job
from wattkeep.model.topology.site import Site

_log = logging.getLogger(__name__)
_NAMES_SHOWN = 5
_Claims = dict[str, list[tuple[int, int | None]]]
"""For each host or rack, the jobs that want its GPUs, and how many."""


def place_jobs(
    site: Site,
    records: Iterable[JobRecord],
    at: float,
    report: Callable[[str], None] = _log.warning,
) -> tuple[Placement, ...]:
    """One placement for each domain, of the jobs that run at `at`, in Unix seconds.

    `report` gets one sentence for each kind of disagreement with the site.
    """
    running = in_order(site, (record for record in records if record.runs_at(at)))
    for sentence in unknown_places(site, running):
        report(sentence)
    held = _share_out(site, running, report)
    totals: Counter[int] = Counter()
    for holders in held.values():
        totals.update(holders)
    tree = site.tree
    racks = [(rack, tree.devices[rack]) for rack in np.flatnonzero(tree.gpus).tolist()]
    taken = {unknown_job(device.name, 0).name for _, device in racks}
    jobs = {}
    for i in sorted(totals):
        record = running[i]
        name = _unique(record.name, taken)
        terms = record.priority, record.pretraining, record.min_cap_w
        sharing = Sharing(**record.sharing).stated
        jobs[i] = Job(name, totals[i], *terms, sharing, record.shed or UNSET)
    slots: dict[int, list[tuple[Job, int, int]]] = defaultdict(list)
    for rack, device in racks:
        domain = int(tree.domain[rack])
        position, holders = rack - tree.domain_bounds[domain], held[device.name]
        slots[domain] += [(jobs[i], position, gpus) for i, gpus in sorted(holders.items())]
        if spare := device.gpus - holders.total():
            slots[domain].append((unlisted_job(site, device.name, spare), position, spare))
    return tuple(place(slots[domain]) for domain in range(site.domains))


def in_order(site: Site, running: Iterable[JobRecord]) -> list[JobRecord]:
    """With their classes' terms. A GPU that several share is left to the highest priority alone."""
    records = [classed(record, site) for record in running]
    # The order decides who keeps contested GPUs, and must not depend on the scheduler's listing.
    records.sort(key=lambda record: (-record.priority, record.name, record.start))
    taken: dict[str, set[int]] = defaultdict(set)
    for i, record in enumerate(records):
        if not record.gpu_indices:
            continue
        own = {
            host: tuple(each for each in indices if each not in taken[host])
            for host, indices in record.gpu_indices.items()
            # A host with MIG slices has more indices than GPUs, and they name other things.
            if max(indices, default=0) < site.host_gpus.get(_host(site, host) or "", math.inf)
        }
        for host, indices in own.items():
            taken[host].update(indices)
        counts = {host: len(indices) for host, indices in own.items()}
        records[i] = replace(record, hosts={**record.hosts, **counts}, gpu_indices=own)
    return records


def unlisted_job(site: Site, rack: str, gpus: int) -> Job:
    """For the GPUs of a rack on which the list has no job."""
    job = unknown_job(rack, gpus)
    return next((each.job(job.name, gpus) for each in site.job_classes if each.unlisted), job)


def classed(record: JobRecord, site: Site) -> JobRecord:
    """With its class's terms. It may be shed only if the classes of all its parts allow that."""
    queues = filter(None, (record.queue, *record.other_queues))
    names = [{"qos": qos, "partition": partition} for qos, partition in queues]
    if record.pod:
        names = [{"priority_class": record.pod[0], "namespace": record.pod[1]}]
    found = [next((x for x in site.job_classes if x.matches(**each)), None) for each in names]
    if (terms := max(filter(None, found), key=lambda each: each.priority, default=None)) is None:
        return record
    # A class for every job must not take a pod's PriorityClass from it, nor let it be evicted.
    is_own = record.pod and record.pod[0] and not (terms.priority_class or terms.namespace)
    return replace(
        record,
        priority=record.priority if is_own else terms.priority,
        pretraining=terms.pretraining,
        min_cap_w=record.min_cap_w or round(terms.min_cap),
        sharing={**asdict(terms.sharing), **record.sharing},
        shed=terms.shed if not is_own and all(each and each.shed for each in found) else None,
    )


def _share_out(
    site: Site, running: Sequence[JobRecord], report: Callable[[str], None]
) -> dict[str, Counter[int]]:
    """For each rack, the GPUs that each job gets."""
    on_hosts, on_racks = _claims(site, running)
    held: dict[str, Counter[int]] = defaultdict(Counter)
    crowded = set()

    def grant(rack: str, claims: list[tuple[int, int | None]], room: int) -> None:
        # Jobs with slices may lie on one GPU together, so they take what whole GPUs leave.
        claims = sorted(claims, key=lambda each: running[each[0]].has_slices)
        if (
            sum(1 if gpus is None else gpus for i, gpus in claims if not running[i].has_slices)
            > room
        ):
            crowded.add(rack)
        for job, gpus in _allot(claims, room):
            if gpus:
                held[rack][job] += gpus

    for host, claims in on_hosts.items():
        grant(site.hosts[host], claims, site.host_gpus[host])
    for rack, claims in on_racks.items():
        grant(rack, claims, int(site.tree.gpus[site.tree.index[rack]]) - held[rack].total())
    if crowded:
        report(
            f"jobs ask for more GPUs than there are in {_some('rack', crowded)}; "
            "the higher priorities keep theirs"
        )
    return held


def unknown_places(site: Site, records: Sequence[JobRecord]) -> Iterator[str]:
    """A sentence on the hosts that jobs name and the site lacks, and one on such racks."""
    known_racks = {site.tree.names[rack] for rack in site.tree.racks}
    hosts = {name for record in records for name in record.hosts} - known_racks
    racks = {name for record in records for name in record.racks} - known_racks
    if hosts := {name for name in hosts if _host(site, name) is None}:
        yield f"jobs run on {_some('host', hosts)} that the site lacks; check the racks' `hosts`"
    if racks:
        yield f"jobs run on {_some('rack', racks)} that the site lacks; check the names"


def _host(site: Site, name: str) -> str | None:
    return next((each for each in (name, name.partition(".")[0]) if each in site.hosts), None)


def _claims(site: Site, running: Sequence[JobRecord]) -> tuple[_Claims, _Claims]:
    racks = {site.tree.names[rack] for rack in site.tree.racks}
    on_hosts: _Claims = defaultdict(list)
    on_racks: _Claims = defaultdict(list)
    for i, record in enumerate(running):
        for name, gpus in record.hosts.items():
            if host := _host(site, name):
                on_hosts[host].append((i, gpus))
            elif name in racks:  # a site may list each server as a rack of its own
                on_racks[name].append((i, gpus))
        for name, gpus in record.racks.items():
            if name in racks:
                on_racks[name].append((i, gpus))
    return on_hosts, on_racks


def _allot(claims: Sequence[tuple[int, int | None]], room: int) -> Iterator[tuple[int, int]]:
    """Stated numbers are served in order, and the jobs that state none share the rest."""
    for job, gpus in claims:
        if gpus is not None:
            yield job, min(gpus, room)
            room -= min(gpus, room)
    sharing = [job for job, gpus in claims if gpus is None]
    for i, job in enumerate(sharing):
        yield job, room // len(sharing) + (i < room % len(sharing))


def _unique(wanted: str, taken: set[str]) -> str:
    name, copy = wanted, 1
    while name in taken:
        copy += 1
        name = f"{wanted}~{copy}"
    taken.add(name)
    return name


def _some(what: str, names: set[str]) -> str:
    shown = ", ".join(sorted(names)[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "")
    return f"{len(names):,} {what}{'s' if len(names) > 1 else ''} ({shown})"
