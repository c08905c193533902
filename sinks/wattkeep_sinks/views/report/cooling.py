"""Cooling as charts and tables, for the report and for the live page."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from wattkeep.model.units import format_watts
from wattkeep.store.queries.cooling import (
    AdviceRow,
    ThermalCapRow,
    efficiency_rows,
    hottest_loops,
    lowest_thermal_caps,
)
from wattkeep.store.queries.select import END_OF_TIME
from wattkeep.store.reading import Run
from wattkeep_sinks.views.findings import figure
from wattkeep_sinks.views.lines import line
from wattkeep_sinks.views.listings import ROWS_LISTED, Cell, Listing

LOOPS_LISTED = 8

_CAUSES = {"coolant": "lost flow", "overheat": "too hot"}
_ACTIONS = {
    "less-overhead": "Less cooling and other overhead",
    "lower-caps": "Lower caps",
    "fewer-senders": "Fewer senders",
}


def cooling_charts(run: Run, start: int = 0, end: int = END_OF_TIME) -> dict[str, Any] | None:
    """None where no cooling figure is known."""
    if not (found := efficiency_rows(run, range(start, end))):
        return None
    rows = pd.DataFrame(found).drop(columns="device").astype(float)
    drawn = ("pue", "facility_w", "it_w", "heat_w", "cooling_w", "die_c")
    return {
        "start": int(rows["tick"].iloc[0]),
        "end": int(rows["tick"].iloc[-1] + rows["span_s"].iloc[-1]),
        "gaps": [],
        "max_pue": run.settings.cooling.max_pue,
        "max_die_c": run.settings.cooling.max_die_c,
        **{name: line(rows["tick"], rows[name], rows["span_s"]) for name in drawn},
    }


def cooling_listings(run: Run) -> list[Listing]:
    found = (
        thermal_cap_listing(lowest_thermal_caps(run, ROWS_LISTED), "Each at its lowest cap."),
        loop_listing(run, range(END_OF_TIME), "Each in the rollup in which it was hottest."),
    )
    return [listing for listing in found if listing.rows]


def loop_listing(run: Run, ticks: range, caption: str) -> Listing:
    rows: list[tuple[Cell, ...]] = [
        (
            row["device"],
            figure(row["flow_l_per_min"], "{:.1f} L/min"),
            *(figure(row[name], "{:.1f} °C") for name in ("supply_c", "return_c", "die_c")),
            watts(row["heat_w"]),
        )
        for row in hottest_loops(run, ticks, LOOPS_LISTED)
    ]
    columns = ("Loop", "Flow", "Supply", "Return", "Hottest die", "Heat removed")
    return Listing("Hottest coolant loops", caption, columns, rows, (1, 2, 3, 4, 5))


def thermal_cap_listing(changes: Sequence[ThermalCapRow], caption: str) -> Listing:
    rows: list[tuple[Cell, ...]] = [
        (
            row["rack"],
            _CAUSES[row["cause"]],
            format_watts(row["cap_w"]),
            figure(row["die_c"], "{:.1f} °C"),
            figure(row["flow_l_per_min"], "{:.1f} L/min"),
        )
        for row in changes
    ]
    columns = ("Rack", "Cause", "Cap", "Hottest die", "Flow")
    return Listing("Racks capped for heat", caption, columns, rows, (2, 3, 4))


def advice_listing(courses: Sequence[AdviceRow]) -> Listing:
    rows: list[tuple[Cell, ...]] = [
        (
            _ACTIONS[each["action"]],
            f"{watts(each['total_w'])} (−{watts(each['saved_w'])})",
            figure(each["energy_change"], "{:+.1%}"),
            figure(each["speed"], "{:.1%}"),
            f"{figure(each['present_pue'], '{:.3f}')} → {figure(each['pue'], '{:.3f}')}",
        )
        for each in courses
    ]
    caption = "Modelled. Less IT load raises the PUE, so choose by total energy."
    columns = ("Course", "Total power", "Total energy for the same work", "Speed", "PUE")
    return Listing("Advice on a high PUE", caption, columns, rows, (1, 2, 3, 4))


def watts(power_w: float | None) -> str:
    return "unknown" if power_w is None else format_watts(power_w)
