"""What the timeline shows, as plain data of bounded size. Times are Unix seconds."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from wattkeep.model.messages.reports import Cause
from wattkeep.model.topology.site import SITE
from wattkeep.model.units import format_watts
from wattkeep.store.queries.fabric import fault_ticks
from wattkeep.store.queries.jobs import highest_floors_w, is_a_job, jobs_by_size
from wattkeep.store.queries.power import (
    heads,
    power_series,
    power_ticks,
    sample_ranges,
    share_series,
)
from wattkeep.store.reading import Run
from wattkeep_sinks.summary.tallies import FULL_COVERAGE
from wattkeep_sinks.views.findings import SEVERITY_RANK, Summary, culprit, fault_words
from wattkeep_sinks.views.lines import BUCKETS, Line, gaps, line
from wattkeep_sinks.views.link_effects import LinkEffects
from wattkeep_sinks.views.report.capacity import job_capacity, plane_capacity
from wattkeep_sinks.views.report.devices import TightDevice
from wattkeep_sinks.views.report.spectrogram import spectrogram_view

DEVICES_DRAWN = 5
JOBS_DRAWN = 6
EVENTS_DRAWN = 150
"""In each lane."""
GAPS_SHADED = 50
TRIPS_MARKED = 4

_Words = Callable[[Any], dict[str, str]]


def timeline_view(run: Run, tightest: Sequence[TightDevice]) -> dict[str, Any] | None:
    """None for a run with no ticks, or with neither power nor a link fault."""
    if not run.has_power:
        return _links_timeline(run)
    if not (ticks := power_ticks(run)):
        return None
    start, end, total = ticks.start, ticks.stop, power_series(run, SITE, ticks)
    limited = [each for each in tightest if each.share is not None][:DEVICES_DRAWN]
    if len(ratings_w := list(heads(run).values())) == 1:
        # A lone switchboard is the whole site: its rating goes in the site's panel.
        total["limit_w"] = np.fmin(total["limit_w"], ratings_w[0] or math.nan)
        if [each.device for each in limited] == list(heads(run)):
            limited = []
    return {
        "start": start,
        "end": end,
        "gaps": gaps(total["tick"], total["span_s"], range(start, end), GAPS_SHADED),
        "trigger": run.settings.dimmer.trigger_share,
        # The envelope shows the swing that the mean of a second hides.
        "site": _site(total) | {"envelope": sample_ranges(run, math.ceil(len(ticks) / BUCKETS))},
        "marks": _marks(run.summary),
        "spectrogram": spectrogram_view(run, start, end, total),
        "devices": [_share_of_limit(run, each.device) for each in limited],
        "caps": _caps(run, start, end),
        **_fabric_and_events(run, end),
    }


def power_timeline(run: Run, device: str, start: int, end: int) -> dict[str, Any]:
    """The site's panel alone, for any device and any stretch."""
    rows = power_series(run, device, range(start, end))
    episodes = run.table("dimmer", device=None if device == SITE else device, start=start, end=end)
    return {
        "start": start,
        "end": end,
        "gaps": gaps(rows["tick"], rows["span_s"], range(start, end), GAPS_SHADED),
        "trigger": run.settings.dimmer.trigger_share,
        "site": _site(rows) | {"envelope": []},
        "lanes": [_lane("Dimmer", episodes, _dimmer_words, end)],
    }


def job_timeline(run: Run, job: str, gpus: int, start: int, end: int) -> dict[str, Any]:
    """The panel of caps alone, for one job."""
    floor = _floor(run, job, end) if job in highest_floors_w(run) else line([], [], [])
    drawn = _job(run, job, gpus, start, end) | {"floor": floor}
    return {"start": start, "end": end, "gaps": [], "caps": {"total": 1, "jobs": [drawn]}}


def _links_timeline(run: Run) -> dict[str, Any] | None:
    if not (ticks := fault_ticks(run)):
        return None
    start, end = ticks.start, ticks.stop
    if (given := run.summary.get("input") or {}).get("start"):
        began = math.floor(datetime.fromisoformat(given["start"]).timestamp())
        start, end = min(start, began), max(end, began + math.ceil(given["duration_s"]))
    no_power: dict[str, Any] = {
        "gaps": [],
        "site": None,
        "spectrogram": None,
        "devices": [],
        "caps": None,
    }
    return {"start": start, "end": end, **no_power, **_fabric_and_events(run, end)}


def _fabric_and_events(run: Run, end: int) -> dict[str, Any]:
    return {
        "plane_capacity": plane_capacity(run, end),
        "job_capacity": job_capacity(run, end),
        "lanes": [lane for lane in _lanes(run, end) if lane["events"]],
    }


def _marks(summary: Summary) -> list[dict[str, Any]]:
    """The peak, and the first breakers that tripped."""
    found = [
        (each["time"], f"{each['device']} tripped", "critical")
        for each in (summary.get("tripped") or [])[:TRIPS_MARKED]
    ]
    if at := (summary.get("power") or {}).get("peak_7s_at"):
        found.append((at, f"peak, {format_watts(summary['power']['peak_7s_w'])}", "ink"))
    return [
        {"at": datetime.fromisoformat(time).timestamp(), "text": text, "colour": colour}
        for time, text, colour in found
    ]


