"""The jobs that are running, and one job with its explanation."""

from collections.abc import Mapping
from typing import Any

from wattkeep.model.errors import InputError, unknown
from wattkeep.model.units import format_seconds, format_time, format_watts
from wattkeep.store.queries.jobs import (
    CapRow,
    JobRow,
    cap_span,
    is_a_job,
    latest_rollups,
    rollup_span,
)
from wattkeep_sinks.summary.job_totals import read_job_figures
from wattkeep_sinks.views.dashboard.moment import Moment, gpus_lost
from wattkeep_sinks.views.explain import wording
from wattkeep_sinks.views.explain.answers import explain_job
from wattkeep_sinks.views.explain.listings import job_listings
from wattkeep_sinks.views.explain.stretches import Facts
from wattkeep_sinks.views.listings import Cell, Hyperlink, Listing
from wattkeep_sinks.views.report.job_totals import job_totals_listing
from wattkeep_sinks.views.report.timeline import job_timeline

CAPPED_LISTED = 6
JOBS_LISTED = 200
_NONE = "–"


def jobs_view(moment: Moment, _name: str) -> dict[str, Any]:
    gpus = {job: row["gpus"] for job, row in _running(moment).items()}
    gpus |= {job: cap["gpus"] for job, cap in moment.caps.items()}
    listings = [job_listing(moment, "Jobs", gpus, JOBS_LISTED)]
    if totals := read_job_figures(moment.run, moment.tick):
        listings.append(job_totals_listing(totals, moment.settings.jobs, linked=True))
    return {"listings": listings}


def job_view(moment: Moment, name: str) -> dict[str, Any]:
    """Raises InputError for an unknown job."""
    tick, rolled_up = moment.tick, rollup_span(moment.run, name)
    is_known = bool(rolled_up or cap_span(moment.run, name))
    if moment.ongoing and name not in moment.caps:
        if not is_known:
            return {
                "name": name,
                "headline": f"No job named {name} is on record, by its caps or its rollups.",
            }
        # Only a rollup shows that an uncapped job was running.
        tick = min(tick, rolled_up["stop"] - 1) if rolled_up else tick
    elif not is_known:
        raise InputError(unknown("job", name, _running(moment)))
    answer = explain_job(moment.run, name, tick)
    notes = list(wording.notes(answer))
    if moment.ongoing:
        notes.append(f"The record begins at {format_time(moment.ticks.start)}.")
        _allow_for_reports_to_come(answer)
    return {
        "name": name,
        "unit": moment.unit,
        "headline": wording.headline(answer),
        "lines": wording.sentences(answer),
        "notes": notes,
        "held_by": _holder(moment, answer["cap"]["cut"]["device"]) if answer["cap"] else None,
        "caps": job_timeline(moment.run, name, answer["gpus"], *moment.charted),
        "listings": [
            Listing(
                each.title,
                f"And {each.left_out:,} more." if each.left_out else "",
                each.columns,
                [*each.rows],
                tuple(range(1, len(each.columns))) if "why" not in each.columns else (),
            )
            for each in job_listings(answer)
        ],
    }


def capped_listing(moment: Moment) -> Listing:
    rows: list[tuple[Cell, ...]] = [
        (
            Hyperlink(job, "job", job),
            f"{cap['gpus']:,}",
            *_cap_cells(cap),
            _holder(moment, cap["device"]),
        )
        for job, cap in list(moment.caps.items())[:CAPPED_LISTED]
    ]
    caption = _first_of(len(rows), len(moment.caps)) if rows else "None."
    return Listing(
        "Capped jobs",
        caption,
        ("Job", _units(moment), "Cap", "Slower", "Held by"),
        rows,
        (1, 2, 3, 4),
    )


def job_listing(moment: Moment, title: str, gpus: Mapping[str, int], most: int) -> Listing:
    """The jobs that lose most come first, and then the largest."""
    caps, running = moment.caps, _running(moment)
    order = sorted(
        (job for job in gpus if is_a_job(moment.run, job)),
        key=lambda j: (-(gpus_lost(caps[j]) or 1 if j in caps else 0), -gpus[j], j),
    )
    rows: list[tuple[Cell, ...]] = []
    for job in order[:most]:
        cap, draw_w = caps.get(job), running[job]["draw_w"] if job in running else None
        capped: tuple[Cell, ...] = ("none", _NONE, _NONE, _NONE)
        if cap:
            since = format_seconds(moment.tick + 1 - cap["tick"])
            capped = (*_cap_cells(cap), since, _holder(moment, cap["device"]))
        draw = _NONE if draw_w is None else format_watts(draw_w)
        rows.append((Hyperlink(job, "job", job), f"{gpus[job]:,}", draw, *capped))
    columns = ("Job", _units(moment), "Draw", "Cap", "Slower", "Unchanged for", "Held by")
    caption = (
        f"Watts are for one {moment.unit}; the draw is the mean of its last rollup, and speed is "
        "modelled. "
    )
    caption = caption + _first_of(len(rows), len(order)) if rows else "None is on record."
    return Listing(title, caption, columns, rows, (1, 2, 3, 4, 5, 6))


def _units(moment: Moment) -> str:
    return "Devices" if moment.tree.is_bare else "GPUs"


def _running(moment: Moment) -> dict[str, JobRow]:
    rows = latest_rollups(moment.run, moment.tick)
    newest = max((row["tick"] for row in rows), default=0)
    return {
        row["job"]: row
        for row in rows
        if row["tick"] >= newest - moment.ongoing * row["span_s"]
        and moment.tick < row["tick"] + (1 + moment.ongoing) * row["span_s"] + moment.ongoing
    }


def _cap_cells(cap: CapRow) -> tuple[str, str]:
    return format_watts(cap["cap_w"]), _NONE if cap["speed"] is None else f"{1 - cap['speed']:.1%}"


def _holder(moment: Moment, device: str | None) -> Cell:
    if device is None:
        return _NONE
    return Hyperlink(device, "tree", device) if device in moment.tree.nodes else device


def _first_of(listed: int, total: int) -> str:
    return f"The first {listed} of {total:,}." if total > listed else ""


def _allow_for_reports_to_come(answer: Facts) -> None:
    confirmation = answer["cap"]["cut"]["confirmation"] if answer["cap"] else {}
    if confirmation.get("status") in ("not_reported", "run_ended"):
        confirmation["status"] = "pending"
