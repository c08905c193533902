"""Queries about jobs: their power, caps, floors, racks and totals."""

import json
from collections.abc import Sequence
from typing import TypedDict

import msgspec

from wattkeep.model.jobs import IDLE
from wattkeep.model.messages.frames import Origin, Throttle
from wattkeep.model.messages.results import CapChange, JobShed, JobStep
from wattkeep.store.queries.select import (
    END_OF_TIME,
    first,
    latest_rows,
    select,
    value,
)
from wattkeep.store.reading import Run

_SIZES = """
WITH seen AS (
    SELECT job, gpus, NULL AS cap_w FROM job UNION ALL SELECT job, gpus, cap_w FROM cap
)
SELECT job, max(gpus) AS gpus, min(cap_w) AS lowest_w FROM seen GROUP BY job
ORDER BY lowest_w IS NULL AND job NOT IN (SELECT value FROM json_each(?)), gpus DESC, lowest_w, job
"""
# A placement covers a whole domain, so the latest one ends a rack's jobs even if it leaves it out.
_PLACED = """
SELECT rack, job, gpus, tick FROM json_each(?) AS racks CROSS JOIN job_rack
ON rack = racks.value
AND tick = (SELECT max(tick) FROM job_rack WHERE rack = racks.value AND tick <= ?)
"""


class JobRow(TypedDict):
    job: str
    tick: int
    span_s: int
    gpus: int
    draw_w: float | None
    cap_w: float | None
    applied_w: float | None
    throttle: int


class CapRow(TypedDict):
    """A cap in force, since its `tick`."""

    job: str
    tick: int
    gpus: int
    cap_w: int
    cause: str
    device: str | None
    speed: float | None


class FloorRow(TypedDict):
    job: str
    tick: int
    floor_w: int
    cause: str
    swing_w: int | None
    limit_w: int | None


class DemandRow(TypedDict):
    """What one device asks of one job."""

    job: str
    priority: int
    gpus: float
    cap_w: float | None
    floor_w: float | None


class ConfirmationRow(TypedDict):
    tick: int
    applied_w: int


class JobRackRow(TypedDict):
    rack: str
    job: str
    tick: int
    gpus: int


class SharingRow(TypedDict):
    rack: str
    job: str
    tick: int
    unidentified_gpus: int


class JobTotalRow(TypedDict):
    job: str
    tick: int
    since: int
    gpus: int
    spare_gpus: int
    interruptions: int
    effective_s: int
    lost_s: int
    restarting_s: int
    waiting_s: int
    unseen_s: int
    energy_j: int
    energy_coverage: float


class JobSpan(TypedDict):
    gpus: int
    start: int
    stop: int


class JobSummary(TypedDict):
    """`throttle` has the hardware's own brakes, thermal and power."""

    job: str
    gpus: int
    throttle: int


class JobSize(TypedDict):
    job: str
    gpus: int
    lowest_w: int | None


def is_a_job(run: Run, job: str) -> bool:
    """The simulator reports the GPUs that no job holds as one more job."""
    return job != IDLE or run.origin is not Origin.SIMULATED


def all_jobs(run: Run) -> list[JobSummary]:
    sql = (
        "SELECT job, max(gpus) AS gpus, max(throttle & ?) | max(throttle & ?) AS throttle "
        "FROM job GROUP BY job ORDER BY job"
    )
    return select(run, JobSummary, sql, Throttle.THERMAL.value, Throttle.BRAKE.value)


def jobs_by_size(run: Run, favoured: Sequence[str]) -> list[JobSize]:
    """The largest first: of those that were capped or are `favoured`, and then of the rest."""
    return select(run, JobSize, _SIZES, json.dumps(favoured))


def rollup_span(run: Run, job: str) -> JobSpan | None:
    """From the start of its first rollup to the end of its last."""
    sql = (
        "SELECT max(gpus) AS gpus, min(tick) AS start, max(tick + span_s) AS stop "
        "FROM job WHERE job = ? GROUP BY job"
    )
    return first(run, JobSpan, sql, job)


def cap_span(run: Run, job: str) -> JobSpan | None:
    """From its first change of cap to its last."""
    sql = (
        "SELECT max(gpus) AS gpus, min(tick) AS start, max(tick) + 1 AS stop "
        "FROM cap WHERE job = ? GROUP BY job"
    )
    return first(run, JobSpan, sql, job)


def rollups(run: Run, job: str) -> list[JobRow]:
    return select(run, JobRow, "SELECT * FROM job WHERE job = ? ORDER BY tick", job)


def rollup_at(run: Run, job: str, tick: int) -> JobRow | None:
    sql = "SELECT * FROM job WHERE job = ? AND tick <= ? ORDER BY tick DESC LIMIT 1"
    row = first(run, JobRow, sql, job, tick)
    return row if row and tick < row["tick"] + row["span_s"] else None


def latest_rollups(run: Run, tick: int) -> list[JobRow]:
    return latest_rows(run, JobRow, "job", "job", tick)


def rollup_length_s(run: Run) -> int | None:
    return value(run, int, "SELECT span_s FROM job LIMIT 1")


