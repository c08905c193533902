"""What each job got for its power, as a table and as sentences."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from wattkeep.model.names import counted
from wattkeep.model.units import format_seconds
from wattkeep.schema.settings.jobs import JobSettings
from wattkeep_sinks.views.listings import ROWS_LISTED, Cell, Hyperlink, Listing

_UNKNOWN = "unknown"


def job_totals_listing(
    jobs: Sequence[Mapping[str, Any]], settings: JobSettings, linked: bool = False
) -> Listing:
    """Interrupted jobs come first, so that no cut hides them."""
    spares = any(job["spare_gpus"] for job in jobs)
    timed = any(job.get("slowdown") for job in jobs)
    listed = sorted(jobs, key=lambda job: not job["interruptions"])[:ROWS_LISTED]
    rows: list[tuple[Cell, ...]] = [
        (
            Hyperlink(job["job"], "job", job["job"]) if linked else job["job"],
            f"{job['gpus']:,}",
            *((f"{job['spare_gpus']:,}",) if spares else ()),
            energy,
            interruptions,
            *(_time(job[key]) for key in ("lost_s", "restarting_s", "waiting_s")),
            effective,
            *((_percent(job["effective_gpu_share"]),) if spares else ()),
            *((_slowdown(job.get("slowdown")),) if timed else ()),
        )
        for job, (energy, interruptions, effective) in zip(
            listed, map(brief_cells, listed), strict=True
        )
    ]
    columns = (
        *("Job", "GPUs", *("Spares",) * spares, "GPU energy", "Interruptions"),
        *("Work lost", "Restarting", "Waiting", "Effective", *("Of GPU time",) * spares),
        *("Slowdown: measured (modelled)",) * timed,
    )
    caption = f"Since each job was first seen. {_assumed(settings.model_dump())}"
    if len(jobs) > len(listed):
        caption += f" The {len(listed)} interrupted or largest of {len(jobs):,}."
    title = "Energy and effective training time"
    return Listing(title, caption, columns, rows, tuple(range(1, len(columns))))


def brief_cells(job: Mapping[str, Any]) -> tuple[str, str, str]:
    """Its energy, interruptions and effective share."""
    return (
        _energy(job["energy_kwh"]) + _covering(job["energy_coverage"]),
        _UNKNOWN if job["interruptions"] is None else f"{job['interruptions']:,}",
        _percent(job["effective_share"]) + _covering(job["time_coverage"]),
    )


def job_totals_sentences(job: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Labels and texts, for one job's figures with the settings that they `assumed`."""
    span = f"from {job['start']} to {job['end']}"
    if job["energy_kwh"] is None:
        yield "Energy", f"Unknown: none of its GPUs was read {span}."
    else:
        part = _covering(job["energy_coverage"])
        yield "Energy", f"Its GPUs used {_energy(job['energy_kwh'])}{part} {span}."
    if slowdown := job.get("slowdown"):
        span = format_seconds(slowdown["span_s"])
        yield (
            "Slowdown",
            f"{slowdown['measured']:z.1%} as measured from its step, over the {span} in which that "
            f"could be read. Modelled for the same time: {_percent(slowdown['modelled'])}.",
        )
    if job["effective_share"] is None:
        yield "Training", "Unknown: no reading could tell its work from a stall."
        return
    text = f"{_percent(job['effective_share'])} of that time was effective"
    text += f"{_covering(job['time_coverage'])}, with "
    text += (
        counted(job["interruptions"], "interruption") if job["interruptions"] else "no interruption"
    )
    costs = {"lost_s": "of work lost", "restarting_s": "restarting", "waiting_s": "waiting"}
    if spent := [f"{_time(job[key])} {words}" for key, words in costs.items() if job[key]]:
        text += f": {', '.join(spent)}"
    if job["spare_gpus"]:
        text += (
            f". With {job['spare_gpus']:,} of {job['gpus']:,} GPUs standing by, that is "
            f"{_percent(job['effective_gpu_share'])} of its GPU time"
        )
    yield "Training", f"{text}. {_assumed(job['assumed'])}" if job["interruptions"] else f"{text}."


def _slowdown(slowdown: Mapping[str, Any] | None) -> str:
    return f"{slowdown['measured']:z.1%} ({_percent(slowdown['modelled'])})" if slowdown else "–"


def _assumed(settings: Mapping[str, Any]) -> str:
    return (
        f"Assumed: a checkpoint every {format_seconds(settings['checkpoint_s'])}, and "
        f"{format_seconds(settings['restart_s'])} to restart."
    )


def _energy(kwh: float | None) -> str:
    if kwh is None:
        return _UNKNOWN
    for unit, size in (("GWh", 1e6), ("MWh", 1e3)):
        if kwh >= size * 0.99995:
            return f"{kwh / size:.4g} {unit}"
    return f"{kwh:.4g} kWh"


def _covering(coverage: float) -> str:
    # Rounded down, so that a part never reads as the whole.
    return f" ({int(coverage * 1000) / 10:g}% seen)" if 0 < coverage < 1 else ""


def _time(span_s: int | None) -> str:
    return format_seconds(span_s) if span_s else "–"


def _percent(share: float | None) -> str:
    return _UNKNOWN if share is None else f"{share:.1%}"
