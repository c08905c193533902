"""The two answers, as plain values: which jobs were affected, and what happened to one.

They claim only what the run recorded. A key of speed says whether it is `modelled` or `measured`.
"""

from collections.abc import Sequence

from wattkeep.model.errors import InputError, unknown
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.reports import Cause
from wattkeep.model.messages.results import CapChange
from wattkeep.model.names import first_few
from wattkeep.model.units import format_time
from wattkeep.store.queries.jobs import (
    all_jobs,
    cap_span,
    has_rollup_after,
    highest_floors_w,
    jobs_under,
    rollup_span,
    steps,
)
from wattkeep.store.reading import Run
from wattkeep.store.shadow import shadow_ticks
from wattkeep_sinks.summary.job_totals import read_job_figures
from wattkeep_sinks.views.explain import circumstances, cuts, floors
from wattkeep_sinks.views.explain.heat import THERMAL_CAUSES
from wattkeep_sinks.views.explain.moments import run_ticks
from wattkeep_sinks.views.explain.shared_racks import shared_rack
from wattkeep_sinks.views.explain.sheds import job_sheds
from wattkeep_sinks.views.explain.stretches import (
    Facts,
    Stretch,
    is_cut,
    read_stretches,
    stretch_at,
)

EXPLANATION_VERSION = 1
_SAME_SPEED = 0.015


def list_jobs(run: Run, tick: int | None = None) -> Facts:
    """Every job, most affected first, with its cap at `tick` if one is given."""
    ticks = run_ticks(run)
    capped = read_stretches(run, ticks.stop)
    floors_w = highest_floors_w(run)
    totals = {each["job"]: each for each in read_job_figures(run)}
    jobs = []
    for row in all_jobs(run):
        stretches = capped.get(row["job"], [])
        in_force = None if tick is None else stretch_at(stretches, tick)
        jobs.append(
            {
                "job": row["job"],
                "gpus": row["gpus"],
                "cap_w": in_force.until(tick)[-1].cap_w if in_force and tick is not None else None,
                **_totals(stretches),
                "max_floor_w": floors_w.get(row["job"]),
                "slowed_by": circumstances.throttles(row["throttle"]),
                "totals": totals.get(row["job"]),
            }
        )
    jobs.sort(
        key=lambda job: (job["modelled_gpu_hours_lost"] or 0, job["capped_s"], job["slowed_by"]),
        reverse=True,
    )
    at = None if tick is None else format_time(tick)
    return _about(run, ticks, tick) | {"at": at, "jobs": jobs}


def explain_job(run: Run, job: str, tick: int | None = None) -> Facts:
    """A job at `tick`: by default its deepest cap, or else when something else first slowed it.

    Raises InputError for an unknown job.
    """
    ticks, job = run_ticks(run), _full_name(run, job)
    # While a run goes on, a job can be capped before its first rollup.
    if (seen := rollup_span(run, job) or cap_span(run, job)) is None:
        raise InputError(
            f"{run.path}: {unknown('job', job, (row['job'] for row in all_jobs(run)))}"
        )
    stretches = read_stretches(run, ticks.stop, job).get(job, [])
    answer = {
        "job": job,
        "gpus": seen["gpus"],
        "first_seen": format_time(max(seen["start"], ticks.start)),
        "last_seen": format_time(min(seen["stop"], ticks.stop) - 1),
        **_totals(stretches),
        "first_throttled": circumstances.first_throttled(run, job),
        "stretches": [stretch.facts() for stretch in stretches],
        "floors": floors.floor_changes(run, job),
        "sheds": job_sheds(run, job),
        "totals": _job_totals(run, job, tick),
    }
    if tick is None and stretches:
        tick = min((each.deepest for each in stretches), key=lambda cut: cut.cap_w or 0).tick
    elif tick is None and (slowed := circumstances.first_slowed_otherwise(run, job)) is not None:
        tick = max(slowed, ticks.start)
    answer = _about(run, ticks, tick) | answer
    if tick is None:
        return answer | {"at": None, "state": "never_capped", "cap": None, "floor": None}
    return answer | _moment(run, job, tick, stretches)


def _full_name(run: Run, job: str) -> str:
    """A Slurm job is called `name#id`, and may be asked for by its id alone. Raises InputError."""
    if rollup_span(run, job) or cap_span(run, job):
        return job
    names = [row["job"] for row in all_jobs(run) if row["job"].endswith(f"#{job}")]
    if len(names) > 1:
        raise InputError(f"{run.path}: {first_few(names, 5)} all have the id {job}; name one")
    return names[0] if names else job


def _job_totals(run: Run, job: str, tick: int | None) -> Facts | None:
    """Up to the last rollup before a moment that was asked for, and otherwise in all."""
    assumed = run.settings.jobs.model_dump(include={"checkpoint_s", "restart_s"})
    return next((each | {"assumed": assumed} for each in read_job_figures(run, tick, job)), None)


