"""The supply graph, as arrays.

1. A *domain* is a connected part of the graph. Its *head* is its one root, such as an MSB, or else
   a device of the level `domain` that is put above its roots.
2. A domain's devices lie side by side, head first, and each after those that feed it. So a domain
   is a slice, and any set of domains is again a `Tree` that one numpy pass can serve.
3. An *edge* joins a device to one of its feeds. A rack's edge is also called a *shelf*. *Shares*
   say, for each edge, how much of its device's load it carries.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np

from wattkeep.model.arrays import C128, F32, F64, I64, Bools
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.domains import join_roots
from wattkeep.model.topology.wiring import ALL_LINES, LINES, line_shares

# These keep their depth when a level above them is skipped, since frames follow a site's order.
_LEAST_DEPTH = {Level.SB: 1, Level.RPP: 2}
_RACK_DEPTH = 1 << 30
_ALWAYS_COUNTED = (Level.MSB, Level.SB, Level.RPP, Level.RACK)


class Layer(NamedTuple):
    """Devices of one depth, and their edges."""

    devices: I64
    edges: I64 | slice
    child: I64
    feed: I64


class EdgeWiring(NamedTuple):
    """How each edge loads the lines of its feed. Exactly one of these holds for an edge."""

    passes: Bools
    """Each line of the device hangs on the same line of the feed."""
    per_w: C128
    """Edges × lines: what a watt of the device puts on each."""
    unknown: Bools


@dataclass(frozen=True, eq=False)
class Tree:
    devices: tuple[Device, ...]
    """By domain, and within one by depth. `build_tree` makes that order."""

    def __len__(self) -> int:
        return len(self.devices)

    def part(self, domains: Sequence[int]) -> "Tree":
        if list(domains) == list(range(len(self.heads))):
            return self
        bounds = self.domain_bounds
        return Tree(tuple(d for i in domains for d in self.devices[bounds[i] : bounds[i + 1]]))

    def _floats(self, field: str) -> F64:
        return np.array([getattr(device, field) for device in self.devices], np.float64)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(device.name for device in self.devices)

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.names)}

    @cached_property
    def level(self) -> I64:
        return self._floats("level").astype(np.int64)

    @cached_property
    def is_rack(self) -> Bools:
        return np.isin(self.level, [each for each in Level if each.is_rack])

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many devices each level has."""
        found = Counter(device.level for device in self.devices)
        del found[Level.DOMAIN]
        return {each.label: found[each] for each in Level if found[each] or each in _ALWAYS_COUNTED}

    @cached_property
    def parent(self) -> I64:
        """The first feed; -1 for a head."""
        return np.array([self.index[d.feeds[0]] if d.feeds else -1 for d in self.devices], np.int64)

    @cached_property
    def rating_w(self) -> F64:
        return self._floats("rating_w")

    @cached_property
    def derate(self) -> F64:
        return self._floats("derate")

    @cached_property
    def load_w(self) -> F64:
        return self._floats("load_w")

    @cached_property
    def metered(self) -> Bools:
        return self._floats("metered").astype(np.bool_)

    @cached_property
    def sensorless(self) -> Bools:
        """The racks with no meter and no PSUs, which only their GPUs measure."""
        known_gpus = (self.gpus > 0) & np.isfinite(self.max_cap_w)
        return np.asarray(known_gpus & ~self.metered & (self.psus == 0))

    @cached_property
    def gpus(self) -> I64:
        """Of racks; zero above them."""
        return self._floats("gpus").astype(np.int64)

    @cached_property
    def min_cap_w(self) -> F64:
        return self._floats("min_cap_w")

    @cached_property
    def max_cap_w(self) -> F64:
        return self._floats("max_cap_w")

    @cached_property
    def psus(self) -> I64:
        return self._floats("psus").astype(np.int64)

    @cached_property
    def psu_rating_w(self) -> F64:
        return self._floats("psu_rating_w")

    @cached_property
    def phased(self) -> I64:
        """The boards that have three lines, each with a limit of its own."""
        return np.flatnonzero((self._floats("phases") == len(LINES)) & ~self.is_rack)

    @cached_property
    def heads(self) -> I64:
        return np.flatnonzero(self.parent < 0)

    @cached_property
    def roots(self) -> I64:
        """Where power enters the site."""
        joins = self.level == Level.DOMAIN
        return np.flatnonzero(np.where(self.parent < 0, ~joins, joins[self.parent]))

    @cached_property
    def domain_rating_w(self) -> F64:
        """For each domain, the ratings of its roots together, less those that stand by."""
        roots = self.roots
        in_use = self.sum_up(self.is_rack.astype(np.float64))[roots] > 0
        in_use |= self.parent[roots] < 0
        ratings_w = np.where(in_use, self.rating_w[roots], 0)
        return np.asarray(np.bincount(self.domain[roots], ratings_w, len(self.heads)), np.float64)

    @cached_property
    def racks(self) -> I64:
        return np.flatnonzero(self.is_rack)

    @cached_property
    def domain(self) -> I64:
        return np.repeat(np.arange(len(self.heads)), np.diff(self.domain_bounds))

    @cached_property
    def domain_bounds(self) -> list[int]:
        return [*self.heads.tolist(), len(self)]

    @cached_property
    def _children(self) -> list[int]:
        """In the order of their edges: racks first, so that shelves are a slice."""
        return [*self.racks.tolist(), *np.flatnonzero(~self.is_rack).tolist()]

    @cached_property
    def edge_child(self) -> I64:
        counts = [len(self.devices[child].feeds) for child in self._children]
        return np.repeat(np.array(self._children, np.int64), counts)

    @cached_property
    def edge_feed(self) -> I64:
        feeds = (feed for child in self._children for feed in self.devices[child].feeds)
        return np.fromiter((self.index[feed] for feed in feeds), np.int64)

    @cached_property
    def edge_weight(self) -> F64:
        devices = (self.devices[child] for child in self._children)
        weights = (w for each in devices for w in each.shares or [1.0] * len(each.feeds))
        return np.fromiter(weights, np.float64)

    @cached_property
    def edge_wiring(self) -> EdgeWiring:
        passes, unknown = np.zeros((2, len(self.edge_child)), np.bool_)
        per_w = np.zeros((len(self.edge_child), len(LINES)), np.complex128)
        devices = (self.devices[child] for child in self._children)
        edges = ((d, cords) for d in devices for cords in d.cords or [()] * len(d.feeds))
        for edge, (device, cords) in enumerate(edges):
            # A UPS's rectifier draws evenly, whatever its output does.
            if cords or (device.level is Level.UPS and device.phases != 1):
                per_w[edge] = line_shares(cords or [ALL_LINES])
            elif device.level.is_rack or device.phases == 1:
                unknown[edge] = True
            else:
                passes[edge] = True
        return EdgeWiring(passes, per_w, unknown)

    @cached_property
    def shelves(self) -> slice:
        """Among the edges."""
        return slice(np.count_nonzero(self.is_rack[self.edge_child]))

    @cached_property
    def shelf_rack(self) -> I64:
        return self.edge_child[self.shelves]

    @cached_property
    def shelf_feed(self) -> I64:
        return self.edge_feed[self.shelves]

    @cached_property
    def shelf_psus(self) -> I64:
        return self.psus[self.shelf_rack] // np.bincount(self.shelf_rack)[self.shelf_rack]

    @cached_property
    def psu_shelf(self) -> I64:
        return np.repeat(np.arange(len(self.shelf_rack)), self.shelf_psus)

    @cached_property
    def usual_shares(self) -> F64:
        """While nothing has failed."""
        return self.shares(np.ones(len(self.edge_child)))

    @cached_property
    def even_shares(self) -> F64:
        """As if each device drew equally from all its feeds."""
        return 1.0 / np.bincount(self.edge_child)[self.edge_child]

    def shares(self, working: F64) -> F64:
        """`working` counts each edge's sound PSUs, or is 1 for a live edge that has none."""
        return split_load(self.edge_child, self.edge_weight, working)

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """From the racks up to the heads: the order in which sums climb."""
        depth = np.array(list(_depths(self.devices).values()), np.int64)
        layers = [Layer(self.racks, self.shelves, self.shelf_rack, self.shelf_feed)]
        for at in np.unique(depth[~self.is_rack])[::-1]:
            edges = np.flatnonzero(depth[self.edge_child] == at)
            ends = self.edge_child[edges], self.edge_feed[edges]
            layers.append(Layer(np.flatnonzero(depth == at), edges, *ends))
        return tuple(layers)

    def cut_off(self, failed: Bools) -> Bools:
        """The failed devices, and all that they leave without a feed."""
        dead = failed.copy()
        for layer in reversed(self.layers[:-1]):
            live_feeds = np.bincount(layer.child, ~dead[layer.feed], len(self))
            dead[layer.devices] |= live_feeds[layer.devices] == 0
        return dead

    def by_domain(self, devices: I64, keep: Bools) -> list[I64]:
        """Positions in `devices`, which rise, split by domain. Only those to keep are given."""
        rows = np.flatnonzero(keep)
        parts = np.split(rows, np.searchsorted(devices[rows], self.heads[1:]))
        return [part for part in parts if len(part)]

    def is_a_limit(self, racks: I64, limit_w: F64 | F32) -> Bools:
        """Whether the GPUs of each rack can be set to that, give or take a watt of rounding."""
        return (self.min_cap_w[racks] - 1 <= limit_w) & (limit_w <= self.max_cap_w[racks] + 1)

    def sum_up(self, own: F64 | I64, shares: F64 | None = None) -> F64:
        """Each device's own amount plus that of everything under it."""
        shares = self.usual_shares if shares is None else shares
        total: F64 = own.astype(np.float64)
        for layer in self.layers[:-1]:
            total += np.bincount(layer.feed, total[layer.child] * shares[layer.edges], len(self))
        return total

    def sum_under(self, own: F64, shares: F64, amounts: F64, known: Bools) -> F64:
        """Like `sum_up`, but racks and `known` boards pass their `amounts` up, not their sums."""
        racks, *boards = self.layers[:-1] or self.layers
        under = own + np.bincount(racks.feed, amounts[racks.child] * shares[racks.edges], len(self))
        for layer in boards:
            passed = np.where(known[layer.child], amounts[layer.child], under[layer.child])
            under += np.bincount(layer.feed, passed * shares[layer.edges], len(self))
        return under


