"""The tables that go with an explanation, as plain text."""

from collections.abc import Iterator
from typing import NamedTuple

from wattkeep.model.units import format_seconds, format_watts
from wattkeep_sinks.explanation.stretches import Facts
from wattkeep_sinks.explanation.wording import clock, priority

_ROWS_SHOWN = 20
_LOST = "modelled GPU-h lost"


class Listing(NamedTuple):
    title: str
    columns: tuple[str, ...]
    rows: list[tuple[str, ...]]
    left_out: int


def jobs_listing(answer: Facts) -> Listing:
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
            ", ".join(job["slowed_by"]).replace("_", " "),
        )
        for job in jobs[:_ROWS_SHOWN]
    ]
    capped = sum(job["capped_s"] > 0 for job in jobs)
    title = f"Jobs of {answer['title']}, most affected first: {capped} of {len(jobs)} capped"
    return Listing(title, columns, rows, len(jobs) - len(rows))


def job_listings(answer: Facts) -> Iterator[Listing]:
    """For the answer of `explain_job`."""
    if answer["cap"] and len(answer["cap"]["jobs_under_device"]) > 1:
        yield _neighbours(answer)
    if answer["stretches"]:
        yield _stretches(answer)


def _neighbours(answer: Facts) -> Listing:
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
    return Listing(title, columns, rows, len(jobs) - len(rows))


def _stretches(answer: Facts) -> Listing:
    stretches, at = answer["stretches"], answer["at"]
    deepest = sorted(stretches, key=lambda each: each["min_cap_w"])[:_ROWS_SHOWN]
    rows: list[tuple[str, ...]] = [
        (
            clock(each["start"], at),
            clock(each["end"], at) if each["end"] else "the end",
            _watts(each["min_cap_w"]),
            f"{each['device'] or 'hosts'}: {each['cause']}",
            _lost(each),
        )
        for each in sorted(deepest, key=lambda each: each["start"])
    ]
    columns = ("from", "to", "lowest cap", "for", _LOST)
    return Listing(
        f"Capped stretches of {answer['job']}", columns, rows, len(stretches) - len(rows)
    )


def _watts(power_w: float | None) -> str:
    return "-" if power_w is None else format_watts(power_w)


def _lost(facts: Facts) -> str:
    lost = facts["modelled_gpu_hours_lost"]
    return "unknown" if lost is None else f"{lost:,.2f}"
