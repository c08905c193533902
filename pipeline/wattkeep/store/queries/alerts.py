"""Queries about alerts."""

from typing import Literal, TypedDict

from wattkeep.store.queries.select import (
    open_episodes,
    select,
)
from wattkeep.store.reading import Run


class AlertRow(TypedDict):
    id: str
    rule: str
    subject: str
    severity: Literal["info", "warning", "critical"]
    summary: str
    start: int


class ResolvedAlert(AlertRow):
    end: int


def open_alerts(run: Run, tick: int | None) -> list[AlertRow]:
    return open_episodes(run, AlertRow, "alert", tick)


def resolved_alerts(run: Run, tick: int, count: int) -> list[ResolvedAlert]:
    """The latest first."""
    sql = 'SELECT * FROM alert WHERE "end" <= ? ORDER BY "end" DESC, id LIMIT ?'
    return select(run, ResolvedAlert, sql, tick, count)
