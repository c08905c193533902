"""A fabric as it is cabled: switches, hosts, and the cables between their ports.

Only switches forward. A switch with a host is a *leaf*, of tier 0, and any other's tier is its
distance from a leaf. A switch's *uplinks* are its cables to switches of no lower tier.

A leaf or a pod that has no hosts yet would so lie above the spines. It is known by joining no
leaves that were not joined below it, and its tier counts downward instead.
"""

import re
from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_MANAGED_SWITCH = re.compile(r"MF0;([^:]+):.*")
_WORDS_OF_A_PRODUCT = 3


class End(NamedTuple):
    node: str
    port: str

    @property
    def name(self) -> str:
        return f"{self.node}/{self.port}"


class Cable(NamedTuple):
    lower: End
    """A host's end, or that of the switch which is nearer to the hosts."""
    upper: End
    gbps: float


@dataclass(frozen=True, eq=False)
class Cabling:
    switches: Mapping[str, int]
    """Each with its InfiniBand GUID, or 0."""
    cables: tuple[Cable, ...]
    """Those of hosts first. `build_cabling` makes that order."""

    @cached_property
    def of_node(self) -> Mapping[str, list[int]]:
        found = defaultdict(list)
        for link, cable in enumerate(self.cables):
            found[cable.lower.node].append(link)
            found[cable.upper.node].append(link)
        return dict(found)

    @cached_property
    def hosts(self) -> tuple[str, ...]:
        return tuple(node for node in self.of_node if node not in self.switches)

    @cached_property
    def tier(self) -> Mapping[str, int]:
        """Of each switch."""
        return _tiers(self.switches, self.cables)

    @cached_property
    def uplinks(self) -> Mapping[str, list[int]]:
        """Of each node. All of a host's cables are uplinks."""
        found: dict[str, list[int]] = {node: [] for node in self.of_node}
        for link, (lower, upper, _) in enumerate(self.cables):
            found[lower.node].append(link)
            if self.tier.get(lower.node) == self.tier[upper.node]:
                found[upper.node].append(link)
        return found

    @cached_property
    def top_down(self) -> list[str]:
        """Every node, after all those of a higher tier."""
        return sorted(self.of_node, key=lambda node: -self.tier.get(node, -1))

    def climbs(self, link: int) -> bool:
        lower, upper, _ = self.cables[link]
        return self.tier.get(lower.node, -1) < self.tier[upper.node]

    def link_name(self, link: int) -> str:
        """A host's cable goes by the host's port."""
        lower, upper, _ = self.cables[link]
        return f"{lower.name}:{upper.name}" if lower.node in self.switches else lower.name

    def switch_end(self, link: int) -> End:
        """Where the cable is switched off."""
        lower, upper, _ = self.cables[link]
        return lower if lower.node in self.switches else upper

    def bandwidth(self, out: Set[int]) -> dict[str, float]:
        """For each node, the share of its bandwidth to the top that is left without these."""
        left: dict[str, float] = {}
        for node in self.top_down:
            whole = usable = 0.0
            for link in self.uplinks[node]:
                _, upper, gbps = self.cables[link]
                whole += gbps
                usable += gbps * (link not in out) * (left[upper.node] if self.climbs(link) else 1)
            left[node] = usable / whole if whole else 1.0
        return left


def build_cabling(switches: Mapping[str, int], cables: Collection[Cable]) -> Cabling:
    """Each cable has a switch at one end at least. The same cables in any order give the same."""
    tier = _tiers(switches, cables)

    def turned(cable: Cable) -> Cable:
        lower, upper = sorted(cable[:2], key=lambda end: (tier.get(end.node, -1), end))
        return Cable(lower, upper, cable.gbps)

    ordered = sorted(map(turned, cables), key=lambda each: (tier.get(each.lower.node, -1), each))
    return Cabling({name: switches[name] for name in sorted(tier)}, tuple(ordered))


def _tiers(switches: Collection[str], cables: Collection[Cable]) -> dict[str, int]:
    neighbours = defaultdict(set)
    for one, other, _ in cables:
        neighbours[one.node].add(other.node)
        neighbours[other.node].add(one.node)
    depth = {node: -1 for node in neighbours if node not in switches}
    waiting, tier = deque(depth), dict(depth)
    leaves_below: dict[str, frozenset[str]] = {}
    while waiting:
        node = waiting.popleft()
        for each in neighbours[node]:
            if each not in depth:
                depth[each] = depth[node] + 1
                waiting.append(each)
        if depth[node] > 0:
            nearer = {each for each in neighbours[node] if depth[each] < depth[node]}
            below = [leaves_below.get(each, frozenset()) for each in nearer]
            leaves = frozenset[str]().union(*below)
            is_like_a_leaf = (nearer <= neighbours[leaf] for leaf in leaves)
            if depth[node] > 1 and (leaves in below or any(is_like_a_leaf)):
                tier[node] = max(min(tier[each] for each in nearer) - 1, 0)
            else:
                tier[node], leaves_below[node] = depth[node], leaves
        elif depth[node] == 0:
            tier[node], leaves_below[node] = 0, frozenset([node])
    return {node: tier.get(node, 0) for node in neighbours if node in switches}


def infiniband_end(description: str, port: str, guid: int = 0) -> End:
    """From a node's description, such as `gpu01 mlx5_0` or `MF0;leaf1:MQM8700/U1`.

    One that only names a product is shared by many, so the GUID stands for it.
    """
    if managed := _MANAGED_SWITCH.fullmatch(description):
        return End(managed[1], port)
    if not 0 < len(words := description.split()) < _WORDS_OF_A_PRODUCT:
        return End(f"{guid:#x}", port)
    return End(words[0], "/".join([*words[1:], port]))


def is_inside_a_switch(description: str) -> bool:
    """A Quantum switch shows its engine for collectives as a host, which would make it a leaf."""
    return "aggregation node" in description.lower()
