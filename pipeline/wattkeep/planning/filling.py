"""How many of a site's places for racks can be filled with no device over its rating.

Places are filled in the site's order. Where devices nest, and dual feeds pair panels off, no other
order fits more. Where they join panels in a ring, one might; the answer still fits.
"""

from collections import Counter, defaultdict

import numpy as np

from wattkeep.model.arrays import F64, I64
from wattkeep.model.topology.site import Site


def rack_groups(site: Site) -> dict[tuple[tuple[str, ...], float], list[str]]:
    """Places that are alike: on the same feeds, with the same rating."""
    groups = defaultdict(list)
    for device in (site.tree.devices[rack] for rack in site.tree.racks):
        if device.gpus:
            groups[tuple(sorted(device.feeds)), device.rating_w].append(device.name)
    return groups


def fill_tree(site: Site, budget_w: float, reserve: float, rack_w: F64) -> I64:
    """For each of `rack_groups` and each power of a rack, how many are filled."""
    tree, usable = site.tree, 1 - reserve
    standing_w = tree.sum_up(np.where(tree.gpus > 0, 0, tree.load_w))
    room_w: dict[object, F64] = {}
    above_msb: dict[int, list[object]] = defaultdict(list)
    everything = tuple(range(site.domains))
    totals = [(everything, min(site.limit_w, budget_w))]
    for i, (domains, limit_w) in enumerate(
        totals + [(b.domains, b.limit_w) for b in site.buildings]
    ):
        left_w = limit_w * usable - standing_w[tree.msbs[list(domains)]].sum()
        room_w["total", i] = np.full(len(rack_w), left_w)
        for domain in domains:
            above_msb[domain].append(("total", i))

    filled = []
    for (feeds, rating_w), places in rack_groups(site).items():
        shares: Counter[object] = Counter()
        for board in (tree.index[feed] for feed in feeds):
            shares.update(above_msb[int(tree.domain[board])])
            while board >= 0:
                shares[board] += 1
                if board not in room_w:
                    left_w = tree.rating_w[board] * usable - standing_w[board]
                    room_w[board] = np.full(len(rack_w), left_w)
                board = int(tree.parent[board])
        count = np.where(rack_w <= rating_w * usable, float(len(places)), 0)
        for device, share in shares.items():
            count = np.minimum(count, np.floor(room_w[device] * len(feeds) / share / rack_w + 1e-9))
        count = np.maximum(count, 0)
        for device, share in shares.items():
            room_w[device] -= count * rack_w * share / len(feeds)
        filled.append(count)
    return np.array(filled, np.int64).reshape(-1, len(rack_w))
