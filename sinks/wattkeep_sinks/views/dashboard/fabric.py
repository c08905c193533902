"""The networks: what is left of each plane, the faults, the racks that suffer, and the repairs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from wattkeep.model.messages.results import NO_REPAIR, repair_weight_s
from wattkeep.model.units import format_time
from wattkeep.store.queries.fabric import (
    RackCapacityRow,
    RepairRow,
    ended_faults,
    open_faults,
    planes_at,
    repairs_at,
    slowed_racks,
)
from wattkeep.store.queries.select import END_OF_TIME
from wattkeep_sinks.views.dashboard.moment import Moment
from wattkeep_sinks.views.dashboard.topology import topology
from wattkeep_sinks.views.link_effects import LinkEffects
from wattkeep_sinks.views.listings import (
    ROWS_LISTED,
    Cell,
    Hyperlink,
    Listing,
    link_fault_listing,
    repair_listing,
)

REPAIRS_LISTED = 20
_ENDED_READ = 2000


def fabric_view(moment: Moment, _name: str) -> dict[str, Any]:
    run = moment.run
    # Networks keep their own time, which may be ahead of the site's.
    tick = END_OF_TIME if moment.ongoing else moment.tick
    known = {(row["network"], row["plane"]): row["capacity"] for row in planes_at(run, tick)}
    active = [{**fault, "end": None} for fault in open_faults(run, moment.episodes_at)]
    networks = [
        {
            "name": each.name,
            "nics": each.nics,
            "planes": [known.get((each.name, plane)) for plane in range(each.planes)],
            "topology": topology(
                each, {str(x["link"]) for x in active if x["network"] == each.name}
            ),
        }
        for each in run.site.networks
    ]
    ended = ended_faults(run, tick, _ENDED_READ)
    listings = [
        _faults("Open faults", active, len(active)),
        _slowed(moment, active),
        _racks(moment, slowed_racks(run, tick)),
        _faults("Latest faults that ended", ended[:ROWS_LISTED], 0),
        _repairs(repairs_at(run, tick), ended, active, moment.tick),
    ]
    is_watched = networks or any(each.rows for each in listings)
    return {"networks": networks, "listings": listings if is_watched else []}


def _faults(title: str, rows: Sequence[Mapping[str, Any]], total: int) -> Listing:
    faults = [
        {**row} | {key: row[key] and format_time(row[key]) for key in ("start", "end")}
        for row in rows
    ]
    caption = f"The {ROWS_LISTED} widest of {total:,}." if total > ROWS_LISTED else ""
    listing = link_fault_listing({"link_faults": faults})
    return replace(listing, title=title, caption=caption if rows else "None is on record.")


def _slowed(moment: Moment, active: Sequence[Mapping[str, Any]]) -> Listing:
    effects = LinkEffects(moment.run)
    rows: list[tuple[Cell, ...]] = [
        (fault["link"], Hyperlink(job, "job", job))
        for fault in active[:ROWS_LISTED]
        for job in effects.jobs(str(fault["network"]), str(fault["link"]), moment.tick)
    ]
    caption = f"The first {ROWS_LISTED} of {len(rows):,}." * (len(rows) > ROWS_LISTED)
    return Listing("Jobs that each fault slows", caption, ("Fault", "Job"), rows[:ROWS_LISTED])


def _racks(moment: Moment, racks: list[RackCapacityRow]) -> Listing:
    def name(rack: str) -> Cell:
        return Hyperlink(rack, "tree", rack) if rack in moment.tree.nodes else rack

    rows: list[tuple[Cell, ...]] = [
        (name(row["rack"]), f"{row['capacity']:.1%}") for row in racks[:ROWS_LISTED]
    ]
    caption = f"The {len(rows)} worst of {len(racks):,}." if len(racks) > len(rows) else ""
    columns = ("Rack", "Bandwidth of its worst NIC")
    return Listing("Racks that lost bandwidth", caption, columns, rows, (1,))


def _repairs(
    stored: list[RepairRow],
    ended: Sequence[Mapping[str, Any]],
    active: Sequence[Mapping[str, Any]],
    tick: int,
) -> Listing:
    """The stored list may lack a fault that is open, or hold it already: after a relapse, or at the
    end of a run. So a broken link is counted anew from its faults, and comes first.
    """
    rows = {(row["network"], row["link"]): row for row in stored}
    broken = {(x["network"], x["link"]): [x] for x in active if x["kind"] not in NO_REPAIR}
    for fault in (each for each in ended if each["kind"] not in NO_REPAIR):
        broken.get((fault["network"], fault["link"]), []).append(fault)
    for (network, link), faults in broken.items():
        past: Mapping[str, Any] = rows.get((network, link)) or defaultdict(int)
        rows[network, link] = RepairRow(
            network=network,
            link=link,
            incidents=max(past["incidents"], len(faults)),
            flaps=max(past["flaps"], sum(each.get("flaps", 0) for each in faults)),
            out_s=max(past["out_s"], sum((x["end"] or tick) - x["start"] for x in faults)),
        )

    def urgency(row: RepairRow) -> tuple[bool, float]:
        weight_s = repair_weight_s(row["incidents"], row["flaps"], row["out_s"])
        return (row["network"], row["link"]) not in broken, -weight_s

    return repair_listing(sorted(rows.values(), key=urgency)[:REPAIRS_LISTED])
