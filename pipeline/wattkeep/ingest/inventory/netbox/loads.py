"""Turns the cabled devices into racks and hosts.

A rack whose GPU servers are all built and wired alike is one entry. Otherwise each is a host.
Any other device is a load on the boards that it is plugged into.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from wattkeep.ingest.inventory.netbox.cabling import Cabling, Cord
from wattkeep.ingest.inventory.netbox.overlay import HostType, Overlay
from wattkeep.ingest.inventory.netbox.records import Equipment, Inventory, Port
from wattkeep.model.names import first_few
from wattkeep.model.topology.wiring import ALL_LINES, LINES

_STATED_GPUS = re.compile(r"\b(\d{1,2}) ?[x×]? ?GPUs?\b", re.IGNORECASE)
_PLAIN_NAME = re.compile(r"[\w.-]+")


def host_types(
    inventory: Inventory, cabling: Cabling, overlay: Overlay
) -> dict[str, HostType | None]:
    """For the model of each cabled load. None where nothing says how many GPUs it has."""
    loads, types = {port.device for port in cabling.cords}, dict[str, HostType | None]()
    for each in inventory.equipment:
        if each.name in loads and each.model not in types:
            stated = _STATED_GPUS.search(f"{each.model}, {each.description}")
            said = HostType(gpus=int(stated[1])) if stated else None
            types[each.model] = overlay.host_types.get(each.model, said)
    return types


def rack_entries(
    inventory: Inventory, cabling: Cabling, overlay: Overlay, types: Mapping[str, HostType | None]
) -> list[dict[str, Any]]:
    """Adds other loads to `cabling.boards`, and its doubts to `cabling.warnings`."""
    if not inventory.equipment:
        cabling.warnings.append("no devices were read, so each rack holds its platform's GPUs")
        racks = cabling.feeds_of_rack.items()
        return [{"name": r, "level": "rack", "feeds": f, "psus": 0} for r, f in racks if r]
    ports, in_rack, other_w = defaultdict(list), defaultdict(list), dict[str, float]()
    for port in dict.fromkeys([*inventory.draw_w, *cabling.cords]):
        ports[port.device].append(port)
    doubts, boards = defaultdict(list), {outlet.device for outlet in inventory.outlets}
    for each in (e for e in inventory.equipment if ports[e.name] and e.name not in boards):
        cabled = [port for port in ports[each.name] if port in cabling.cords]
        if not cabled:
            doubts[
                f"in {each.rack or 'no rack'}, no cable leads to {{}}, which is left out"
            ].append(each.name)
            continue
        if len(cabled) < len(ports[each.name]):
            doubts["only some ports of {} are cabled, and carry all the load"].append(each.name)
        if (kind := types[each.model]) and kind.gpus:
            in_rack[each.rack].append((each, kind, _feeds([cabling.cords[p] for p in cabled])))
        elif not _add_load(other_w, cabled, inventory, cabling):
            doubts["NetBox gives no draw for {}, which adds no load"].append(each.name)
    for words, names in doubts.items():
        before, _, after = words.rpartition("{}")
        cabling.warnings.append(f"{before}{first_few(names)}{after}")
    if untold := [model for model, kind in types.items() if kind is None]:
        cabling.warnings.append(
            f"nothing says how many GPUs {first_few(untold)} has, so it counts as plain load; "
            "give `host_types` in the overlay"
        )
    for board in (each for each in cabling.boards if each["name"] in other_w):
        board["load"] = f"{other_w[board['name']]:.0f}W"
    return [entry for rack, hosts in in_rack.items() for entry in _entries(rack, hosts, overlay)]


def _add_load(
    load_w: dict[str, float], ports: Sequence[Port], inventory: Inventory, cabling: Cabling
) -> bool:
    for port in ports:
        if draw_w := inventory.draw_w.get(port):
            supply = cabling.cords[port].supply
            load_w[supply] = load_w.get(supply, 0) + draw_w
    return any(map(inventory.draw_w.get, ports))


def _feeds(cords: Sequence[Cord]) -> list[dict[str, Any]]:
    """Each cord carries an equal part of the load."""
    lines = defaultdict(list)
    for cord in sorted(cords):
        lines[cord.supply].append(cord.line)
    feeds = []
    for supply, own in lines.items():
        feed: dict[str, Any] = {"device": supply}
        if len({len(each) for each in lines.values()}) > 1:
            feed["share"] = len(own)
        if all(own):
            is_even = set(own) == set(LINES) and len(set(Counter(own).values())) == 1
            feed["lines"] = ALL_LINES if is_even else own[0] if len(set(own)) == 1 else own
        feeds.append(feed)
    return feeds


def _entries(
    rack: str, hosts: Sequence[tuple[Equipment, HostType, list[dict[str, Any]]]], overlay: Overlay
) -> Iterator[dict[str, Any]]:
    (_, kind, feeds), names = hosts[0], [each.name for each, *_ in hosts]
    is_alike = all(each[1:] == (kind, feeds) for each in hosts)
    if rack and is_alike and all(map(_PLAIN_NAME.fullmatch, names)):
        entry = {"name": rack, "level": "rack", "feeds": feeds, "hosts": ",".join(names)}
        yield entry | overlay.sizes(kind, len(hosts)) | {"psus": 0, "meter": False}
        return
    for each, kind, feeds in hosts:
        yield {"name": each.name, "level": "host", "feeds": feeds} | overlay.sizes(kind, 1)
