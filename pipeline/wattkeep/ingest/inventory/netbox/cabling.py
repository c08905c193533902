"""Follows NetBox's cables, from its panels down to the devices that feed nothing.

A feed is one device with the PDU that it is cabled to, under the PDU's name, since that is what
its readings go by. Whatever no cable reaches is left out, with a warning.
"""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wattkeep.ingest.inventory.netbox.records import Feed, Inventory, Outlet, Port
from wattkeep.model.names import first_few
from wattkeep.schema.site.entries import UNKNOWN

_LINE_OF_LEG = {"A": "L1", "B": "L2", "C": "L3"}
_UNTOUCHED = {(120, 15), (120, 20)}
"""The volts and amps with which NetBox's form for a feed opens, now and in earlier versions."""
# Under this voltage a PDU's outlets mostly lie between two lines, and NetBox names only one.
_LEAST_WYE_V = 300


class Cord(NamedTuple):
    supply: str
    line: str
    """Empty where it is not known."""


@dataclass
class Cabling:
    boards: list[dict[str, Any]] = field(default_factory=list)
    """As a site file lists them."""
    cords: dict[Port, Cord] = field(default_factory=dict)
    """Of the devices that feed nothing."""
    feeds_of_rack: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    warnings: list[str] = field(default_factory=list)


def follow_cables(inventory: Inventory) -> Cabling:
    found, doubts = Cabling(), defaultdict(list)
    outlets = _outlets_by_inlet(inventory)
    waiting: deque[tuple[Port, str, bool]] = deque()
    found.boards += [
        {"name": panel, "level": "rpp", "rating": UNKNOWN}
        for panel in dict.fromkeys(feed.panel for feed in inventory.feeds)
    ]
    feed_names = Counter(feed.name for feed in inventory.feeds)
    inlets = Counter(inlet.device for inlet in outlets)

    def name_of(inlet: Port) -> str:
        return inlet.device if inlets[inlet.device] <= 1 else f"{inlet.device}-{inlet.name}"

    for feed in inventory.feeds:
        if feed.status != "active" or not feed.ports:
            doubts["has no cable" if feed.status == "active" else "is not active"].append(feed.name)
            continue
        # With only the feeds to go by, each is taken to end in a PDU.
        is_pdu = len(feed.ports) == 1 and (feed.ports[0] in outlets or not inventory.equipment)
        name = feed.name if feed_names[feed.name] == 1 else f"{feed.panel}-{feed.name}"
        name = name_of(feed.ports[0]) if is_pdu else name
        entry = {"name": name, "level": "pdu" if is_pdu else "branch", "parent": feed.panel}
        found.boards.append(entry | _rating(feed, found.warnings))
        found.feeds_of_rack[feed.rack].append(name)
        has_legs = feed.is_three_phase and feed.voltage_v >= _LEAST_WYE_V
        if feed.is_three_phase and not has_legs:
            doubts["low voltage"].append(feed.name)
        for port in feed.ports:
            if is_pdu:
                waiting.append((port, name, has_legs))
            else:
                _plug(found, waiting, outlets, port, name_of(port), Cord(name, ""))
    while waiting:
        inlet, name, has_legs = waiting.popleft()
        # Taking the outlets out ends a loop of cables too.
        for outlet in outlets.pop(inlet, ()):
            cord = Cord(name, _LINE_OF_LEG.get(outlet.leg.upper(), "") * has_legs)
            for port in outlet.ports:
                _plug(found, waiting, outlets, port, name_of(port), cord)

    for fault in ("has no cable", "is not active"):
        if names := doubts[fault]:
            found.warnings.append(f"a feed that {fault} is left out: {first_few(names)}")
    if names := doubts["low voltage"]:
        found.warnings.append(
            f"the voltage of {first_few(names)} is taken as from line to line. Outlets there may "
            "lie between two lines, so their wiring is left open"
        )
    return found


def _plug(
    found: Cabling,
    waiting: deque[tuple[Port, str, bool]],
    outlets: dict[Port, list[Outlet]],
    port: Port,
    name: str,
    cord: Cord,
) -> None:
    """A port of a load is a cord. One that feeds outlets, as a power strip's does, is a board."""
    if port not in outlets:
        found.cords[port] = cord
        return
    entry = {"name": name, "level": "pdu", "parent": cord.supply, "rating": UNKNOWN, "meter": False}
    found.boards.append(entry | ({"lines": cord.line} if cord.line else {}))
    waiting.append((port, name, False))


def _outlets_by_inlet(inventory: Inventory) -> dict[Port, list[Outlet]]:
    """An outlet that names no inlet is on its device's only one."""
    cabled = [port for feed in inventory.feeds for port in feed.ports]
    cabled += [port for outlet in inventory.outlets for port in outlet.ports]
    ports, outlets = defaultdict(list), defaultdict(list)
    for port in dict.fromkeys([*inventory.draw_w, *cabled]):
        ports[port.device].append(port.name)
    for outlet in inventory.outlets:
        only = ports[outlet.device][0] if len(ports[outlet.device]) == 1 else ""
        outlets[Port(outlet.device, outlet.inlet or only)].append(outlet)
    return dict(outlets)


def _rating(feed: Feed, warnings: list[str]) -> dict[str, Any]:
    if (feed.voltage_v, feed.current_a) in _UNTOUCHED and not feed.is_three_phase:
        warnings.append(
            f"the feed {feed.name} has NetBox's default of {feed.voltage_v:g} V and "
            f"{feed.current_a:g} A, so its rating counts as unknown"
        )
        return {"rating": UNKNOWN}
    return {
        "rating": f"{feed.current_a:g}A",
        "derate": feed.derate,
        "voltage": f"{feed.voltage_v:g}V",
        "phases": 3 if feed.is_three_phase else 1,
    }