def split_load(load: I64, weight: F64, working: F64) -> F64:
    """The share of each edge, where `load` says whose it is. All zero for a load with no feed."""
    carrying = weight * working
    # Feeds that stand by share the load once the others are gone.
    carrying = np.where(np.bincount(load, carrying)[load] > 0, carrying, working)
    total = np.bincount(load, carrying)[load]
    return carrying / np.where(total > 0, total, 1)


def _depths(devices: Sequence[Device]) -> dict[str, int]:
    """For devices that each come after their feeds."""
    depth: dict[str, int] = {}
    for device in devices:
        if device.level.is_rack or not device.feeds:
            depth[device.name] = _RACK_DEPTH if device.feeds else 0
        else:
            below_feeds = 1 + max(depth[feed] for feed in device.feeds)
            depth[device.name] = max(below_feeds, _LEAST_DEPTH.get(device.level, 0))
    return depth


def build_tree(devices: Sequence[Device]) -> Tree:
    """Put devices, whose feeds are known to be sound, in the order that a tree keeps."""
    joined = join_roots(devices)
    by_name = {device.name: device for device in joined}
    feeds_first = TopologicalSorter({d.name: d.feeds for d in joined}).static_order()
    depth = _depths([by_name[name] for name in feeds_first])
    by_depth = sorted(joined, key=lambda device: depth[device.name])
    domain: dict[str, int] = {}
    for device in by_depth:
        domain[device.name] = domain[device.feeds[0]] if device.feeds else len(domain)
    return Tree(tuple(sorted(by_depth, key=lambda device: domain[device.name])))
