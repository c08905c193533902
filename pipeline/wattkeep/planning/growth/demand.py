"""What a site's racks and limits would draw with no controller, in a bounded number of bins."""

from dataclasses import dataclass, replace

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.planning.growth.places import Place, Rows
from wattkeep.planning.headroom import Headroom

_MOST_BINS = 120


@dataclass(frozen=True)
class Demand:
    """Arrays have a line for each bin. NaN is unknown."""

    minutes: F64
    rack_w: F64
    row_w: F64
    peak_rack_w: F64
    """What each rack adds to the site's peak, which is more than its P70."""


def measured_demand(headroom: Headroom, rows: Rows, cap_w: F64) -> Demand:
    """Minutes of like load share a bin, which has the highest of each figure among them."""
    tree = headroom.site.tree
    order = np.argsort(np.nansum(headroom.measured.p70_w, axis=1), kind="stable")
    bins = np.array_split(order, min(len(order), _MOST_BINS))
    rack_w = np.full((len(bins), len(tree.racks)), np.nan)
    row_w = np.full((len(bins), len(rows.names)), np.nan)
    for i, minutes in enumerate(bins):
        for minute in minutes.tolist():
            racks_w, devices_w = headroom.demand_w(minute, cap_w)
            rack_w[i] = np.fmax(rack_w[i], racks_w)
            row_w[i] = np.fmax(row_w[i], rows.load_w(racks_w, devices_w))
    on_racks_w = row_w[:, rows.usual - 1] - tree.load_w[~tree.is_rack].sum()
    crest = np.fmax(on_racks_w / np.maximum(np.nansum(rack_w, axis=1), 1), 1)
    full_w = tree.load_w[tree.racks] + tree.gpus[tree.racks] * cap_w
    peak_w = np.minimum(rack_w * crest[:, None], np.fmax(full_w, rack_w))
    # A rack that was off or idle throughout says nothing of what a new one would draw.
    lowest_w = tree.load_w[tree.racks] + tree.gpus[tree.racks] * tree.min_cap_w[tree.racks]
    was_idle = (np.fmax.reduce(rack_w) < lowest_w) & np.isfinite(full_w)
    peak_w[:, was_idle] = full_w[was_idle]
    return Demand(np.array([len(each) for each in bins], np.float64), rack_w, row_w, peak_w)


def demand_at(headroom: Headroom, rows: Rows, cap_w: F64) -> Demand:
    """With every GPU drawing its rack's cap, by the site file alone."""
    tree = headroom.site.tree
    gpus_w = tree.gpus[tree.racks] * cap_w
    rack_w = tree.load_w[tree.racks] + gpus_w
    device_w = headroom.other_w + headroom.summed(gpus_w[:, None])[:, 0]
    return Demand(np.ones(1), rack_w[None], rows.load_w(rack_w, device_w)[None], rack_w[None])


def with_busiest_job(demand: Demand, places: list[Place]) -> Demand:
    """Jobs move. So on small boards, the racks of these places count as the busiest of them."""
    like = [rack for place in places for rack in place.racks]
    busiest_w, row_w = np.fmax.reduce(demand.rack_w[:, like], axis=1), demand.row_w.copy()
    for place in places:
        more_w = np.nansum(busiest_w[:, None] - demand.rack_w[:, place.racks], axis=1)
        row_w[:, place.rows] += more_w[:, None] * place.weight * place.is_small
    return replace(demand, row_w=row_w)
