"""Which job each GPU works for.

The first of these that exists decides: a simulator's announcements, the scheduler's records, the
labels on GPU metrics, the site's static jobs. A GPU whose job cannot be told is in no slot.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import accumulate, pairwise

import numpy as np

from wattkeep.ingest.inventory.jobs import JobRecord, place_jobs
from wattkeep.ingest.inventory.jobs.placing import in_order
from wattkeep.ingest.mapping.channels import Channels
from wattkeep.ingest.mapping.sensor_names import known_host
from wattkeep.model.arrays import I64
from wattkeep.model.jobs import Job, Placement, place, unknown_job
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.gateway import PriorityRule

NO_SLOT = -1
Holders = Mapping[Job, int]
"""The GPUs that each job has in one rack."""


@dataclass(frozen=True)
class JobList:
    """What the scheduler last said, and whether asking it again has failed."""

    records: Sequence[JobRecord] | None = None
    trouble: tuple[Condition, ...] = ()


@dataclass
class JobNews:
    """What the samples of one tick say about jobs."""

    labels: dict[int, str] = field(default_factory=dict)
    """For each GPU whose metrics name its job, or have stopped naming one."""
    announced: dict[int, dict[Job, int]] = field(default_factory=dict)
    """For each rack that a simulator has spoken of."""


class LabelSources(dict[int, str]):
    """For each GPU, the metric that last named its job. An agent beside it knows no jobs."""

    def counts(self, gpu: int, metric: str, job: str) -> bool:
        """Whether a reading of this metric says what the GPU's job is now, or that it has none."""
        if job:
            self[gpu] = metric
        return self.get(gpu) == metric