def _site(total: pd.DataFrame) -> dict[str, Any]:
    def over_time(values: "pd.Series[float]") -> Line:
        return line(total["tick"], values, total["span_s"])

    whole = total["coverage"] >= FULL_COVERAGE
    return {
        "power": over_time(total["power_w"].where(whole)),
        "partial": over_time(total["power_w"].where(~whole)),
        "mean_7s": over_time(total["peak_7s_w"]),
        "limit": over_time(total["limit_w"]),
    }


def _share_of_limit(run: Run, device: str) -> dict[str, Any]:
    rows = share_series(run, device)
    return {"name": device, "share": line(rows["tick"], rows["share"], rows["span_s"])}


def _caps(run: Run, start: int, end: int) -> dict[str, Any] | None:
    """The largest jobs with a cap or a floor, and then the largest that were spared."""
    floored = highest_floors_w(run)
    jobs = [each for each in jobs_by_size(run, list(floored)) if is_a_job(run, each["job"])]
    if not floored and all(each["lowest_w"] is None for each in jobs):
        return None
    drawn = [
        _job(run, each["job"], each["gpus"], start, end)
        | {"floor": _floor(run, each["job"], end) if each["job"] in floored else line([], [], [])}
        for each in jobs[:JOBS_DRAWN]
    ]
    return {"total": len(jobs), "jobs": drawn}


def _floor(run: Run, job: str, end: int) -> Line:
    """It may outlast the job, whose stop it slows."""
    changes = run.table("floor", job=job)
    ticks, floors_w = changes["tick"], changes["floor_w"]
    spans_s = np.diff(ticks, append=max(end, ticks.iloc[-1] + 1))
    floor = line(ticks, floors_w.where(floors_w > 0), spans_s)
    floor["steps"] = True
    return floor


def _job(run: Run, job: str, gpus: int, start: int, end: int) -> dict[str, Any]:
    power, changes = run.table("job", job=job), run.table("cap", job=job)
    if changes.empty:
        cap = line(power["tick"], power["cap_w"].where(power["cap_w"] > 0), power["span_s"])
    else:
        if not power.empty:
            start = max(start, power["tick"].iloc[0])
            end = min(end, power["tick"].iloc[-1] + power["span_s"].iloc[-1])
        # An uncapped job runs at its highest limit, which a bare trace does not tell.
        caps_w = [changes["max_cap_w"].iloc[0], *changes["cap_w"].fillna(changes["max_cap_w"])]
        if changes["cause"].iloc[0] in (Cause.RAMP, Cause.START):
            caps_w[0] = math.nan  # A staged job has never run at it.
        ticks = np.array([min(start, changes["tick"].iloc[0]), *changes["tick"]])
        cap = line(ticks, caps_w, np.diff(ticks, append=max(end, ticks[-1] + 1)))
    cap["steps"] = True
    draw = line(power["tick"], power["draw_w"], power["span_s"])
    return {"name": job, "gpus": gpus, "cap": cap, "draw": draw}


def _lane(name: str, rows: pd.DataFrame, words: _Words, end: int) -> dict[str, Any]:
    rows = rows.assign(open=rows["end"].isna(), end=rows["end"].fillna(end))
    rank = rows["severity"].map(SEVERITY_RANK) if "severity" in rows else rows.get("links", 0)
    ranked = rows.assign(rank=rank, length_s=rows["end"] - rows["start"])
    chosen = ranked.sort_values(["rank", "length_s"], ascending=False).head(EVENTS_DRAWN)
    events = [
        {"start": row["start"], "end": row["end"], "open": row["open"]} | words(row)
        for row in chosen.sort_values("start").to_dict("records")
    ]
    return {"name": name, "total": len(rows), "events": events}


def _lanes(run: Run, end: int) -> list[dict[str, Any]]:
    return [
        _lane("Dimmer", run.table("dimmer"), _dimmer_words, end),
        _lane("Swings", run.table("oscillation", device=SITE), _oscillation_words, end),
        _lane("Links", run.table("link_fault"), partial(_link_words, LinkEffects(run)), end),
        _lane("Alerts", run.table("alert"), _alert_words, end),
    ]


def _dimmer_words(row: dict[str, Any]) -> dict[str, str]:
    peak, limit = format_watts(row["peak_7s_w"]), format_watts(row["limit_w"])
    detail = f"{row['cause']}: peak {peak} against {limit}"
    return {"label": row["device"], "detail": detail, "colour": "dimmer"}


def _oscillation_words(row: dict[str, Any]) -> dict[str, str]:
    label = f"{row['frequency_hz']:.3g} Hz, ±{format_watts(row['amplitude_w'])}"
    detail = ", ".join(filter(None, ("oscillation of the total", culprit(row))))
    return {"label": label, "detail": detail, "colour": "swing"}


def _link_words(effects: LinkEffects, row: dict[str, Any]) -> dict[str, str]:
    if stall := effects.stall(row["network"], row["link"], int(row["start"])):
        label, detail = f"{row['link']} stalled {stall.job}", f"{fault_words(row)}; {stall.words}"
        return {"label": label, "detail": detail, "colour": "critical"}
    return {"label": row["link"], "detail": fault_words(row), "colour": "link"}


def _alert_words(row: dict[str, Any]) -> dict[str, str]:
    label = f"{row['rule']}: {row['subject']}"
    return {"label": label, "detail": row["summary"], "colour": row["severity"]}