def _about(run: Run, ticks: range, tick: int | None) -> Facts:
    dimmer, shadow = run.settings.dimmer, shadow_ticks(run, ticks)
    in_shadow = shadow == [ticks] if tick is None else any(tick in each for each in shadow)
    return {
        "version": EXPLANATION_VERSION,
        "title": run.title,
        "origin": run.origin.value,
        "start": format_time(ticks.start),
        "duration_s": len(ticks),
        "open_loop": run.origin is Origin.REPLAYED or in_shadow,
        "shadow": [
            {"start": format_time(x.start), "end": format_time(x.stop), "duration_s": len(x)}
            for x in shadow
        ],
        "dimmer_enabled": dimmer.enabled,
        "gpu_limit_w": dimmer.gpu_limit_w,
        "soft_floor": dimmer.soft_floor,
    }


def _totals(stretches: Sequence[Stretch]) -> Facts:
    lost = [stretch.modelled_gpu_hours_lost() for stretch in stretches]
    return {
        "capped_s": sum(stretch.stop - stretch.start for stretch in stretches),
        "min_cap_w": min((stretch.deepest.cap_w or 0 for stretch in stretches), default=None),
        "modelled_gpu_hours_lost": None if None in lost else sum(each or 0.0 for each in lost),
    }


def _moment(run: Run, job: str, tick: int, stretches: Sequence[Stretch]) -> Facts:
    stretch = stretch_at(stretches, tick)
    cap = _cap(run, job, stretch, tick) if stretch else None
    hosts = circumstances.host_report(run, job, tick, stretches)
    missing = circumstances.missing_data(run, tick)
    if cap:
        state = "capped"
    elif missing["whole_site"]:
        state = "no_data"
    else:
        state = "uncapped" if hosts else "not_running"
    return {
        "at": format_time(tick),
        "state": state,
        "cap": cap,
        "floor": floors.floor_at(run, job, tick),
        "spared_by": cuts.devices_sparing(run, job, tick) if state == "uncapped" else [],
        "hosts": hosts,
        "missing_data": missing,
        "alerts": circumstances.alerts_on(run, cap["cut"]["device"], tick) if cap else [],
    }


def _cap(run: Run, job: str, stretch: Stretch, tick: int) -> Facts:
    so_far = stretch.until(tick)
    first, in_force = so_far[0], so_far[-1]
    cut = next(filter(is_cut, reversed(so_far)), first)
    last_cut = next(filter(is_cut, reversed(stretch.changes)), first)
    rising = next((each.tick for each in stretch.changes if each.tick > last_cut.tick), None)
    # A silent domain takes no turns: all its jobs fall back. Nor does a start, or a hot rack.
    device = None if cut.cause in (Cause.FALLBACK, Cause.START, *THERMAL_CAUSES) else cut.device
    now = jobs_under(run, device, tick) if device else []
    goes_on = has_rollup_after(run, stretch.stop, job)
    return {
        "cap_w": in_force.cap_w,
        "max_cap_w": in_force.max_cap_w,
        "since": format_time(in_force.tick),
        "priority": in_force.priority,
        "modelled_slowdown": None if in_force.speed is None else 1 - in_force.speed,
        "measured_slowdown": _measured_slowdown(run, job, stretch, tick),
        "easing": in_force is not cut,
        "held_by": in_force.device,
        "taken_from": _taken_from(run, job, cut),
        "demand_lifted": cut.cause is not Cause.SHARING
        and any(each["job"] == cut.job and each["cap_w"] is None for each in now),
        "ended_with_job": not goes_on and has_rollup_after(run, stretch.stop),
        "cut": cuts.describe_cut(run, job, cut, stretch),
        "first_cut": cuts.describe_cut(run, job, first, stretch),
        "jobs_under_device": jobs_under(run, device, cut.tick) if device else [],
        "release_began": None if rising is None else format_time(rising),
        "stretch": stretch.facts(),
    }


def _measured_slowdown(run: Run, job: str, stretch: Stretch, tick: int) -> float | None:
    """From the step that was read nearest to the moment, under much the same cap."""
    read = steps(run, job)
    speed = stretch.until(tick)[-1].speed
    alike = [
        each
        for each in read
        if stretch.start <= each.tick - each.span_s
        and each.tick <= stretch.stop
        and abs((each.modelled_speed or 1) - (speed or 1)) <= _SAME_SPEED
    ]
    if (step := min(alike, key=lambda each: abs(each.tick - tick), default=None)) is None:
        return None
    # A job that was capped from its start shows its free step only later.
    free_s = next((x.free_step_s for x in read if x.tick >= step.tick and x.free_step_s), None)
    return None if free_s is None else 1 - free_s / step.step_s


def _taken_from(run: Run, job: str, cut: CapChange) -> Facts | None:
    """The other job whose cap this was, and the rack that the two shared."""
    if cut.job == job:
        return None
    return {"job": cut.job, "rack": shared_rack(run, job, cut.job, cut.tick)}
