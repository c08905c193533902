"""A network that is given by its cables, such as InfiniBand or RoCE.

A link is a cable. Collectors tell of its two ends apart, so frames number the ends: the lower one
of link `n` is `2n`, and the upper one `2n + 1`.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import median

import numpy as np

from wattkeep.model.arrays import I64
from wattkeep.model.fabric.cabling import Cabling, infiniband_end
from wattkeep.model.fabric.network import Box, BoxKind, Network
from wattkeep.model.jobs import digest


@dataclass(frozen=True, eq=False, kw_only=True)
class CabledNetwork(Network):
    cabling: Cabling
    host_racks: Mapping[str, str]
    """Of those of its hosts that the site has."""

    @property
    def is_computed(self) -> bool:
        return False

    @cached_property
    def ports(self) -> int:
        return sum(each.lower.node not in self.cabling.switches for each in self.cabling.cables)

    @cached_property
    def links(self) -> int:
        return len(self.cabling.cables)

    @property
    def reported(self) -> int:
        return 2 * self.links

    @cached_property
    def digest(self) -> int:
        ends = (end.name for cable in self.cabling.cables for end in cable[:2])
        return digest("\n".join(ends).encode())

    @cached_property
    def _ends(self) -> Mapping[str, int]:
        ends = (end.name for cable in self.cabling.cables for end in cable[:2])
        return {name: number for number, name in enumerate(ends)}

    @cached_property
    def _links(self) -> Mapping[str, int]:
        return {self.link_name(link): link for link in range(self.links)}

    @cached_property
    def _nodes(self) -> list[str]:
        return [*self.cabling.of_node]

    @cached_property
    def _boxes(self) -> Mapping[str, Box]:
        switches = self.cabling.switches
        return {
            node: Box(BoxKind.SWITCH if node in switches else BoxKind.HOST, number)
            for number, node in enumerate(self._nodes)
        }

    def find_end(self, name: str) -> int | None:
        """By its name, or by its node's InfiniBand description and its port."""
        description, _, port = name.rpartition("/")
        return self._ends.get(name, self._ends.get(infiniband_end(description, port).name))

    def links_of(self, subject: str) -> list[int]:
        """Of a link, a host or a switch, by its name."""
        if subject in self.cabling.of_node:
            return self.cabling.of_node[subject]
        return [self._links[subject]] if subject in self._links else []

    def boxes(self, link: int) -> tuple[Box, ...]:
        lower, upper, _ = self.cabling.cables[link]
        return self._boxes[lower.node], self._boxes[upper.node]

    def box_links(self, box: Box) -> I64:
        return np.array(self.cabling.of_node[self.box_name(box)], np.int64)

    def box_name(self, box: Box) -> str:
        return self._nodes[box.number]

    def link_name(self, link: int) -> str:
        return self.cabling.link_name(link)


def cabled_network(name: str, cabling: Cabling, racks: Mapping[str, str]) -> CabledNetwork:
    """`racks` gives the rack of each host of the site."""
    own = {host: racks[host] for host in cabling.hosts if host in racks}
    nics = Counter(own[each.lower.node] for each in cabling.cables if each.lower.node in own)
    gbps = median(each.gbps for each in cabling.cables)
    return CabledNetwork(
        name, 1, gbps, tuple(nics), tuple(nics.values()), cabling=cabling, host_racks=own
    )
