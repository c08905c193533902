"""How many of a site's places for racks can be filled with no limit passed.

Places are filled in the site's order. Where devices nest, and dual feeds pair panels off, no other
order fits more. Elsewhere one might; the answer still fits. A site that plans for the loss of a
feed fills the places on each set of supplies in turn, since an even load leaves the least idle.

Under `redundancy: shed`, the survivors of each loss must also hold the load until a cap lands, and
be within their ratings with the GPUs at their lowest limit.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wattkeep.model.arrays import F64, I64
from wattkeep.model.topology.limits import Redundancy
from wattkeep.model.topology.routes import EVEN, Routes, matches
from wattkeep.model.topology.site import Site
from wattkeep.planning.breaker_safety import cap_lands_s
from wattkeep.schema.settings import Settings


class _Bounds(NamedTuple):
    routes: Routes
    limit_w: F64
    at_lowest: bool = False
    """They hold with the GPUs at their lowest limit."""


def rack_groups(site: Site) -> list[list[int]]:
    """Places that are alike, in the order of filling. In a site of version 2, each stands alone."""
    tree = site.tree
    places = [rack for rack in tree.racks.tolist() if tree.gpus[rack]]
    if site.redundancy is None:
        groups = defaultdict(list)
        for rack in places:
            groups[tuple(sorted(tree.devices[rack].feeds)), tree.rating_w[rack]].append(rack)
        return list(groups.values())
    # A place's supplies are the boards above it whose loss decides some limit.
    losses = site.limits.losses
    routes = site.limits.usual_routes
    routes = routes.where(np.isin(routes.limit, losses.lost[losses.deciding]))
    supplies = defaultdict(list)
    for rack, board in zip(routes.source.tolist(), routes.limit.tolist(), strict=True):
        supplies[rack].append(board)
    before, turn = Counter[frozenset[int]](), {}
    for rack in places:
        turn[rack] = before[key := frozenset(supplies[rack])]
        before[key] += 1
    return [[rack] for rack in sorted(places, key=turn.__getitem__)]


def fill_tree(site: Site, budget_w: float, reserve: float, rack_w: F64, lowest_w: F64) -> I64:
    """For each of `rack_groups` and each GPU limit, how many places are filled.

    `rack_w` is the power of a rack in each group at each limit, and `lowest_w` at the lowest.
    """
    tree, groups = site.tree, rack_groups(site)
    standing_w = np.where(tree.gpus > 0, 0, tree.load_w)
    loads: list[list[tuple[tuple[int, int], float, bool]]] = [[] for _ in groups]
    left_w = []
    for kind, (routes, limit_w, at_lowest) in enumerate(_bounds(site, budget_w, 1 - reserve)):
        left_w.append(limit_w - np.abs(routes.load(standing_w, len(limit_w))))
        # A rack's own rating is no room that the places of a group share.
        is_own = (routes.limit == routes.source) & (kind == 0)
        routes = routes.where(np.isfinite(limit_w[routes.limit]) & ~is_own)
        fed, row = matches(np.array([each[0] for each in groups], np.int64), routes.source)
        columns = fed, routes.limit[row], routes.weight(EVEN)[row]
        for each, limit, weight in zip(*(column.tolist() for column in columns), strict=True):
            loads[each].append(((kind, limit), weight, at_lowest))

    room_w: dict[tuple[int, int], F64] = {}
    filled = np.zeros(rack_w.shape, np.int64)
    for group, places in enumerate(groups):
        fits = rack_w[group] <= tree.rating_w[places[0]] * (1 - reserve)
        count = np.where(fits, float(len(places)), 0)
        added = [
            (key, share * (lowest_w if low else rack_w)[group]) for key, share, low in loads[group]
        ]
        for key, added_w in added:
            room_w.setdefault(key, left_w[key[0]][key[1]])
            count = np.minimum(count, np.floor(room_w[key] / added_w + 1e-9))
        filled[group] = count = np.maximum(count, 0)
        for key, added_w in added:
            room_w[key] = room_w[key] - count * added_w
    return filled


def _bounds(site: Site, budget_w: float, usable: float) -> Iterator[_Bounds]:
    """The site's own limits come first."""
    tree, limits = site.tree, site.limits
    yield _Bounds(limits.routes(), limits.rating_w * usable)
    totals = [(tuple(range(site.domains)), min(site.limit_w, budget_w))]
    for domains, limit_w in totals + [(each.domains, each.limit_w) for each in site.buildings]:
        sources = np.flatnonzero(np.isin(tree.domain, domains) & np.isfinite(limit_w))
        ones = np.ones(len(sources), np.complex128)
        yield _Bounds(
            Routes(0 * sources, sources, ones, 0 * ones.real), np.array([limit_w * usable])
        )
    if site.redundancy is Redundancy.SHED:
        cases = limits.losses.deciding
        routes, limit = limits.losses.routes(cases), limits.losses.limit[cases]
        rating_w = limits.rating_w[limit] * usable
        yield _Bounds(routes, rating_w * bearable_load(site, Settings())[limits.device[limit]])
        yield _Bounds(routes, rating_w, at_lowest=True)


def bearable_load(site: Site, settings: Settings) -> F64:
    """The share of its limit that each device holds until a cap lands."""
    load = np.ones(len(site.tree))
    slow_s, fast_s = cap_lands_s(settings, np.array([False, True]))
    for curve, devices in site.breakers.items():
        slow, fast = (curve.load_held_for(s) / site.tree.derate[devices] for s in (slow_s, fast_s))
        load[devices] = np.where(slow > settings.dimmer.fast_trigger, fast, slow)
    return load
