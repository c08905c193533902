"""What `ibnetdiscover` prints: a block for each node, with a line for each of its cables."""

import re
from collections import Counter

from wattkeep.ingest.inventory.cables.listing import CableListing, ListedCable
from wattkeep.model.errors import InputError
from wattkeep.model.fabric.cabling import End, infiniband_end, is_inside_a_switch

_NODE = re.compile(r'(Switch|Ca|Hca|Rt)\s+\d+\s+"([^"]+)"(?:\s*#\s*"(.*)")?', re.IGNORECASE)
_CABLE = re.compile(
    r'\[(\d+)\](?:\[ext \d+\])?(?:\(([0-9a-f]{1,16})\))?\s*"([^"]+)"\s*\[(\d+)\]', re.IGNORECASE
)
_GUID = re.compile(r"[SHR]-([0-9a-f]{16})", re.IGNORECASE)
_RATE = re.compile(r"\b(\d{1,2})x([A-Z]DR(?:10)?)\b(?!.*\")")
_LANE_GBPS = {"SDR": 2.5, "DDR": 5, "QDR": 10, "FDR10": 10, "FDR": 14, "EDR": 25, "HDR": 50}
_LANE_GBPS |= {"NDR": 100, "XDR": 200}


def is_ibnetdiscover(text: str) -> bool:
    return any(_NODE.match(line.strip()) for line in text.split("\n", 500)[:500])


def read_ibnetdiscover(text: str, source: str) -> CableListing:
    """It also reads the topologies of ibsim. Raises InputError."""
    described: dict[str, str] = {}
    switches, port_guids = set[str](), dict[tuple[str, str], int]()
    rows, node = list[tuple[tuple[str, str], tuple[str, str], float | None, str]](), None
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if found := _NODE.match(line):
            node = found[2]
            described[node] = node if found[3] is None else found[3]
            switches |= {node} if found[1].lower() == "switch" else set()
        elif line.startswith("["):
            if node is None or not (found := _CABLE.match(line)):
                raise InputError(
                    f"{source}:{number}: this is no cable of a node; save the file anew"
                )
            port_guids[node, found[1]] = int(found[2] or "0", 16)
            rate = _RATE.search(line)
            gbps = rate and int(rate[1]) * _LANE_GBPS.get(rate[2], 0)
            rows.append(
                ((node, found[1]), (found[3], found[4]), gbps or None, f"{source}:{number}")
            )

    names = {each: infiniband_end(described[each], "", _guid(each)).node for each in switches}
    shared = {name for name, count in Counter(names.values()).items() if count > 1}
    names |= {each: f"{_guid(each):#x}" for each, name in names.items() if name in shared}

    def end(node: str, port: str) -> End:
        if node in switches:
            return End(names[node], port)
        return infiniband_end(described[node], port, port_guids.get((node, port)) or _guid(node))

    listing = CableListing(switches={names[each]: _guid(each) for each in switches})
    for one, other, gbps, place in rows:
        if other[0] not in described:
            raise InputError(f"{place}: the file has no block for {other[0]}; it is cut short")
        if not any(is_inside_a_switch(described[each]) for each, _ in (one, other)):
            listing.cables.append(ListedCable(end(*one), end(*other), gbps, place))
    return listing


def _guid(node: str) -> int:
    return int(found[1], 16) if (found := _GUID.fullmatch(node)) else 0
