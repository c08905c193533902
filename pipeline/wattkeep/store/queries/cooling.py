"""Queries about cooling: efficiency, coolant loops, hot racks and advice."""

from typing import TypedDict

from wattkeep.model.topology.site import SITE
from wattkeep.store.queries.select import (
    first,
    latest_rows,
    select,
)
from wattkeep.store.reading import Run

# A rollup comes when it has ended. One that is older than the last two says nothing of the present.
_LATEST = """
SELECT * FROM efficiency WHERE device = ?1 AND tick <= ?2 AND tick + 2 * span_s >= ?2
ORDER BY tick DESC LIMIT 1
"""
# With one max() in a query, SQLite takes the bare columns from the row that holds it.
_LOOPS = """
SELECT *, max(coalesce(die_c, return_c)) AS hottest_c FROM coolant WHERE tick BETWEEN ? AND ?
GROUP BY device ORDER BY hottest_c DESC, device LIMIT ?
"""
_THERMAL_CAPS = """
SELECT rack, min(cap_w) AS cap_w, cause, die_c, flow_l_per_min FROM thermal_cap
WHERE cap_w IS NOT NULL GROUP BY rack ORDER BY 2, 1 LIMIT ?
"""


class EfficiencyRow(TypedDict):
    tick: int
    span_s: int
    pue: float | None
    wue_l_per_kwh: float | None
    cop: float | None
    facility_w: float | None
    it_w: float | None
    heat_w: float | None
    cooling_w: float | None
    water_l_per_min: float | None
    die_c: float | None


class LoopRow(TypedDict):
    device: str
    flow_l_per_min: float | None
    supply_c: float | None
    return_c: float | None
    die_c: float | None
    heat_w: float | None


class ThermalCapRow(TypedDict):
    rack: str
    cap_w: int
    cause: str
    die_c: float | None
    flow_l_per_min: float | None


class HeatReadings(TypedDict):
    die_c: float | None
    flow_l_per_min: float | None
    flow_share: float | None


class AdviceRow(TypedDict):
    action: str
    present_pue: float | None
    total_w: float | None
    saved_w: float | None
    pue: float | None
    speed: float | None
    energy_change: float | None


def efficiency_at(run: Run, tick: int) -> EfficiencyRow | None:
    """Of the site."""
    return first(run, EfficiencyRow, _LATEST, SITE, tick)


def efficiency_rows(run: Run, ticks: range) -> list[EfficiencyRow]:
    """The site's rollups that reach into these ticks."""
    sql = "SELECT * FROM efficiency WHERE device = ? AND tick + span_s > ? AND tick < ?"
    return select(run, EfficiencyRow, f"{sql} ORDER BY tick", SITE, ticks.start, ticks.stop)


def hottest_loops(run: Run, ticks: range, count: int) -> list[LoopRow]:
    """Each in the rollup in which it was hottest."""
    return select(run, LoopRow, _LOOPS, ticks.start, ticks.stop - 1, count)


def thermal_caps_at(run: Run, tick: int) -> list[ThermalCapRow]:
    """Those in force, the lowest first."""
    rows = latest_rows(run, ThermalCapRow, "thermal_cap", "rack", tick)
    held = (row for row in rows if row["cap_w"] is not None)
    return sorted(held, key=lambda row: (row["cap_w"], row["rack"]))


def lowest_thermal_caps(run: Run, count: int) -> list[ThermalCapRow]:
    """The lowest of each rack, over the whole run."""
    return select(run, ThermalCapRow, _THERMAL_CAPS, count)


def heat_readings(run: Run, rack: str | None, tick: int) -> HeatReadings:
    """Those behind the rack's last thermal cap up to a tick."""
    sql = (
        "SELECT die_c, flow_l_per_min, flow_share FROM thermal_cap WHERE rack = ? AND tick <= ? "
        "ORDER BY tick DESC LIMIT 1"
    )
    found = first(run, HeatReadings, sql, rack, tick)
    return found or HeatReadings(die_c=None, flow_l_per_min=None, flow_share=None)


def advice_at(run: Run, tick: int) -> list[AdviceRow]:
    sql = "SELECT * FROM advice WHERE tick = (SELECT max(tick) FROM advice WHERE tick <= ?)"
    return select(run, AdviceRow, sql, tick)
