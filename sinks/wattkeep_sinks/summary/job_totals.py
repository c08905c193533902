"""Jobs' energy and effective training time as plain values, for the summary and every page."""

from collections.abc import Iterable, Mapping
from typing import Any

from wattkeep.model.messages.results import JobTotals
from wattkeep.model.messages.tables import SCHEMAS, rows
from wattkeep.model.units import format_time
from wattkeep.store.queries.jobs import job_totals
from wattkeep.store.reading import Run

TIMES = ("effective_s", "lost_s", "restarting_s", "waiting_s")
_J_PER_KWH = 3.6e6
_COLUMNS = [column.name for column in SCHEMAS[JobTotals].columns]


def job_figures(row: Mapping[str, Any]) -> dict[str, Any]:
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
    }


def read_job_figures(
    run: Run, tick: int | None = None, job: str | None = None
) -> list[dict[str, Any]]:
    """The latest figures of each name, up to `tick` if one is given."""
    return _by_energy(job_totals(run, tick, job))


class LatestJobTotals:
    """A name that is used again for a new job has an entry for each."""

    def __init__(self) -> None:
        self._latest: dict[tuple[Any, Any], dict[str, Any]] = {}

    def add(self, totals: JobTotals) -> None:
        for cells in rows(totals):
            row = dict(zip(_COLUMNS, cells, strict=True))
            self._latest[row["job"], row["since"]] = row

    def trim(self, most: int) -> bool:
        """Keep those that were seen last. Returns whether any went."""
        older = sorted(self._latest, key=lambda key: self._latest[key]["tick"])[:-most]
        for key in older:
            del self._latest[key]
        return bool(older)

    def figures(self) -> list[dict[str, Any]]:
        return _by_energy(self._latest.values())


def _by_energy(found: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    ordered = sorted(found, key=lambda row: (-row["energy_j"], row["job"], row["since"]))
    return [job_figures(row) for row in ordered]
