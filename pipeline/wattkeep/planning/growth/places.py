"""Where one more rack could go, and what a watt of it would put on each limit.

A *place* is beside a rack that stands: on the same feeds and lines. PDUs and branch breakers that
serve that rack alone are taken to come with the new one, so they limit nothing.

A *row* is one of `Headroom`'s devices. Under `redundancy: shed`, a row follows for each way in
which a lost board would add to one of those.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.topology.devices import Level
from wattkeep.model.topology.limits import Redundancy
from wattkeep.model.topology.routes import EVEN, Routes
from wattkeep.model.topology.tree import Tree
from wattkeep.planning.headroom import Headroom

_FEW_RACKS = 8


class RackKind(NamedTuple):
    platform: str
    """Empty where the hardware is unknown."""
    level: str
    gpus: int
    max_cap_w: float


@dataclass(frozen=True, eq=False)
class Place:
    racks: list[int]
    """Those that stand there, as positions in `tree.racks`."""
    kind: RackKind
    feeds: tuple[str, ...]
    rows: I64
    weight: F64
    is_small: Bools
    """For each of `rows`, whether it feeds so few racks that one job may hold them all."""


class Rows:
    def __init__(self, headroom: Headroom) -> None:
        self.site = site = headroom.site
        tree, limits = site.tree, site.limits
        self.usual = len(headroom.names)
        """How many hold while nothing has failed."""
        self._cases = np.zeros(0, np.int64)
        self.of_case: I64 = self._cases
        """For each further row, the device or line that it is of."""
        self.names = [*headroom.names]
        if site.redundancy is Redundancy.SHED:
            self._cases = limits.losses.deciding
            self.of_case, lost = limits.losses.limit[self._cases], limits.losses.lost[self._cases]
            pairs = zip(self.of_case.tolist(), lost.tolist(), strict=True)
            self.names += [f"{limits.names[i]}/without {tree.names[gone]}" for i, gone in pairs]
            self._case_routes = limits.losses.routes(self._cases)
        self.limit_w: F64 = np.append(headroom.limit_w, limits.rating_w[self.of_case])
        totals = np.full(self.usual - len(limits), -1)
        self.device: I64 = np.concatenate([limits.device, totals, limits.device[self.of_case]])
        """Whose limit each row is, or -1 for a building's or the site's."""
        self._comes_with_rack = _serves_one_rack(tree)
        self.is_shared: Bools = np.isfinite(self.limit_w) & (
            (self.device < 0) | ~self._comes_with_rack[self.device]
        )

    def load_w(self, rack_w: F64, device_w: F64) -> F64:
        """Of each row, from the power of racks and of `Headroom`'s devices."""
        if not len(self._cases):
            return device_w
        tree = self.site.tree
        own_w = tree.load_w.copy()
        own_w[tree.racks] = rack_w
        after_w = np.abs(self._case_routes.load(own_w, len(self._cases)))
        moved_w = after_w - self.site.limits.load_w(own_w)[self.of_case]
        return np.append(device_w, device_w[self.of_case] + moved_w)

    def places(self) -> list[Place]:
        site, tree = self.site, self.site.tree
        routes = self.routes()
        routes = routes.where(self.is_shared[routes.limit] & (tree.gpus[routes.source] > 0))
        routes = routes.where(np.lexsort((routes.limit, routes.source)))
        weights = routes.weight(EVEN).round(9)
        is_small = np.bincount(routes.limit, minlength=len(self.names)) <= _FEW_RACKS
        is_small &= (self.device >= 0) & (tree.parent[self.device] >= 0)
        firsts, stops = (np.searchsorted(routes.source, tree.racks, x) for x in ("left", "right"))
        found: dict[tuple[RackKind, bytes, bytes], Place] = {}
        for position in np.flatnonzero(tree.gpus[tree.racks]).tolist():
            rack, own = tree.devices[tree.racks[position]], slice(firsts[position], stops[position])
            platform = rack.platform or (site.platform.name if site.platform else "")
            kind = RackKind(platform, rack.level.label, rack.gpus, rack.max_cap_w)
            rows, weight = routes.limit[own], weights[own]
            if (key := (kind, rows.tobytes(), weight.tobytes())) not in found:
                feeds = self._shared_feeds(rack.feeds)
                found[key] = Place([], kind, feeds, rows, weight, is_small[rows])
            found[key].racks.append(position)
        return [*found.values()]

    def routes(self) -> Routes:
        """To every row."""
        site, tree = self.site, self.site.tree
        parts = [site.limits.routes()]
        groups = [*(each.domains for each in site.buildings), tuple(range(site.domains))]
        for row, domains in enumerate(groups, len(site.limits)):
            racks = tree.racks[np.isin(tree.domain[tree.racks], domains)]
            ones = np.ones(len(racks), np.complex128)
            parts.append(Routes(np.full(len(racks), row), racks, ones, 0 * ones.real))
        if len(self._cases):
            parts.append(self._case_routes._replace(limit=self._case_routes.limit + self.usual))
        return Routes.joined(parts)

    def _shared_feeds(self, feeds: tuple[str, ...]) -> tuple[str, ...]:
        tree, found = self.site.tree, list[str]()
        for name in feeds:
            is_own = self._comes_with_rack[at := tree.index[name]]
            found += self._shared_feeds(tree.devices[at].feeds) if is_own else [name]
        return tuple(dict.fromkeys(found))


def by_kind(places: list[Place]) -> dict[RackKind, list[Place]]:
    """The kind with the most GPUs comes first."""
    kinds = defaultdict(list)
    for place in places:
        kinds[place.kind].append(place)
    ranked = sorted(kinds, key=lambda k: -k.gpus * sum(len(each.racks) for each in kinds[k]))
    return {kind: kinds[kind] for kind in ranked}


def _serves_one_rack(tree: Tree) -> Bools:
    """Racks, and the PDUs and branch breakers that feed one rack and nothing else."""
    children = np.bincount(tree.edge_feed, minlength=len(tree))
    is_small = np.isin(tree.level, [Level.PDU, Level.BRANCH]) & (children == 1)
    is_small &= ~np.isin(np.arange(len(tree)), tree.roots)
    serves = tree.is_rack.copy()
    for layer in tree.layers[:-1]:
        serves[layer.feed] |= is_small[layer.feed] & serves[layer.child]
    return serves
