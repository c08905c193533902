"""Which jobs to stop: no higher a priority than is needed, and then the fewest GPU-hours.

That is a knapsack. Among many jobs, the best by watts for their cost are simply taken, and only the
choice at the margin is searched. So a small case is solved exactly, and a large one quickly.
"""

import numpy as np

from wattkeep.model.arrays import F64, I64

_MARGIN = 32
"""So many jobs on each side of the greedy choice are searched, and as many of the cheapest."""
_MOST_SETS = 2048


def choose_jobs(priority: I64, cost: F64, freed_w: F64, need_w: float) -> I64:
    """Positions, lowest priority first. If all together are not enough, it is all of them."""
    order = np.lexsort((cost / freed_w, priority))
    enough = np.searchsorted(np.cumsum(freed_w[order]), need_w)
    if enough == len(order):
        return order
    allowed: I64 = order[priority[order] <= priority[order[enough]]]
    return allowed[np.sort(_cheapest_cover(cost[allowed], freed_w[allowed], need_w))]


def _cheapest_cover(cost: F64, freed_w: F64, need_w: float) -> I64:
    order = np.argsort(cost / freed_w, kind="stable")
    last = int(np.searchsorted(np.cumsum(freed_w[order]), need_w))
    taken, near, far = np.split(order, [max(last - _MARGIN, 0), last + _MARGIN])
    searched = np.append(near, far[np.argsort(cost[far], kind="stable")[:_MARGIN]])
    left_w = min(need_w - freed_w[taken].sum(), freed_w[searched].sum())
    return np.append(taken, searched[_search(cost[searched], freed_w[searched], left_w)])


def _search(cost: F64, freed_w: F64, need_w: float) -> I64:
    """Grows the sets that no other beats in both watts and cost, a job at a time."""
    sets_w, costs, members = np.zeros(1), np.zeros(1), np.zeros((1, len(cost)), np.bool_)
    for job in range(len(cost)):
        with_job = members.copy()
        with_job[:, job] = True
        sets_w = np.minimum(np.append(sets_w, sets_w + freed_w[job]), need_w)
        costs = np.append(costs, costs + cost[job])
        # From the most watts down, keep each set that is cheaper than all before it.
        order = np.lexsort((costs, -sets_w))
        cheapest = np.minimum.accumulate(costs[order])
        kept = order[np.append(True, cheapest[1:] < cheapest[:-1])]
        kept = kept[:: -(-len(kept) // _MOST_SETS)]
        sets_w, costs, members = sets_w[kept], costs[kept], np.vstack([members, with_job])[kept]
    return np.flatnonzero(members[0])
