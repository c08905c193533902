"""What Slurm's fields mean, whichever command printed them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from wattkeep.ingest.inventory.jobs.record import (
    JobRecord,
    printable_name,
    refuse_too_many_hosts,
    spread,
)
from wattkeep.schema.host_ranges import count_hosts, expand_hosts

# A suspended or stopped job keeps its nodes, but draws no power on them.
ACTIVE_STATES = frozenset(
    {"R", "RUNNING", "CF", "CONFIGURING", "CG", "COMPLETING", "SI", "SIGNALING", "RS", "RESIZING"}
)
_GPU_COUNT = re.compile(
    r"(?:gres[/:])?gpu(?::(?P<type>(?![0-9]+(?:\(|$))[^:=(]+))?(?:[:=](?P<count>[0-9]{1,9}))?(?:\(.*)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class SlurmJob:
    id: str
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


def allocated_hosts(node_list: str) -> str:
    """In place of nodes, a waiting job has `(Priority)` or `None assigned`. Raises ValueError."""
    waiting = node_list.startswith("(") or node_list.lower() in ("none assigned", "none", "n/a")
    return "" if waiting or not count_hosts(node_list) else node_list


def job_records(jobs: Sequence[SlurmJob], source: str) -> list[JobRecord]:
    refuse_too_many_hosts([job.hosts for job in jobs], source)
    # Slurm lists GPUs among a job's resources only where the cluster accounts for them.
    # If it does, a job with none listed has none.
    accounted = any(_gpus(job.allocated) for job in jobs)
    records = []
    for job in jobs:
        hosts = expand_hosts(job.hosts)
        gpus, per_node = _gpus(job.allocated), _gpus(job.per_node)
        if gpus is None and per_node is not None:
            gpus = per_node * len(hosts)
        if gpus == 0 or (gpus is None and accounted and job.allocated):
            continue
        # With its id, a job keeps one name while others of that name come and go.
        name = printable_name(job.name)
        records.append(
            JobRecord(
                f"{name}#{job.id}" if name else job.id,
                hosts=spread(gpus, hosts),
                start=job.start,
                end=job.end,
                queue=(job.qos, job.partition),
            )
        )
    return records


def _gpus(resources: str) -> int | None:
    """`gres/gpu=8,gres/gpu:h100=8` is eight: the count with no type includes those with one."""
    found = [match for item in resources.split(",") if (match := _GPU_COUNT.fullmatch(item))]
    counted = [match for match in found if not match["type"]] or found
    return sum(int(match["count"] or 1) for match in counted) if found else None
