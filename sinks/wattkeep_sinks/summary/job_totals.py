"""Jobs' energy and effective training time as plain values, for the summary and every page."""

from collections.abc import Iterable, Mapping
from typing import Any

from wattkeep.model.messages.results import JobStep, JobTotals
from wattkeep.model.messages.tables import SCHEMAS, rows
from wattkeep.model.units import format_time
from wattkeep.store.queries.jobs import job_totals, latest_steps
from wattkeep.store.reading import Run

TIMES = ("effective_s", "lost_s", "restarting_s", "waiting_s")
_J_PER_KWH = 3.6e6
_COLUMNS = [column.name for column in SCHEMAS[JobTotals].columns]


def job_figures(row: Mapping[str, Any], step: JobStep | None = None) -> dict[str, Any]:
    """From a row of `job_total`. What no reading supports is None."""
    seen_s = sum(row[key] for key in TIMES)
    share = row["effective_s"] / seen_s if seen_s else None
    working = 1 - row["spare_gpus"] / max(row["gpus"], 1)
    return {
        "job": row["job"],
        "start": format_time(row["since"]),
        "end": format_time(row["tick"] + 1),
        "gpus": row["gpus"],
        "spare_gpus": row["spare_gpus"],
        "energy_kwh": row["energy_j"] / _J_PER_KWH if row["energy_coverage"] else None,
        "energy_coverage": round(row["energy_coverage"], 6),
        **{key: row[key] if seen_s else None for key in ("interruptions", *TIMES)},
        "effective_share": share,
        "effective_gpu_share": None if share is None else share * working,
        "time_coverage": seen_s / (seen_s + row["unseen_s"]),
        # An earlier job may have had the same name.
        "slowdown": _slowdown(step) if step and step.tick >= row["since"] else None,
    }


def _slowdown(step: JobStep) -> dict[str, Any] | None:
    if step.free_step_s is None:
        return None
    modelled = step.mean_modelled_speed
    return {
        "measured": 1 - step.mean_hz * step.free_step_s,
        "modelled": None if modelled is None else 1 - modelled,
        "span_s": step.measured_s,
    }


def read_job_figures(
    run: Run, tick: int | None = None, job: str | None = None
) -> list[dict[str, Any]]:
    """The latest figures of each name, up to `tick` if one is given."""
    measured = {each.job: each for each in latest_steps(run, tick, job)}
    return _by_energy((row, measured.get(row["job"])) for row in job_totals(run, tick, job))


class LatestJobTotals:
    """A name that is used again for a new job has an entry for each."""

    def __init__(self) -> None:
        self._latest: dict[tuple[Any, Any], dict[str, Any]] = {}
        self._steps: dict[tuple[Any, Any], JobStep] = {}
        self._pending: dict[str, JobStep] = {}
        """By name, until the job's next totals say which job of that name it is."""

    def add(self, totals: JobTotals) -> None:
        for cells in rows(totals):
            row = dict(zip(_COLUMNS, cells, strict=True))
            self._latest[key := (row["job"], row["since"])] = row
            if step := self._pending.pop(str(row["job"]), None):
                self._steps[key] = step

    def add_step(self, step: JobStep) -> None:
        self._pending[step.job] = step

    def trim(self, most: int) -> bool:
        """Keep those that were seen last. Returns whether any went."""
        older = sorted(self._latest, key=lambda key: self._latest[key]["tick"])[:-most]
        for key in older:
            del self._latest[key]
            self._steps.pop(key, None)
        return bool(older)

    def figures(self) -> list[dict[str, Any]]:
        return _by_energy((row, self._steps.get(key)) for key, row in self._latest.items())


def _by_energy(found: Iterable[tuple[Mapping[str, Any], JobStep | None]]) -> list[dict[str, Any]]:
    def order(each: tuple[Mapping[str, Any], JobStep | None]) -> tuple[int, str, int]:
        return -each[0]["energy_j"], each[0]["job"], each[0]["since"]

    return [job_figures(*each) for each in sorted(found, key=order)]
