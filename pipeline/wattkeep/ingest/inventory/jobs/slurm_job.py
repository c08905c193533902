"""What Slurm's fields mean, whichever command printed them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from wattkeep.ingest.inventory.jobs.record import (
    JobRecord,
    printable_name,
    refuse_too_many_hosts,
    spread,
)
from wattkeep.ingest.inventory.jobs.slurm_gres import gpu_count, gpu_indices, has_mig
from wattkeep.schema.host_ranges import count_hosts, expand_hosts

# A suspended or stopped job keeps its nodes, but draws no power on them.
ACTIVE_STATES = frozenset(
    {"R", "RUNNING", "CF", "CONFIGURING", "CG", "COMPLETING", "SI", "SIGNALING", "RS", "RESIZING"}
)


@dataclass(frozen=True)
class SlurmJob:
    id: str
    """As sacct gives it: `4712_3` in an array, and `10+1` for a part of a heterogeneous job."""
    name: str
    hosts: str
    """As Slurm writes them, with ranges."""
    qos: str
    partition: str
    allocated: str
    """Its trackable resources in all, like `cpu=64,gres/gpu=8`."""
    per_node: str
    start: float = -math.inf
    end: float = math.inf
    per_job: str | None = None
    """None where the list does not say, so that a job may have GPUs though it names none."""
    per_task: str = ""
    tasks: int = 1
    detail: Sequence[str] | None = None
    """The devices that it holds on each node."""
    raw_id: str = ""
    """The plain number that its processes see, and by which exporters label it."""

    @property
    def whole_id(self) -> str:
        """The parts of a heterogeneous job are one workload."""
        return self.id.partition("+")[0]

    @property
    def full_name(self) -> str:
        """With its id, a job keeps one name while others of that name come and go."""
        name = printable_name(self.name)
        return f"{name}#{self.whole_id}" if name else self.whole_id


def allocated_hosts(node_list: str) -> str:
    """In place of nodes, a waiting job has `(Priority)` or `None assigned`. Raises ValueError."""
    waiting = node_list.startswith("(") or node_list.lower() in ("none assigned", "none", "n/a")
    return "" if waiting or not count_hosts(node_list) else node_list


def job_records(jobs: Sequence[SlurmJob], source: str, has_gres: bool = False) -> list[JobRecord]:
    """`has_gres` says that the cluster is known to hand out GPUs, even if no job here has one."""
    refuse_too_many_hosts([job.hosts for job in jobs], source)
    # Slurm lists GPUs among a job's resources only where the cluster accounts for them.
    accounted = any(gpu_count(job.allocated) for job in jobs)
    hosts = [expand_hosts(job.hosts) for job in jobs]
    gpus = [_gpus_by_host(job, own) for job, own in zip(jobs, hosts, strict=True)]
    has_gres = has_gres or any(any(each.values()) for each in gpus)
    # MIG slices shift the numbers of all GPUs of their host.
    with_mig = {
        host
        for job, own in zip(jobs, hosts, strict=True)
        for host, detail in zip(own, job.detail or (), strict=False)
        if has_mig(detail)
    }
    records: dict[tuple[str, float], JobRecord] = {}
    for job, held in zip(jobs, gpus, strict=True):
        would_say = (accounted and job.allocated) or (has_gres and job.per_job is not None)
        if not (held := {k: v for k, v in held.items() if v or (v is None and not would_say)}):
            continue
        part = JobRecord(
            job.full_name,
            hosts=held,
            start=job.start,
            end=job.end,
            queue=(job.qos, job.partition),
            gpu_indices={k: v for k, v in _indices_by_host(job).items() if k not in with_mig},
            has_slices=any(map(has_mig, [job.allocated, job.per_node, *(job.detail or ())])),
            labels=(job.raw_id,) if job.raw_id not in ("", job.whole_id) else (),
        )
        key = job.whole_id, job.start
        records[key] = _joined(records[key], part) if key in records else part
    return list(records.values())


def _gpus_by_host(job: SlurmJob, hosts: Sequence[str]) -> dict[str, int | None]:
    """None for a host of which nothing is said."""
    if job.detail and len(job.detail) == len(hosts):
        indices = _indices_by_host(job)
        return {
            host: len(indices[host]) if host in indices else gpu_count(detail) or 0
            for host, detail in zip(hosts, job.detail, strict=True)
        }
    asked = (
        (job.allocated, 1),
        (job.per_job or "", 1),
        (job.per_node, len(hosts)),
        (job.per_task, job.tasks),
    )
    totals = (count * times for text, times in asked if (count := gpu_count(text)) is not None)
    total = next(totals, None)
    # A share of a GPU counts as one in all, though each node has its own.
    return spread(total and max(total, len(hosts)), hosts)


def _indices_by_host(job: SlurmJob) -> dict[str, tuple[int, ...]]:
    if not job.detail or len(job.detail) != len(hosts := expand_hosts(job.hosts)):
        return {}
    found = zip(hosts, job.detail, strict=True)
    return {host: own for host, each in found if not has_mig(each) and (own := gpu_indices(each))}


def _joined(job: JobRecord, part: JobRecord) -> JobRecord:
    hosts, indices = dict(job.hosts), dict(job.gpu_indices)
    for host, gpus in part.hosts.items():
        before = hosts.get(host, 0)
        hosts[host] = None if before is None or gpus is None else before + gpus
    for host, own in part.gpu_indices.items():
        indices[host] = tuple(sorted({*indices.get(host, ()), *own}))
    return replace(
        job,
        hosts=hosts,
        end=max(job.end, part.end),
        other_queues=(*job.other_queues, *filter(None, [part.queue])),
        gpu_indices=indices,
        labels=(*job.labels, *part.labels),
    )