def has_rollup_after(run: Run, tick: int, job: str | None = None) -> bool:
    """Of that job, or else of any."""
    sql = "SELECT 1 FROM job WHERE tick > ?1 AND (?2 IS NULL OR job = ?2) LIMIT 1"
    return bool(value(run, int, sql, tick, job))


def lowest_applied_w(run: Run, job: str, ticks: range) -> float | None:
    """The lowest limit that its hosts reported in any rollup that reaches into these ticks."""
    sql = "SELECT min(applied_w) FROM job WHERE job = ? AND tick + span_s > ? AND tick < ?"
    return value(run, float, sql, job, ticks.start, ticks.stop)


def job_that_changed_most(run: Run, ticks: range, spans: int, least_w: float) -> str | None:
    """A job with fewer rollups than `spans` had not started, or had stopped, and then drew zero."""
    sql = (
        "SELECT job, max(gpus * draw_w) - (count(*) >= ?) * min(gpus * draw_w) AS change_w "
        "FROM job WHERE tick >= ? AND tick < ? GROUP BY job HAVING change_w > ? "
        "ORDER BY change_w DESC, job LIMIT 1"
    )
    return value(run, str, sql, spans, ticks.start, ticks.stop, least_w)


def caps_at(run: Run, tick: int) -> list[CapRow]:
    return [row for row in latest_rows(run, CapRow, "cap", "job", tick) if row["cap_w"] is not None]


def cap_changes(run: Run, job: str | None) -> list[CapChange]:
    """Of that job, or else of all, by job and time."""
    where, names = ("", ()) if job is None else ("WHERE job = ?", (job,))
    rows = run.rows(f"SELECT * FROM cap {where} ORDER BY job, tick", *names)
    return msgspec.convert(rows, list[CapChange])


def sheds(run: Run, job: str | None = None) -> list[JobShed]:
    """Of that job, or else of all, in time order."""
    sql = "SELECT * FROM shed WHERE ?1 IS NULL OR job = ?1 ORDER BY start, job"
    return msgspec.convert(select(run, dict, sql, job), list[JobShed])


def confirmation(run: Run, job: str, decided: int) -> ConfirmationRow | None:
    sql = "SELECT * FROM cap_confirmed WHERE job = ? AND decided = ?"
    return first(run, ConfirmationRow, sql, job, decided)


def jobs_under(run: Run, device: str, tick: int) -> list[DemandRow]:
    """Each job under a device that was cutting, and its demand on them, lowest priority first."""
    sql = (
        "SELECT job, priority, gpus, cap_w, floor_w FROM job_device WHERE device = ?1 AND tick = "
        "(SELECT max(tick) FROM job_device WHERE device = ?1 AND tick <= ?2) "
        "ORDER BY priority, cap_w IS NULL, cap_w, job"
    )
    return select(run, DemandRow, sql, device, tick)


def floor_changes(run: Run, job: str) -> list[FloorRow]:
    return select(run, FloorRow, "SELECT * FROM floor WHERE job = ? ORDER BY tick", job)


def highest_floors_w(run: Run) -> dict[str, int]:
    """By job. One that never had a floor has no entry."""
    sql = "SELECT *, max(floor_w) FROM floor WHERE floor_w > 0 GROUP BY job"
    return {row["job"]: row["floor_w"] for row in select(run, FloorRow, sql)}


def placements(run: Run) -> list[JobRackRow]:
    """Every row of every placement. Each placement covers a whole domain."""
    return select(run, JobRackRow, "SELECT * FROM job_rack")


def latest_placements(run: Run, racks: Sequence[str], tick: int) -> list[JobRackRow]:
    """For each of these racks, the last placement up to a tick that names it."""
    return select(run, JobRackRow, _PLACED, json.dumps(racks), tick)


def sharing(run: Run) -> list[SharingRow]:
    """By rack, and newest first."""
    return select(run, SharingRow, "SELECT * FROM job_sharing ORDER BY rack, tick DESC")


def job_totals(run: Run, tick: int | None, job: str | None) -> list[JobTotalRow]:
    """The latest of that job, or else of each, up to a tick if one is given."""
    sql = (
        "SELECT *, max(tick) FROM job_total WHERE tick <= ?1 "
        f"AND {'?2 IS NULL' if job is None else 'job = ?2'} GROUP BY job"
    )
    return select(run, JobTotalRow, sql, END_OF_TIME if tick is None else tick, job)


def latest_steps(run: Run, tick: int | None, job: str | None) -> list[JobStep]:
    """The latest of that job, or else of each, up to a tick if one is given."""
    sql = (
        "SELECT *, max(tick) FROM job_step WHERE tick <= ?1 AND (?2 IS NULL OR job = ?2) "
        "GROUP BY job"
    )
    rows = select(run, dict[str, object], sql, END_OF_TIME if tick is None else tick, job)
    return msgspec.convert(rows, list[JobStep])


def steps(run: Run, job: str) -> list[JobStep]:
    sql = "SELECT * FROM job_step WHERE job = ? ORDER BY tick"
    return msgspec.convert(select(run, dict[str, object], sql, job), list[JobStep])
