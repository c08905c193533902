"""What the site drew in a curtailment, against its target and its baseline.

A second that was not wholly measured proves nothing: it is not held, and sheds no energy.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from wattkeep.core.power.orders import LEAD_S
from wattkeep.model.arrays import F64
from wattkeep.model.errors import InputError
from wattkeep.model.topology.site import SITE
from wattkeep.model.units import format_seconds, format_time
from wattkeep.store.queries import jobs
from wattkeep.store.queries.power import power_series
from wattkeep.store.reading import Run
from wattkeep_sinks.summary.tallies import FULL_COVERAGE
from wattkeep_sinks.views.curtailment.events import Event

Figures = dict[str, Any]
BASELINE_S, BASELINE_GAP_S = 3600, 1800
LONGEST_S = 31 * 86400
_J_PER_KWH = 3.6e6


def curtailment_figures(
    run: Run, event: Event, baseline_w: float | None, least_held: float, interval_s: int
) -> Figures:
    """`baseline_w` is one that was agreed, if any. Raises InputError."""
    ticks = event.ticks
    if len(ticks) > LONGEST_S:
        raise InputError(f"--until: a report covers at most {format_seconds(LONGEST_S)}")
    power_w, mean_7s_w = _seconds(run, ticks)
    if np.isnan(power_w).all():
        raise InputError(f"{run.path}: no second of that time has a reading of the whole site")
    baseline = _baseline(run, event) if baseline_w is None else _given(baseline_w)
    is_held = mean_7s_w <= event.target_w

    def stretch(first: int, length_s: int) -> Figures:
        own = slice(first, first + length_s)
        seen_w, base_w = power_w[own][~np.isnan(power_w[own])], baseline["baseline_w"]
        return {
            "start": format_time(ticks[own].start),
            "end": format_time(ticks[own].stop),
            "target_w": event.target_w,
            "baseline_w": base_w,
            "mean_w": _mean(power_w[own]),
            "peak_7s_w": float(np.fmax.reduce(mean_7s_w[own])) if len(seen_w) else None,
            "shed_kwh": None if base_w is None else float((base_w - seen_w).sum()) / _J_PER_KWH,
            "held_share": float(is_held[own].mean()),
            "measured_share": len(seen_w) / len(ticks[own]),
        }

    whole = stretch(0, len(ticks))
    head = {"run": str(run.path), "title": run.title, "origin": run.origin.value}
    return {
        **head,
        "id": event.order and (event.order.id or None),
        "by": event.order and (event.order.by or None),
        "ok": whole["held_share"] >= least_held,
        **whole,
        **baseline,
        "min_held": least_held,
        "interval_s": interval_s,
        "reached_after_s": int(is_held.argmax()) if is_held.any() else None,
        "jobs": _job_costs(run, ticks),
        "intervals": [stretch(first, interval_s) for first in range(0, len(ticks), interval_s)],
    }


def _seconds(run: Run, ticks: range) -> tuple[F64, F64]:
    """The total and its 7 s mean. NaN where it was not wholly measured."""
    power_w, mean_7s_w = np.full((2, len(ticks)), np.nan)
    rows = power_series(run, SITE, ticks)
    whole = rows.loc[rows["coverage"] >= FULL_COVERAGE, ["tick", "span_s", "power_w", "peak_7s_w"]]
    for tick, span_s, own_w, peak_w in whole.to_numpy().tolist():
        own = slice(max(int(tick) - ticks.start, 0), int(tick + span_s) - ticks.start)
        power_w[own], mean_7s_w[own] = own_w, own_w if math.isnan(peak_w) else peak_w
    return power_w, mean_7s_w


def _mean(power_w: F64) -> float | None:
    return None if np.isnan(power_w).all() else float(np.nanmean(power_w))


def _given(baseline_w: float | None, method: str = "given") -> Figures:
    return {"baseline_w": baseline_w, "baseline": {"method": method, "measured_s": 0}}


def _baseline(run: Run, event: Event) -> Figures:
    """The usual hour. A run that has none of it gives what it has from before the ramp."""
    for method, end in _baseline_ends(run, event):
        power_w, _ = _seconds(run, range(end - BASELINE_S, end))
        if len(seen := np.flatnonzero(~np.isnan(power_w))):
            first, last = (format_time(end - BASELINE_S + x) for x in (seen[0], seen[-1] + 1))
            about = {"method": method, "measured_s": len(seen), "start": first, "end": last}
            return {"baseline_w": _mean(power_w), "baseline": about}
    return _given(None, "none")


def _baseline_ends(run: Run, event: Event) -> Iterator[tuple[str, int]]:
    start = event.ticks.start
    yield "hour", start - BASELINE_GAP_S
    if event.order:
        before_w, _ = _seconds(run, range(start - BASELINE_GAP_S, start))
        fall_w = np.fmax.reduce(before_w, initial=event.target_w) - event.target_w
        start -= LEAD_S + math.ceil(fall_w / event.order.ramp_w_per_s)
    yield "before", start


def _job_costs(run: Run, ticks: range) -> list[Figures]:
    """Modelled from each cap's speed, whichever device asked for it. The dearest first."""
    costs: dict[str, Figures] = defaultdict(lambda: {"capped_s": 0, "stopped_s": 0, "lost": 0.0})

    def within(start: int, end: int | None) -> int:
        return len(range(max(start, ticks.start), min(end or ticks.stop, ticks.stop)))

    for job, own in groupby(jobs.cap_changes(run, None), key=lambda each: each.job):
        changes = [*own]
        ends = [*(later.tick for _, later in pairwise(changes)), None]
        for cap, end in zip(changes, ends, strict=True):
            if cap.cap_w is not None and (span_s := within(cap.tick, end)):
                costs[job]["capped_s"] += span_s
                costs[job]["lost"] += (
                    cap.gpus * span_s * (math.nan if cap.speed is None else 1 - cap.speed)
                )
    for shed in jobs.sheds(run):
        if shed.stopped is not None and (span_s := within(shed.stopped, shed.end)):
            costs[shed.job]["stopped_s"] += span_s
            costs[shed.job]["lost"] += shed.gpus * span_s
    found = []
    for job, cost in costs.items():
        lost_h = cost.pop("lost") / 3600
        found.append({"job": job, **cost, "gpu_hours_lost": None if math.isnan(lost_h) else lost_h})
    return sorted(found, key=lambda each: (-(each["gpu_hours_lost"] or 0), each["job"]))
