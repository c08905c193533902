"""One cut: the reading and the threshold behind it, who else gave, and whether hosts obeyed."""

from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.reports import Cause
from wattkeep.model.messages.results import CapChange
from wattkeep.model.units import format_time
from wattkeep.schema.settings.power import auto_trigger
from wattkeep.store.queries.jobs import confirmation, jobs_under, lowest_applied_w
from wattkeep.store.queries.power import cutting_devices, level_of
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
        "auto": _auto_trigger(run, cut),
        "cap_w": cut.cap_w,
        "previous_w": cut.previous_w,
        "confirmation": _confirmation(run, job, cut, stretch),
    }


def devices_sparing(run: Run, job: str, tick: int) -> list[Facts]:
    """The devices above a job that were capping others and asked nothing of it."""
    found: list[Facts] = []
    for device in cutting_devices(run, tick):
        jobs = jobs_under(run, device, tick)
        capped = {each["job"]: each["cap_w"] is not None for each in jobs}
        if capped.get(job) is False and any(capped.values()):
            found.append({"device": device, "jobs": jobs})
    return found


def _auto_trigger(run: Run, cut: CapChange) -> float | None:
    """The share of its limit that the device's meter can vouch for, if that is its trigger."""
    if run.settings.dimmer.trigger != "auto" or cut.cause not in (Cause.OVERLOAD, Cause.STEP):
        return None
    tree, name = run.site.tree, cut.device or ""
    # A line is named after its board.
    at = tree.index.get(name, tree.index.get(name.rpartition("/")[0]))
    if at is None or tree.is_rack[at] or not tree.metered[at]:
        return None
    return float(auto_trigger(tree.devices[at].accuracy or run.settings.sensors.meter_accuracy))


def _threshold(run: Run, cut: CapChange) -> Facts:
    dimmer, limit_w = run.settings.dimmer, cut.limit_w
    if limit_w is None or limit_w >= _UNLIMITED_W or cut.cause in (Cause.FALLBACK, *THERMAL_CAUSES):
        return dict.fromkeys(("limit_w", "threshold_w", "target_w"))
    share = dimmer.trigger_share
    if cut.cause is Cause.STEP:
        # A rack's limit is its PSUs', and holds at every instant.
        share = 1.0 if level_of(run, cut.device) in ("rack", "host") else dimmer.fast_trigger
    threshold_w = round(share * limit_w)
    return {
        # A curtailment is steered as a limit whose trigger falls just under the ordered line.
        "limit_w": threshold_w if cut.cause is Cause.CURTAILMENT else limit_w,
        "threshold_w": threshold_w,
        "target_w": round(dimmer.target_share * limit_w),
    }


def _confirmation(run: Run, job: str, cut: CapChange, stretch: Stretch) -> Facts:
    seen = confirmation(run, job, cut.tick)
    if not seen or run.origin is Origin.REPLAYED:
        status = _why_unconfirmed(run, cut, stretch) if cut.job == job else "unidentified"
        return {"status": status, "time": None, "after_s": None, "applied_w": None}
    return {
        "status": "late" if seen["tick"] - cut.tick > lag_s(run) else "confirmed",
        "time": format_time(seen["tick"]),
        "after_s": seen["tick"] - cut.tick,
        "applied_w": seen["applied_w"],
    }


def _why_unconfirmed(run: Run, cut: CapChange, stretch: Stretch) -> str:
    if run.origin is Origin.REPLAYED:
        return "open_loop"
    if cut.device is None:
        return "already_applied"
    if lowest_applied_w(run, cut.job, range(cut.tick, stretch.stop)) is None:
        return "not_reported"
    due = cut.tick + lag_s(run)
    raises = [each.tick for each in stretch.changes if each.tick > cut.tick and not is_cut(each)]
    if min(raises, default=stretch.stop) <= due:
        return "eased" if raises or stretch.released else "run_ended"
    return "never"
