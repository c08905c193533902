"""The smoother's floors on a job: when it had one, and why."""

from wattkeep.model.units import format_time
from wattkeep.store.reading import Run
from wattkeep_sinks.views.explain.stretches import Facts


def floor_changes(run: Run, job: str) -> list[Facts]:
    """In time order."""
    return [_facts(row) for row in _rows(run, "WHERE job = ? ORDER BY tick", job)]


def floor_at(run: Run, job: str, tick: int) -> Facts | None:
    """The change that stood at a tick, which may be the one that took the floor away."""
    rows = _rows(run, "WHERE job = ? AND tick <= ? ORDER BY tick DESC LIMIT 1", job, tick)
    return _facts(rows[0]) if rows else None


def highest_floors_w(run: Run) -> dict[str, int]:
    """By job. One that never had a floor has no entry."""
    return {row["job"]: row["floor_w"] for row in _rows(run, "WHERE floor_w > 0 ORDER BY floor_w")}


def _rows(run: Run, clauses: str, *parameters: str | int) -> list[Facts]:
    if not run.has_table("floor"):
        return []
    return run.rows(f"SELECT * FROM floor {clauses}", *parameters)


def _facts(row: Facts) -> Facts:
    kept = ("floor_w", "cause", "swing_w", "limit_w")
    return {"time": format_time(row["tick"])} | {key: row[key] for key in kept}
