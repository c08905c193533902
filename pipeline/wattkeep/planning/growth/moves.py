"""The moves of racks or hosts that take most off the tightest limit, one after another.

A move counts only if every limit that it adds to stays under where that limit was.
"""

from typing import Any, NamedTuple

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.planning.growth.demand import Demand
from wattkeep.planning.growth.places import Place, Rows

_MOST_MOVES, _RACKS_TRIED, _PLACES_TRIED = 5, 8, 64
_WORTH_A_MOVE = 0.005
"""Of the tightest limit."""


class _Move(NamedTuple):
    highest_load: float
    """Of the tightest limit and of those that the move adds to, after it."""
    rack: int
    source: Place
    target: Place
    load_w: F64


def best_moves(rows: Rows, places: list[Place], demand: Demand) -> list[dict[str, Any]]:
    tree = rows.site.tree
    load_w, rack_w = (np.nan_to_num(x, nan=0).max(axis=0) for x in (demand.row_w, demand.rack_w))
    # A loss of a feed is left to `with_dimmer`: a site that sheds is meant to be over then.
    counts = rows.is_shared & (np.arange(len(load_w)) < rows.usual)
    limit_w = np.where(counts, rows.limit_w, np.inf)
    unmoved = {rack: place for place in places for rack in place.racks}
    found: list[dict[str, Any]] = []
    while len(found) < _MOST_MOVES:
        load = load_w / limit_w
        tightest = int(load.argmax())
        under = [rack for rack, place in unmoved.items() if tightest in place.rows]
        under.sort(key=lambda rack: -rack_w[rack])
        # Large and small alike, since a large one may only move the trouble.
        tried = under[:: len(under) // _RACKS_TRIED + 1]
        roomy = sorted(places, key=lambda each: load[each.rows].max(initial=0))[:_PLACES_TRIED]
        moves = (
            _moved(load_w, limit_w, tightest, rack, rack_w[rack], unmoved[rack], target)
            for rack in tried
            for target in roomy
            if target.kind == unmoved[rack].kind
        )
        best = min(moves, key=lambda each: each.highest_load, default=None)
        if best is None or best.highest_load > load[tightest] - _WORTH_A_MOVE:
            break
        found.append(
            {
                "move": tree.names[tree.racks[best.rack]],
                "beside": tree.names[tree.racks[best.target.racks[0]]],
                "feeds": best.target.feeds,
                "relieves": rows.names[tightest],
                "freed_w": load_w[tightest] - best.load_w[tightest],
                "load_before": load[tightest],
                "load_after": best.load_w[tightest] / limit_w[tightest],
            }
        )
        load_w = best.load_w
        del unmoved[best.rack]
    return found


def _moved(
    load_w: F64, limit_w: F64, tightest: int, rack: int, rack_w: float, source: Place, target: Place
) -> _Move:
    after_w = load_w.copy()
    after_w[source.rows] -= rack_w * source.weight
    after_w[target.rows] += rack_w * target.weight
    judged = np.append(target.rows[after_w[target.rows] > load_w[target.rows] + 1], tightest)
    return _Move(float((after_w[judged] / limit_w[judged]).max()), rack, source, target, after_w)
