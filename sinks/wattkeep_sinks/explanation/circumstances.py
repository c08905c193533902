"""What else the record says of a moment: the hosts' own reports, missing data and alerts."""

from collections.abc import Sequence

from wattkeep.model.frames import Throttle
from wattkeep.model.site import SITE
from wattkeep.model.units import format_time
from wattkeep.store.reading import Run
from wattkeep_sinks.explanation.stretches import Facts, Stretch

# Hosts round limits, and a rollup's means are single precision.
_SAME_LIMIT = 0.99


def host_report(run: Run, job: str, tick: int, stretches: Sequence[Stretch]) -> Facts | None:
    """The job's rollup around a tick, if it has one."""
    sql = "SELECT * FROM job WHERE job = ? AND tick <= ? ORDER BY tick DESC LIMIT 1"
    for row in run.rows(sql, job, tick):
        if tick < row["tick"] + row["span_s"]:
            return {
                "start": format_time(row["tick"]),
                "span_s": row["span_s"],
                "draw_w": row["draw_w"],
                "applied_w": row["applied_w"],
                "slowed_by": _slowed_by(row, stretches, _lag_s(run)),
            }
    return None


def first_slowed_otherwise(run: Run, job: str) -> int | None:
    """For a job that was never capped: the first rollup in which something else slowed it."""
    rows = run.rows("SELECT * FROM job WHERE job = ? ORDER BY tick", job)
    return next((row["tick"] for row in rows if _slowed_by(row, (), 0)), None)


def throttles(flags: int) -> list[str]:
    named = {"thermal": Throttle.THERMAL, "power_brake": Throttle.BRAKE}
    return [name for name, flag in named.items() if flags & flag]


def missing_data(run: Run, tick: int) -> Facts:
    rows = run.rows(
        "SELECT device, coverage FROM power WHERE tick = ? AND device IN "
        "(SELECT device FROM device WHERE level = 'msb' OR device = ?) ORDER BY device",
        *(tick, SITE),
    )
    silent = [row["device"] for row in rows if not row["coverage"]]
    return {
        "undecided": not rows,
        "whole_site": not rows or SITE in silent,
        "domains": [name for name in silent if name != SITE],
    }


def alerts_on(run: Run, device: str | None, tick: int) -> list[Facts]:
    """Alerts that bear on a cap: its device's, and a freeze, which keeps every cap from rising."""
    return run.rows(
        "SELECT rule, subject, severity, summary FROM alert "
        'WHERE start <= ? AND ("end" IS NULL OR "end" > ?) '
        "AND (rule = 'frozen' OR subject = ? AND rule NOT IN ('capping', 'oscillation')) "
        "ORDER BY start, rule",
        *(tick, tick, device),
    )


def _lag_s(run: Run) -> float:
    settings = run.settings
    return settings.lease.actuation_s + settings.sensors.stale_s


def _slowed_by(row: Facts, stretches: Sequence[Stretch], lag_s: float) -> list[str]:
    # Hosts trail a rising cap, so a limit is another's only if it is under all our recent caps.
    start, stop = row["tick"] - lag_s, row["tick"] + row["span_s"]
    ours_w = [row["cap_w"]]
    for stretch in stretches:
        if stretch.start < stop and stretch.stop > start:
            before = stretch.until(int(start))
            recent = [*before[-1:], *stretch.until(stop - 1)[len(before) :]]
            ours_w += [change.cap_w for change in recent]
    lower = None not in (row["applied_w"], *ours_w) and row["applied_w"] < _SAME_LIMIT * min(ours_w)
    return throttles(row["throttle"]) + ["lower_limit"] * lower
