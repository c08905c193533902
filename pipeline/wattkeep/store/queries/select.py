"""Runs a query, and gives its rows their type."""

from typing import TypeVar, cast

from wattkeep.model.errors import InputError
from wattkeep.store.reading import Run

Row = TypeVar("Row")

END_OF_TIME = 2**62
"""As a tick: after everything that a run holds."""


def select(run: Run, row: type[Row], sql: str, *parameters: str | float | None) -> list[Row]:
    """A table that the run predates counts as empty."""
    try:
        return cast(list[Row], run.rows(sql, *parameters))
    except InputError as error:
        if "no such table" in str(error):
            return []
        raise


def first(run: Run, row: type[Row], sql: str, *parameters: str | float | None) -> Row | None:
    return next(iter(select(run, row, sql, *parameters)), None)


def value(run: Run, kind: type[Row], sql: str, *parameters: str | float | None) -> Row | None:
    """The first cell of the first row, if there is one."""
    cells = first(run, dict[str, Row | None], sql, *parameters)
    return next(iter(cells.values())) if cells else None


def open_episodes(run: Run, row: type[Row], table: str, tick: int | None) -> list[Row]:
    """Those that hold at a tick. With None, those that have not ended."""
    if tick is None:
        return select(run, row, f'SELECT * FROM {table} WHERE "end" IS NULL')
    sql = f'SELECT * FROM {table} WHERE start <= ?1 AND ("end" IS NULL OR "end" > ?1)'
    return select(run, row, sql, tick)


def latest_rows(run: Run, row: type[Row], table: str, subject: str, tick: int) -> list[Row]:
    """For each subject, its last row up to a tick."""
    # With one max() in a query, SQLite takes the bare columns from the row that holds it.
    sql = f"SELECT *, max(tick) AS tick FROM {table} WHERE tick <= ? GROUP BY {subject}"
    return select(run, row, sql, tick)
