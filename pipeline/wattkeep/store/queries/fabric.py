"""Queries about networks: their faults, bandwidth and repairs."""

from typing import TypedDict

from wattkeep.store.queries.select import (
    latest_rows,
    open_episodes,
    select,
    value,
)
from wattkeep.store.reading import Run

_REPAIRS = """
SELECT * FROM repair
WHERE (network, tick) IN (SELECT network, max(tick) FROM repair WHERE tick <= ? GROUP BY 1)
"""
_DIPS = """
SELECT * FROM (
    SELECT rack, tick, lead(tick, 1, ?) OVER (PARTITION BY rack ORDER BY tick) AS stop, capacity
    FROM rack_capacity
) WHERE capacity < 1 AND tick < stop ORDER BY rack, tick
"""


class LinkFaultRow(TypedDict):
    network: str
    link: str
    kind: str
    action: str
    start: int
    end: int | None
    links: int
    flaps: int


class PlaneRow(TypedDict):
    network: str
    plane: int
    capacity: float


class RackCapacityRow(TypedDict):
    rack: str
    tick: int
    capacity: float


class CapacityDip(RackCapacityRow):
    stop: int


class RepairRow(TypedDict):
    network: str
    link: str
    incidents: int
    flaps: int
    out_s: int


def fault_ticks(run: Run) -> range:
    """From the start of the first fault to the last news of one."""
    start = value(run, int, "SELECT min(start) FROM link_fault")
    last = value(run, int, "SELECT max(tick) FROM link_fault")
    return range(0) if start is None or last is None else range(start, last + 1)


def link_faults(run: Run) -> list[LinkFaultRow]:
    return select(run, LinkFaultRow, "SELECT * FROM link_fault ORDER BY start")


def open_faults(run: Run, tick: int | None) -> list[LinkFaultRow]:
    return open_episodes(run, LinkFaultRow, "link_fault", tick)


def ended_faults(run: Run, tick: int, count: int) -> list[LinkFaultRow]:
    """The latest first."""
    sql = 'SELECT * FROM link_fault WHERE "end" <= ? ORDER BY "end" DESC, link LIMIT ?'
    return select(run, LinkFaultRow, sql, tick, count)


def planes_at(run: Run, tick: int) -> list[PlaneRow]:
    return latest_rows(run, PlaneRow, "plane", "network, plane", tick)


def slowed_racks(run: Run, tick: int) -> list[RackCapacityRow]:
    """Those that lack bandwidth at a tick, the worst first."""
    rows = latest_rows(run, RackCapacityRow, "rack_capacity", "rack", tick)
    slowed = (row for row in rows if row["capacity"] < 1)
    return sorted(slowed, key=lambda row: (row["capacity"], row["rack"]))


def capacity_dips(run: Run, end: int) -> list[CapacityDip]:
    """Each stretch in which a rack lacked bandwidth. One that is still open stops at `end`."""
    return select(run, CapacityDip, _DIPS, end)


def repairs_at(run: Run, tick: int) -> list[RepairRow]:
    """The last list of each network."""
    return select(run, RepairRow, _REPAIRS, tick)
