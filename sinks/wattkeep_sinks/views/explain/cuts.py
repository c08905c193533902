"""One cut: the reading and the threshold behind it, who else gave, and whether hosts obeyed."""

from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.reports import Cause
from wattkeep.model.messages.results import CapChange
from wattkeep.model.units import format_time
from wattkeep.store.reading import Run
from wattkeep_sinks.views.explain.circumstances import lag_s
from wattkeep_sinks.views.explain.heat import THERMAL_CAUSES, heat_behind
from wattkeep_sinks.views.explain.stretches import Facts, Stretch, is_cut

# What a demand carries in place of an infinite limit.
_UNLIMITED_W = 2**62


def describe_cut(run: Run, job: str, cut: CapChange, stretch: Stretch) -> Facts:
    return {
        "time": format_time(cut.tick),
        "cause": cut.cause.value,
        "device": cut.device,
        "reading_w": cut.reading_w,
        **_threshold(run, cut),
        **({"heat": heat} if (heat := heat_behind(run, cut)) else {}),
        "cap_w": cut.cap_w,
        "previous_w": cut.previous_w,
        "confirmation": _confirmation(run, job, cut, stretch),
    }


def jobs_under(run: Run, device: str, tick: int) -> list[Facts]:
    """Each job under a device that was cutting, and its demand on them, lowest priority first."""
    if not run.has_table("job_device"):
        return []
    return run.rows(
        "SELECT job, priority, gpus, cap_w, floor_w FROM job_device WHERE device = ? AND tick = "
        "(SELECT max(tick) FROM job_device WHERE device = ? AND tick <= ?) "
        "ORDER BY priority, cap_w IS NULL, cap_w, job",
        *(device, device, tick),
    )


def devices_sparing(run: Run, job: str, tick: int) -> list[Facts]:
    """The devices above a job that were capping others and asked nothing of it."""
    episodes = run.rows(
        'SELECT device FROM dimmer WHERE start <= ? AND ("end" IS NULL OR "end" > ?)', tick, tick
    )
    found = []
    for episode in episodes:
        jobs = jobs_under(run, episode["device"], tick)
        capped = {each["job"]: each["cap_w"] is not None for each in jobs}
        if capped.get(job) is False and any(capped.values()):
            found.append({"device": episode["device"], "jobs": jobs})
    return found


def _threshold(run: Run, cut: CapChange) -> Facts:
    dimmer, limit_w = run.settings.dimmer, cut.limit_w
    if limit_w is None or limit_w >= _UNLIMITED_W or cut.cause in (Cause.FALLBACK, *THERMAL_CAUSES):
        return dict.fromkeys(("limit_w", "threshold_w", "target_w"))
    share = dimmer.trigger
    if cut.cause is Cause.STEP:
        # A rack's limit is its PSUs', and holds at every instant.
        is_rack = run.rows("SELECT 1 FROM device WHERE device = ? AND level = 'rack'", cut.device)
        share = 1.0 if is_rack else dimmer.fast_trigger
    threshold_w = round(share * limit_w)
    return {
        # A curtailment is steered as a limit whose trigger falls on the ordered line.
        "limit_w": threshold_w if cut.cause is Cause.CURTAILMENT else limit_w,
        "threshold_w": threshold_w,
        "target_w": round(dimmer.target_share * limit_w),
    }


def _confirmation(run: Run, job: str, cut: CapChange, stretch: Stretch) -> Facts:
    sql = "SELECT tick, applied_w FROM cap_confirmed WHERE job = ? AND decided = ?"
    seen = run.rows(sql, job, cut.tick)
    if not seen or run.origin is Origin.REPLAYED:
        status = _why_unconfirmed(run, cut, stretch) if cut.job == job else "unidentified"
        return {"status": status, "time": None, "after_s": None, "applied_w": None}
    return {
        "status": "late" if seen[0]["tick"] - cut.tick > lag_s(run) else "confirmed",
        "time": format_time(seen[0]["tick"]),
        "after_s": seen[0]["tick"] - cut.tick,
        "applied_w": seen[0]["applied_w"],
    }


def _why_unconfirmed(run: Run, cut: CapChange, stretch: Stretch) -> str:
    if run.origin is Origin.REPLAYED:
        return "open_loop"
    if cut.device is None:
        return "already_applied"
    (reported,) = run.rows(
        "SELECT min(applied_w) AS lowest_w FROM job "
        "WHERE job = ? AND tick + span_s > ? AND tick < ?",
        *(cut.job, cut.tick, stretch.stop),
    )
    if reported["lowest_w"] is None:
        return "not_reported"
    due = cut.tick + lag_s(run)
    raises = [each.tick for each in stretch.changes if each.tick > cut.tick and not is_cut(each)]
    if min(raises, default=stretch.stop) <= due:
        return "eased" if raises or stretch.released else "run_ended"
    return "never"