class GpuJobMap:
    def __init__(
        self,
        site: Site,
        channels: Channels,
        priorities: Sequence[PriorityRule],
        report: Callable[[str], None],
    ) -> None:
        """`report` is told each new way in which the records disagree with the site."""
        self._report = report
        self._records: Sequence[JobRecord] | None = None
        self._changes_s: list[float] = []
        self._era = -1
        self._site, self._channels, self._priorities = site, channels, priorities
        self._static = {
            site.tree.index[rack]: job for job, racks in site.jobs.items() for rack in racks
        }
        self._announced: dict[int, Holders] = {}
        self._running: list[JobRecord] | None = None
        self._labels: Mapping[int, str] = {}
        self._known_gpus = 0
        self._complaints: list[str] = []
        self.placements = site.placements
        self.slot: I64 = np.full(site.gpus, NO_SLOT)
        """For each GPU, its position among the slots of all domains."""
        self._owners_of_slots: list[tuple[int, str]] = []
        self.members: list[tuple[tuple[str, ...], ...]] = [()] * site.domains
        """For each domain, its `PowerFrame.members`."""

    def follow(
        self,
        tick: int,
        announced: Mapping[int, Holders],
        records: Sequence[JobRecord] | None,
        labels: Mapping[int, str],
    ) -> None:
        """`announced` holds the racks that were spoken of in this tick."""
        running = None if records is None else self._running_at(tick, records)
        now = (self._announced | dict(announced), running, labels, len(self._channels.gpu_names))
        if now == (self._announced, self._running, self._labels, self._known_gpus):
            return
        self._announced, self._running, self._labels, self._known_gpus = now
        if self._announced:
            self.placements = self._place(self._announced)
        elif running is not None:
            self.placements = self._place_records(running, tick)
        else:
            self.placements = self._place(self._labelled())
        self._assign_slots()

    def job_on(self, gpu: int) -> tuple[int, str] | None:
        """The domain and the name of its job, if that is sure."""
        slot = self.slot.item(gpu)
        return None if slot == NO_SLOT else self._owners_of_slots[slot]

    def _running_at(self, tick: int, records: Sequence[JobRecord]) -> list[JobRecord]:
        """A long history is searched only when one of its jobs starts or ends."""
        if records is not self._records:
            self._records, self._era = records, -1
            self._changes_s = sorted({at for each in records for at in (each.start, each.end)})
        era, self._era = self._era, bisect_right(self._changes_s, tick)
        if era == self._era and self._running is not None:
            return self._running
        return [each for each in records if each.runs_at(tick)]

    def _place_records(self, running: Sequence[JobRecord], tick: int) -> tuple[Placement, ...]:
        complaints: list[str] = []
        placements = place_jobs(self._site, running, tick, complaints.append)
        for complaint in complaints:
            if complaint not in self._complaints:
                self._report(complaint)
        self._complaints = complaints
        return placements

    def _labelled(self) -> dict[int, Holders]:
        jobs = {job.name: job for job in self._site.jobs}
        for name, gpus in Counter(self._labels.values()).items():
            rules = (rule for rule in self._priorities if fnmatchcase(name, rule.match))
            rule = next(rules, None) or PriorityRule(match="*")
            jobs.setdefault(name, rule.job(name, gpus))
        racks: dict[int, Counter[Job]] = defaultdict(Counter)
        for gpu, name in sorted(self._labels.items(), key=lambda each: each[1]):
            racks[self._channels.gpu_rack.item(gpu)][jobs[name]] += 1
        return dict(racks)

    def _place(self, racks: Mapping[int, Holders]) -> tuple[Placement, ...]:
        tree = self._site.tree
        # A stage refuses two jobs of one name, so the first one's terms stand.
        jobs: dict[str, Job] = {}
        slots: dict[int, list[tuple[Job, int, int]]] = defaultdict(list)
        for rack in np.flatnonzero(tree.gpus).tolist():
            device, domain = tree.devices[rack], tree.domain.item(rack)
            held: Counter[Job] = Counter()
            for job, gpus in racks.get(rack, {}).items():
                held[jobs.setdefault(job.name, job)] += min(gpus, device.gpus - held.total())
            if spare := device.gpus - held.total():
                job = self._static.get(rack) or unknown_job(device.name, spare)
                held[jobs.setdefault(job.name, job)] += spare
            position = rack - tree.domain_bounds[domain]
            slots[domain] += [(job, position, gpus) for job, gpus in held.items() if gpus]
        return tuple(place(slots[domain]) for domain in range(self._site.domains))

    def _assign_slots(self) -> None:
        slots: dict[int, dict[str, int]] = defaultdict(dict)
        self._owners_of_slots = []
        heads = self._site.tree.heads.tolist()
        for domain, (msb, placement) in enumerate(zip(heads, self.placements, strict=True)):
            for job, rack in zip(placement.job.tolist(), placement.rack.tolist(), strict=True):
                slots[msb + rack][placement.jobs[job].name] = len(self._owners_of_slots)
                self._owners_of_slots.append((domain, placement.jobs[job].name))
        running = in_order(self._site, self._running or ())
        owners = self._owners(running)
        on_host = self._jobs_by_host(running, owners)
        named = self._by_label(running)
        claimed = {
            (known_host(self._site, host), str(index), record.name)
            for record in self._running or ()
            for host, indices in record.gpu_indices.items()
            for index in indices
        }
        spoken_for = {record.name for record in running}
        if self._running is None:
            spoken_for = {*self._labels.values()} - {job.name for job in self._site.jobs}

        def slot_of(rack: int, host: str, label: str | None, index: str | None = None) -> int:
            """`index` is None for a whole host."""
            of_rack, owner = slots[rack], owners.get(host, {})
            names = named.get((host, label or "")) or _with_label(of_rack, label)
            # A label that fits several jobs says nothing, and one of a shared GPU names any of its.
            names = names if len(names) == 1 else []
            if index in owner and (not names or (host, index, names[0]) in claimed):
                names = [owner[index]]
            elif not names and owner and not (index or "").isdecimal():
                # A GPU that goes by its UUID, or the host as a whole, may be any of their jobs'.
                is_whole = len(owner) >= self._site.host_gpus.get(host, 0)
                names = [*set(owner.values()), *[""] * (not is_whole)]
            names = names or on_host.get(host, [])
            names = names or [name for name in of_rack if name not in spoken_for]
            names = list(of_rack) if len(of_rack) == 1 else names
            return of_rack.get(names[0], NO_SLOT) if len(names) == 1 else NO_SLOT

        shared: dict[str, dict[str, int]] = defaultdict(dict)
        for host, own in owners.items():
            if host in self._site.hosts and len(slots[rack := self._rack_of(host)]) > 1:
                shared[host] = {index: slot_of(rack, host, None, index) for index in own}
        for gpu, (host, index) in self._channels.gpu_names.items():
            rack = self._channels.gpu_rack.item(gpu)
            self.slot[gpu] = slot = slot_of(rack, host, self._labels.get(gpu), index)
            if len(slots[rack]) > 1:
                shared[host][index] = slot
        # A scheduler speaks for a host even while that host is silent.
        scheduled = {
            host: slot_of(rack, host, None)
            for host, name in (self._site.hosts.items() if self._running else ())
            if len(slots[rack := self._site.tree.index[name]]) > 1
        }
        self._list_members(shared, scheduled)

    def _rack_of(self, host: str) -> int:
        return self._site.tree.index[self._site.hosts[host]]

    def _by_label(self, running: Iterable[JobRecord]) -> dict[tuple[str, str], list[str]]:
        """The jobs that each label can mean on each host."""
        names: dict[tuple[str, str], list[str]] = defaultdict(list)
        labelled = {(self._channels.gpu_names[gpu][0], x) for gpu, x in self._labels.items()}
        hosts_of: dict[str, set[str]] = defaultdict(set)
        for host, label in labelled:
            hosts_of[label].add(host)
        for record in running:
            hosts = {known_host(self._site, each) or each for each in record.hosts}
            for label in _aliases(record):
                for host in hosts_of.get(label, set()) & hosts:
                    names[host, label].append(record.name)
        return dict(names)

    def _owners(self, running: Iterable[JobRecord]) -> dict[str, dict[str, str]]:
        """For each host, the job of every GPU whose index a scheduler gives."""
        owners: dict[str, dict[str, str]] = defaultdict(dict)
        for record in running:
            for given, indices in record.gpu_indices.items():
                host = known_host(self._site, given) or given
                owners[host] |= dict.fromkeys(map(str, indices), record.name)
        return dict(owners)

    def _list_members(
        self, heard: Mapping[str, Mapping[str, int]], scheduled: Mapping[str, int]
    ) -> None:
        """For the hosts of shared racks: the slot of each GPU, and that of the whole host."""
        members: dict[int, list[str]] = defaultdict(list)
        for host in sorted({*heard, *scheduled}):
            gpus = heard.get(host, {})
            found = set(gpus.values())
            if len(gpus) != self._site.host_gpus.get(host):
                found.add(scheduled.get(host, NO_SLOT))
            if len(found) == 1:
                members[found.pop()].append(host)
            else:
                for index, slot in sorted(gpus.items()):
                    members[slot].append(f"{host}/{index}")
        bounds = [0, *accumulate(len(placement.job) for placement in self.placements)]
        rows = [tuple(tuple(members[slot]) for slot in range(*span)) for span in pairwise(bounds)]
        self.members = [row if any(row) else () for row in rows]

    def _jobs_by_host(
        self, running: Iterable[JobRecord], owners: Mapping[str, Mapping[str, str]]
    ) -> dict[str, list[str]]:
        """The jobs that may hold a GPU with no label and no known index.

        One that leaves part of those GPUs shares them with an empty name.
        """
        labels: dict[str, list[str]] = defaultdict(list)
        for gpu, label in self._labels.items():
            labels[self._channels.gpu_names[gpu][0]].append(label)
        names: dict[str, list[str]] = defaultdict(list)
        for record in running:
            aliases = _aliases(record)
            for given, gpus in record.hosts.items():
                host = known_host(self._site, given) or given
                room = self._site.host_gpus.get(host, 0) - len(owners.get(host, ()))
                if given in record.gpu_indices:
                    continue
                if gpus is None or gpus >= room:
                    names[host].append(record.name)
                elif sum(label in aliases for label in labels[host]) < gpus:
                    names[host] += [record.name, ""]
        return dict(names)


def _aliases(record: JobRecord) -> set[str]:
    return {record.name, record.name.rpartition("#")[2], *record.labels}


def _with_label(names: Collection[str], label: str | None) -> list[str]:
    """Slurm's jobs are called `name#id`, and dcgm-exporter labels them with the id."""
    if label is None:
        return []
    return [label] if label in names else [name for name in names if name.endswith(f"#{label}")]
