"""One numbering of all that a new job needs room under, and of the racks beneath each.

The limits are the site's devices, then its lines, then the site itself and its buildings.
"""

from functools import cached_property

import numpy as np

from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.jobs import digest
from wattkeep.model.topology.routes import EVEN, Routes, find_routes
from wattkeep.model.topology.site import SITE, Site


class RoomLayout:
    def __init__(self, site: Site) -> None:
        self.site, tree, limits = site, site.tree, site.limits
        self.first_group = limits.real
        self.names = (*limits.names[: limits.real], SITE, *(each.name for each in site.buildings))
        self.digest = digest(*(name.encode() for name in self.names))
        self.racks: I64 = np.flatnonzero(tree.gpus)
        """The devices that hold GPUs."""
        domain = tree.domain[limits.device[: limits.real]]
        order = np.argsort(domain, kind="stable")
        self.of_domain: list[I64] = np.split(order, np.flatnonzero(np.diff(domain[order])) + 1)
        """The limits of each domain, in the order in which its reports have them."""

    @cached_property
    def rack_of_host(self) -> dict[str, int]:
        """A position among `racks`. A rack also answers to its own name, as if it were one host."""
        racks = {self.site.tree.names[rack]: i for i, rack in enumerate(self.racks.tolist())}
        return racks | {host: racks[at] for host, at in self.site.hosts.items() if at in racks}

    def find_rack(self, host: str) -> int | None:
        """A scheduler's name for a host may end in a domain."""
        rack = self.rack_of_host.get(host)
        return self.rack_of_host.get(host.partition(".")[0]) if rack is None else rack

    @cached_property
    def usual_loads(self) -> tuple[I64, I64, F64]:
        """Rows of a rack, a limit, and what a watt in that rack adds to it. Sorted by rack."""
        return self._loads(self.site.limits.usual_routes)

    @cached_property
    def _possible_loads(self) -> tuple[I64, I64, F64]:
        """Through standby feeds too."""
        tree = self.site.tree
        return self._loads(find_routes(tree, np.ones(len(tree.edge_child))))

    def first_above(self, marked: Bools) -> I64:
        """For each rack, the first marked limit that can feed it, or -1."""
        rack, limit, _ = self._possible_loads
        first = np.full(len(self.racks), len(self.names))
        np.minimum.at(first, rack[marked[limit]], limit[marked[limit]])
        return np.where(first < len(self.names), first, -1)

    def _loads(self, routes: Routes) -> tuple[I64, I64, F64]:
        site = self.site
        routes = routes.where(site.tree.gpus[routes.source] > 0)
        rows = [(np.searchsorted(self.racks, routes.source), routes.limit, routes.weight(EVEN))]
        groups = range(site.domains), *(each.domains for each in site.buildings)
        for group, domains in enumerate(groups, self.first_group):
            racks = np.flatnonzero(np.isin(site.tree.domain[self.racks], domains))
            rows.append((racks, np.full(len(racks), group), np.ones(len(racks))))
        rack, limit, weight = map(np.concatenate, zip(*rows, strict=True))
        order = np.argsort(rack, kind="stable")
        return rack[order], limit[order], weight[order]
