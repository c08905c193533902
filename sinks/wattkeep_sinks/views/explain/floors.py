"""The smoother's floors on a job: when it had one, and why."""

from collections.abc import Mapping

from wattkeep.model.units import format_time
from wattkeep.store.queries import jobs as queries
from wattkeep.store.queries.jobs import FloorRow
from wattkeep.store.reading import Run
from wattkeep_sinks.views.explain.stretches import Facts


def floor_changes(run: Run, job: str) -> list[Facts]:
    """In time order."""
    return [_facts(row) for row in queries.floor_changes(run, job)]


def floor_at(run: Run, job: str, tick: int) -> Facts | None:
    """The change that stood at a tick, which may be the one that took the floor away."""
    rows = [row for row in queries.floor_changes(run, job) if row["tick"] <= tick]
    return _facts(rows[-1]) if rows else None


def _facts(row: FloorRow) -> Facts:
    kept: Mapping[str, object] = row
    return {"time": format_time(row["tick"])} | {
        key: kept[key] for key in ("floor_w", "cause", "swing_w", "limit_w")
    }
