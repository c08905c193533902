"""The networks: what is left of each plane, the faults, the racks that suffer, and the repairs."""

from dataclasses import replace
from typing import Any

from wattkeep.model.messages.results import repair_weight_s
from wattkeep.model.units import format_time
from wattkeep_sinks.views.dashboard.moment import Moment
from wattkeep_sinks.views.explain.stretches import Facts
from wattkeep_sinks.views.listings import (
    ROWS_LISTED,
    Cell,
    Hyperlink,
    Listing,
    link_fault_listing,
    repair_listing,
)

REPAIRS_LISTED = 20

_PLANES = "SELECT network, plane, capacity, max(tick) FROM plane WHERE tick <= ? GROUP BY 1, 2"
_ENDED = 'SELECT * FROM link_fault WHERE "end" <= ? ORDER BY "end" DESC, link LIMIT ?'
_RACKS = """
SELECT * FROM (SELECT rack, capacity, max(tick) FROM rack_capacity WHERE tick <= ? GROUP BY rack)
WHERE capacity < 1 ORDER BY capacity, rack
"""
_REPAIRS = """
SELECT * FROM repair
WHERE (network, tick) IN (SELECT network, max(tick) FROM repair WHERE tick <= ? GROUP BY 1)
"""


def fabric_view(moment: Moment, _name: str) -> dict[str, Any]:
    run = moment.run
    # Networks keep their own time, which may be ahead of the site's.
    tick = 2**62 if moment.ongoing else moment.tick
    known = {(row["network"], row["plane"]): row["capacity"] for row in run.rows(_PLANES, tick)}
    networks = [
        {"name": each["name"], "nics": each["nics"]}
        | {"planes": [known.get((each["name"], plane)) for plane in range(each["planes"])]}
        for each in run.metadata["site"]["networks"]
    ]
    standing = [fault | {"end": None} for fault in moment.open_episodes("link_fault")]
    listings = [
        _faults("Open faults", standing, len(standing)),
        _racks(moment, run.rows(_RACKS, tick) if run.has_table("rack_capacity") else []),
        _faults("Latest faults that ended", run.rows(_ENDED, tick, ROWS_LISTED), 0),
        _repairs(run.rows(_REPAIRS, tick) if run.has_table("repair") else []),
    ]
    return {"networks": networks, "listings": listings if networks else []}


def _faults(title: str, rows: list[Facts], total: int) -> Listing:
    faults = [
        row | {key: row[key] and format_time(row[key]) for key in ("start", "end")} for row in rows
    ]
    caption = f"The {ROWS_LISTED} widest of {total:,}." if total > ROWS_LISTED else ""
    listing = link_fault_listing({"link_faults": faults})
    return replace(listing, title=title, caption=caption if rows else "None is on record.")


def _racks(moment: Moment, racks: list[Facts]) -> Listing:
    def name(rack: str) -> Cell:
        return Hyperlink(rack, "tree", rack) if rack in moment.tree.nodes else rack

    rows: list[tuple[Cell, ...]] = [
        (name(row["rack"]), f"{row['capacity']:.1%}") for row in racks[:ROWS_LISTED]
    ]
    caption = f"The {len(rows)} worst of {len(racks):,}." if len(racks) > len(rows) else ""
    columns = ("Rack", "Bandwidth of its worst NIC")
    return Listing("Racks that lost bandwidth", caption, columns, rows, (1,))


def _repairs(rows: list[Facts]) -> Listing:
    rows.sort(key=lambda row: -repair_weight_s(row["incidents"], row["flaps"], row["out_s"]))
    return repair_listing(rows[:REPAIRS_LISTED])
