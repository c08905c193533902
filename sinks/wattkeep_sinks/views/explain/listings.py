"""The tables that go with an explanation, as plain text."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from wattkeep.model.units import format_seconds, format_watts
from wattkeep_sinks.views.explain.stretches import Facts
from wattkeep_sinks.views.explain.wording import clock, floor_reason, priority
from wattkeep_sinks.views.report.job_totals import brief_cells

_ROWS_SHOWN = 20
_LOST = "modelled GPU-h lost"


class TextTable(NamedTuple):
    title: str
    columns: tuple[str, ...]
    rows: list[tuple[str, ...]]
    left_out: int


def run_listings(answer: Facts) -> Iterator[TextTable]:
    """For the answer of `list_jobs`."""
    yield jobs_listing(answer)
    if totals := [job["totals"] for job in answer["jobs"] if job["totals"]]:
        totals.sort(key=lambda job: (not job["interruptions"], -(job["energy_kwh"] or 0)))
        rows: list[tuple[str, ...]] = [
            (job["job"], *brief_cells(job)) for job in totals[:_ROWS_SHOWN]
        ]
        columns = ("job", "GPU energy", "interruptions", "effective time")
        yield TextTable("Over the whole run", columns, rows, len(totals) - len(rows))


def jobs_listing(answer: Facts) -> TextTable:
    """For the answer of `list_jobs`."""
    at, jobs = answer["at"], answer["jobs"]
    then = (f"cap at {at[11:19]}",) if at else ()
    columns = ("job", "GPUs", *then, "capped for", "lowest", _LOST, "also")
    rows = [
        (
            job["job"],
            f"{job['gpus']:,}",
            *((_watts(job["cap_w"]),) if at else ()),
            format_seconds(job["capped_s"]) if job["capped_s"] else "never",
            _watts(job["min_cap_w"]),
            _lost(job),
            _also(job),
        )
        for job in jobs[:_ROWS_SHOWN]
    ]
    capped = sum(job["capped_s"] > 0 for job in jobs)
    title = f"Jobs of {answer['title']}, most affected first: {capped} of {len(jobs)} capped"
    return TextTable(title, columns, rows, len(jobs) - len(rows))


def job_listings(answer: Facts) -> Iterator[TextTable]:
    """For the answer of `explain_job`."""
    if answer["cap"] and len(answer["cap"]["jobs_under_device"]) > 1:
        yield _neighbours(answer)
    if answer["stretches"]:
        yield _stretches(answer)
    if answer["floors"]:
        yield _floors(answer)


def _neighbours(answer: Facts) -> TextTable:
    cut, jobs = answer["cap"]["cut"], answer["cap"]["jobs_under_device"]
    rows: list[tuple[str, ...]] = [
        (
            job["job"],
            priority(job),
            f"{job['gpus']:,.0f}",
            _watts(job["cap_w"]),
            _watts(job["floor_w"]),
        )
        for i, job in enumerate(jobs)
        if i < _ROWS_SHOWN or job["job"] == answer["job"]
    ]
    title = f"Under {cut['device']} at {clock(cut['time'], answer['at'])}"
    columns = ("job", "priority", "GPUs there", "cap it needed", "floor")
    return TextTable(title, columns, rows, len(jobs) - len(rows))


def _stretches(answer: Facts) -> TextTable:
    stretches, at = answer["stretches"], answer["at"]
    deepest = sorted(stretches, key=lambda each: each["min_cap_w"])[:_ROWS_SHOWN]
    rows: list[tuple[str, ...]] = [
        (
            clock(each["start"], at),
            clock(each["end"], at) if each["end"] else "the end",
            _watts(each["min_cap_w"]),
            f"{_asker(each)}: {each['cause']}",
            _lost(each),
        )
        for each in sorted(deepest, key=lambda each: each["start"])
    ]
    columns = ("from", "to", "lowest cap", "for", _LOST)
    return TextTable(
        f"Capped stretches of {answer['job']}", columns, rows, len(stretches) - len(rows)
    )


def _floors(answer: Facts) -> TextTable:
    """A floor that moves in many steps for one cause takes one row."""
    beside = answer["at"] or answer["first_seen"]
    rows: list[tuple[str, ...]] = []
    for _, group in groupby(answer["floors"], itemgetter("cause")):
        steps = list(group)
        ends = [steps[0], *steps[1:][-1:]]
        when = " to ".join(clock(each["time"], beside) for each in ends)
        floor = " to ".join(
            format_watts(each["floor_w"]) if each["floor_w"] else "none" for each in ends
        )
        rows.append((when, floor, floor_reason(steps[0])))
    shown = rows[:_ROWS_SHOWN]
    title = f"Floors of {answer['job']}"
    return TextTable(title, ("set at", "floor", "why"), shown, len(rows) - len(shown))


def _asker(stretch: Facts) -> str:
    return stretch["device"] or ("grid" if stretch["cause"] == "ramp" else "hosts")


def _also(job: Facts) -> str:
    floor = [f"floor up to {format_watts(job['max_floor_w'])}"] if job["max_floor_w"] else []
    return ", ".join([*job["slowed_by"], *floor]).replace("_", " ")


def _watts(power_w: float | None) -> str:
    return "-" if power_w is None else format_watts(power_w)


def _lost(facts: Facts) -> str:
    lost = facts["modelled_gpu_hours_lost"]
    return "unknown" if lost is None else f"{lost:,.2f}"
