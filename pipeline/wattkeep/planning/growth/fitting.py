"""Adds racks of one kind, place by place in turn, until every place meets a limit.

A new rack draws what the racks of its kind do in the mean, minute by minute. On a small board,
which one job may fill, it counts as the busiest of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wattkeep.model.arrays import F64, I64
from wattkeep.planning.growth.demand import Demand
from wattkeep.planning.growth.places import Place

_LEAST_W = 1e-3


class Bound(NamedTuple):
    demand: Demand
    limit_w: F64
    """For each row. Infinite where this bound does not hold."""
    reason: str


@dataclass(frozen=True)
class Fit:
    counts: I64
    """For each place."""
    stopped_by: list[tuple[int, str]]
    """For each place, the row that has no room for another, and the reason of that bound."""
    row_w: F64
    """Bins × rows, with the new racks, for the first bound."""


def fit_racks(places: Sequence[Place], bounds: Sequence[Bound]) -> Fit:
    """`places` are of one kind, and each is under some finite limit."""
    like = [rack for place in places for rack in place.racks]
    draws_w = np.concatenate([each.demand.peak_rack_w[:, like] for each in bounds])
    mean_w = np.nansum(draws_w, axis=1) / np.maximum(np.isfinite(draws_w).sum(axis=1), 1)
    busiest_w = np.fmax.reduce(draws_w, axis=1, initial=0)
    # The bins of all the bounds lie in one array. What was not measured has no room.
    room_w = np.concatenate([each.limit_w - each.demand.row_w for each in bounds])
    holds = np.concatenate([[each.limit_w < np.inf] * len(each.demand.minutes) for each in bounds])
    room_w = np.where(holds, np.nan_to_num(room_w, nan=0), np.inf)
    reasons = [each.reason for each in bounds for _ in each.demand.minutes]
    added_w = np.zeros_like(room_w)

    def one_rack_w(place: Place) -> F64:
        draw_w = np.where(place.is_small, busiest_w[:, None], mean_w[:, None])
        return np.asarray(np.maximum(draw_w * place.weight, _LEAST_W))

    def fitting(place: Place) -> F64:
        left_w: F64 = room_w[:, place.rows] - added_w[:, place.rows]
        return left_w / one_rack_w(place)

    def small_room(i: int) -> float:
        return float(fitting(places[i])[:, places[i].is_small].min(initial=np.inf))

    counts, still_open = np.zeros(len(places), np.int64), [*range(len(places))]
    while still_open:
        turn, still_open = sorted(still_open, key=small_room, reverse=True), []
        for i in turn:
            if (most := int(fitting(places[i]).min() + 1e-9)) > 0:
                # Several at once while there is much room, and never more than a fair share.
                counts[i] += (count := max(most // (2 * len(turn)), 1))
                added_w[:, places[i].rows] += count * one_rack_w(places[i])
                still_open.append(i)
    stopped_by = []
    for place in places:
        line, column = divmod(int(fitting(place).argmin()), len(place.rows))
        stopped_by.append((int(place.rows[column]), reasons[line]))
    first = bounds[0].demand.row_w
    return Fit(counts, stopped_by, first + added_w[: len(first)])
