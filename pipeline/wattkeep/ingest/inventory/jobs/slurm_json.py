"""The reply of `squeue --json`. Newer versions wrap numbers in objects and states in lists."""

from dataclasses import dataclass

import msgspec

from wattkeep.ingest.inventory.jobs.record import JobRecord
from wattkeep.ingest.inventory.jobs.slurm_job import (
    ACTIVE_STATES,
    SlurmJob,
    allocated_hosts,
    job_records,
)
from wattkeep.model.errors import InputError

SQUEUE_JSON_COMMAND = ("squeue", "--all", "--json")


class _Number(msgspec.Struct):
    set: bool = False
    number: int = 0


class _Job(msgspec.Struct):
    job_id: int
    job_state: str | list[str]
    name: str | None = None
    nodes: str | None = None
    qos: str | None = None
    partition: str | None = None
    tres_alloc_str: str | None = None
    tres_per_node: str | None = None
    tres_per_job: str | None = None
    tres_per_task: str | None = None
    gres_detail: list[str] | None = None
    tasks: int | _Number | None = None
    array_job_id: int | _Number | None = None
    array_task_id: int | _Number | None = None
    het_job_id: int | _Number | None = None
    eligible_time: int | _Number | None = None
    admin_comment: str | None = None
    batch_flag: bool = True
    requeue: bool = True


class _Reply(msgspec.Struct):
    jobs: list[_Job]
    errors: list[dict[str, object]] = []


@dataclass(frozen=True)
class QueueEntry:
    job: SlurmJob
    states: frozenset[str]
    admin_comment: str
    may_requeue: bool
    eligible: int
    """When it may start, or zero."""


def read_slurm_json(text: str, source: str, has_gres: bool = False) -> list[JobRecord]:
    active = (each.job for each in read_queue(text, source, ACTIVE_STATES))
    return job_records([job for job in active if job.hosts], source, has_gres)


def read_queue(text: str, source: str, states: frozenset[str]) -> list[QueueEntry]:
    """The jobs that are in any of these states. Raises InputError."""
    try:
        reply = msgspec.json.decode(text.encode(errors="replace"), type=_Reply)
        entries = [
            QueueEntry(
                _slurm_job(job),
                own,
                job.admin_comment or "",
                job.batch_flag and job.requeue,
                _plain(job.eligible_time) or 0,
            )
            for job in reply.jobs
            if (own := _states(job)) & states
        ]
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{source}: not a whole reply of `squeue --json`: {error}; for sacct, use --parsable2"
        ) from None
    # A failed query also has an empty list of jobs, which must not pass for an idle cluster.
    if reply.errors:
        cause = reply.errors[0].get("description") or reply.errors[0].get("error")
        raise InputError(f"{source}: squeue failed: {cause!r}; run it again")
    return entries


def _states(job: _Job) -> frozenset[str]:
    return frozenset([job.job_state] if isinstance(job.job_state, str) else job.job_state)


def _slurm_job(job: _Job) -> SlurmJob:
    job_id, task = str(job.job_id), _plain(job.array_task_id)
    if (array := _plain(job.array_job_id)) and task is not None:
        job_id = f"{array}_{task}"
    elif leader := _plain(job.het_job_id):
        job_id = f"{leader}+{job.job_id - leader}"
    says_all = job.tres_per_job is not None or job.gres_detail is not None
    return SlurmJob(
        job_id,
        job.name or "",
        allocated_hosts(job.nodes or ""),
        job.qos or "",
        job.partition or "",
        job.tres_alloc_str or "",
        job.tres_per_node or "",
        per_job=(job.tres_per_job or "") if says_all else None,
        per_task=job.tres_per_task or "",
        tasks=_plain(job.tasks) or 1,
        detail=job.gres_detail,
        raw_id=str(job.job_id),
    )


def _plain(value: int | _Number | None) -> int | None:
    if isinstance(value, _Number):
        return value.number if value.set else None
    return value
