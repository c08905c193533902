"""What else the record says of a moment: the hosts' own reports, missing data and alerts."""

import math
from collections.abc import Sequence
from operator import itemgetter

from wattkeep.model.messages.frames import Throttle
from wattkeep.model.topology.site import SITE
from wattkeep.model.units import format_time
from wattkeep.store.queries.alerts import open_alerts
from wattkeep.store.queries.jobs import JobRow, rollup_at, rollups
from wattkeep.store.queries.power import coverage_at
from wattkeep.store.reading import Run
from wattkeep_sinks.views.explain.stretches import Facts, Stretch

# Hosts round limits, and a rollup's means are single precision.
_SAME_LIMIT = 0.99


def host_report(run: Run, job: str, tick: int, stretches: Sequence[Stretch]) -> Facts | None:
    """The job's rollup around a tick, if it has one."""
    if (row := rollup_at(run, job, tick)) is None:
        return None
    caps_w = _recent_caps_w(row, stretches, lag_s(run))
    return {
        "start": format_time(row["tick"]),
        "span_s": row["span_s"],
        "draw_w": row["draw_w"],
        "applied_w": row["applied_w"],
        "slowed_by": _slowed_by(row, caps_w),
        "above_cap": _SAME_LIMIT * (row["applied_w"] or 0) > max(caps_w),
    }


def first_slowed_otherwise(run: Run, job: str) -> int | None:
    """For a job that was never capped: the first rollup in which something else slowed it."""
    rows = rollups(run, job)
    return next((row["tick"] for row in rows if _slowed_by(row, [row["cap_w"] or math.inf])), None)


def first_throttled(run: Run, job: str) -> dict[str, str]:
    """When each of the hardware's own brakes first showed, to the rollup."""
    first: dict[str, str] = {}
    for row in rollups(run, job):
        for name in throttles(row["throttle"]):
            first.setdefault(name, format_time(row["tick"]))
    return first


def throttles(flags: int) -> list[str]:
    named = {"thermal": Throttle.THERMAL, "power_brake": Throttle.BRAKE}
    return [name for name, flag in named.items() if flags & flag]


def missing_data(run: Run, tick: int) -> Facts:
    rows = coverage_at(run, tick)
    silent = [row["device"] for row in rows if not row["coverage"]]
    return {
        "undecided": not rows,
        "whole_site": not rows or SITE in silent,
        "domains": [name for name in silent if name != SITE],
    }


def alerts_on(run: Run, device: str | None, tick: int) -> list[Facts]:
    """Alerts that bear on a cap: its device's, and a freeze, which keeps every cap from rising."""
    return [
        {"rule": rule, **{key: alert[key] for key in ("subject", "severity", "summary")}}
        for alert in sorted(open_alerts(run, tick), key=itemgetter("start", "rule"))
        if (rule := alert["rule"]) == "frozen"
        or (alert["subject"] == device and rule not in ("capping", "oscillation"))
    ]


def lag_s(run: Run) -> float:
    """The longest that a cap should take to show in hosts' reports."""
    settings = run.settings
    return settings.lease.actuation_s + settings.sensors.stale_s


def _recent_caps_w(row: JobRow, stretches: Sequence[Stretch], lag_s: float) -> list[float]:
    """Hosts trail a moving cap, so any of these may be the one that they rightly hold."""
    start, stop = row["tick"] - math.ceil(lag_s), row["tick"] + row["span_s"]
    caps_w = [row["cap_w"]]
    for stretch in stretches:
        if stretch.start < stop and stretch.stop > start:
            before = stretch.until(start)
            recent = [*before[-1:], *stretch.until(stop - 1)[len(before) :]]
            caps_w += [change.cap_w for change in recent]
            if not before or (stretch.released and stretch.stop < stop):
                caps_w.append(stretch.changes[0].max_cap_w)
    return [math.inf if cap_w is None else cap_w for cap_w in caps_w]


def _slowed_by(row: JobRow, caps_w: Sequence[float]) -> list[str]:
    lower = row["applied_w"] is not None and row["applied_w"] < _SAME_LIMIT * min(caps_w) < math.inf
    return throttles(row["throttle"]) + ["lower_limit"] * lower
