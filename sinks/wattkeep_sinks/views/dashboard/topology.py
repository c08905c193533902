"""A network as rows of boxes and the wires between them, with its faults."""

from collections import defaultdict
from collections.abc import Collection
from fnmatch import fnmatchcase
from glob import escape
from typing import Any

from wattkeep.model.fabric.cabled_network import CabledNetwork
from wattkeep.model.fabric.network import Network

WIDEST_ROW = 16


def topology(network: Network, faulty: Collection[str]) -> dict[str, Any] | None:
    """`faulty` are the subjects of its open faults. None for ports that have no topology."""
    if isinstance(network, CabledNetwork):
        return _of_cables(network, faulty)
    return _of_planes(network, faulty) if network.is_computed else None


def _of_cables(network: CabledNetwork, faulty: Collection[str]) -> dict[str, Any]:
    """A wide row keeps its troubled nodes, and one box stands for the others."""
    cabling = network.cabling
    bad = {link for subject in faulty for link in network.links_of(subject)}
    troubled = {end.node for link in bad for end in cabling.cables[link][:2]}
    by_tier = defaultdict(list)
    for node in cabling.of_node:
        by_tier[cabling.tier.get(node, -1)].append(node)
    rows, box_of = [], dict[str, str]()
    for tier, nodes in sorted(by_tier.items(), reverse=True):
        room = WIDEST_ROW - (len(nodes) > WIDEST_ROW)
        drawn = set(sorted(nodes, key=lambda x: (x not in faulty, x not in troubled))[:room])
        rest = f"{len(nodes) - len(drawn):,} more " + ("hosts" if tier < 0 else f"of tier {tier}")
        box_of |= {node: node if node in drawn else rest for node in nodes}
        names = dict.fromkeys(box_of[node] for node in sorted(nodes, key=lambda x: x not in drawn))
        rows.append([{"name": name, "faulty": name in faulty} for name in names])
    wires: dict[tuple[str, str], bool] = defaultdict(bool)
    for link, (lower, upper, _) in enumerate(cabling.cables):
        wires[box_of[upper.node], box_of[lower.node]] |= link in bad
    return {"rows": rows, "wires": [[*ends, is_bad] for ends, is_bad in wires.items()]}


def _of_planes(network: Network, faulty: Collection[str]) -> dict[str, Any]:
    """The switches of one tier and plane are one box. A rack with a fault has its own."""
    planes, others = range(min(network.planes, WIDEST_ROW)), "other racks"
    parts = [subject.split("/") for subject in faulty]
    racks = [rack for rack in network.racks if any(x[0] == rack for x in parts)][: WIDEST_ROW - 1]

    def has(*pattern: str) -> bool:
        return any(len(x) == len(pattern) and all(map(fnmatchcase, x, pattern)) for x in parts)

    rows = [
        [
            {"name": f"T{tier}s of plane {p}", "faulty": has("*", f"plane{p}", f"t{tier}-*")}
            for p in planes
        ]
        for tier in (1, 0)
    ]
    rows.append([{"name": x, "faulty": has(escape(x), "host*")} for x in (*racks, others)])
    wires = [
        [f"T1s of plane {p}", f"T0s of plane {p}", has("*", f"plane{p}", "t*", "*")] for p in planes
    ]
    wires += [
        [f"T0s of plane {p}", rack, has(escape(rack), "nic*", f"plane{p}")]
        for p in planes
        for rack in (*racks, others)
    ]
    return {"rows": rows, "wires": wires}
