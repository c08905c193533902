"""How many more racks fit, with no controller and with Dimmer.

With no controller, the measured load stays under the trigger, and under every rating when a board
of a site that plans for it is lost. Dimmer lets demand pass the trigger, for as long as the work
lost stays within a bound and the site would still pass `wattkeep check`.
"""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.planning.breaker_safety import fallback_delays_s
from wattkeep.planning.filling import bearable_load
from wattkeep.planning.growth.demand import Demand, demand_at, measured_demand, with_busiest_job
from wattkeep.planning.growth.fitting import Bound, Fit, fit_racks
from wattkeep.planning.growth.places import Place, Rows
from wattkeep.planning.growth.work_lost import WorkLost
from wattkeep.planning.headroom import Headroom
from wattkeep.schema.settings import Settings

_HALVINGS = 12
_HIGHEST_DEMAND = 3.0
"""As a share of a limit. No breaker holds that until a cap lands."""


class Growth:
    def __init__(self, headroom: Headroom, rows: Rows, settings: Settings, cap_w: F64) -> None:
        """`cap_w` is the limit of each rack's GPUs while nothing is wrong."""
        self._headroom, self._rows, self._settings, self._cap_w = headroom, rows, settings, cap_w
        self.demand = measured_demand(headroom, rows, cap_w)
        self._is_usual = np.arange(len(rows.names)) < rows.usual
        self._line_w = np.where(self._is_usual, headroom.trigger, 1) * rows.limit_w

    def with_no_controller(self, places: list[Place]) -> dict[str, Any]:
        demand = with_busiest_job(self.demand, places)
        return self._figures(places, fit_racks(places, [Bound(demand, self._line_w, "power")]))

    def at_full_draw(self, places: list[Place]) -> dict[str, Any]:
        return self._figures(places, fit_racks(places, [Bound(self._full, self._line_w, "power")]))

    def with_dimmer(self, places: list[Place], max_loss: float) -> dict[str, Any]:
        headroom, rows = self._headroom, self._rows
        lost = WorkLost(headroom, rows, self.demand, self._settings.dimmer.soft_floor)

        def fit(demand_share: float) -> Fit:
            limit_w = np.where(self._is_usual, demand_share * rows.limit_w, np.inf)
            return fit_racks(places, [Bound(self.demand, limit_w, "work"), *self._safeguards])

        low, high = headroom.trigger, _HIGHEST_DEMAND
        best = fit(low)
        for _ in range(_HALVINGS):
            tried = fit(middle := (low + high) / 2)
            if lost.share(tried.row_w) <= max_loss:
                low, best = middle, tried
            else:
                high = middle
        return self._figures(places, best) | {"work_lost": lost.share(best.row_w)}

    @cached_property
    def _full(self) -> Demand:
        return demand_at(self._headroom, self._rows, self._cap_w)

    @cached_property
    def _safeguards(self) -> list[Bound]:
        """What `judge_site` asks of a site, as loads."""
        rows, settings, site = self._rows, self._settings, self._headroom.site
        tree, limit_w = site.tree, rows.limit_w
        until_fallback = np.full(len(tree), np.inf)
        silent_s = max(sum(delays_s.values()) for delays_s in fallback_delays_s(settings).values())
        for curve, devices in site.breakers.items():
            until_fallback[devices] = curve.load_held_for(silent_s) / tree.derate[devices]
        has_breaker = np.arange(len(limit_w)) < site.limits.real
        until_cap = bearable_load(site, settings)[rows.device]
        lowest = demand_at(self._headroom, rows, tree.min_cap_w[tree.racks])
        fallback_w = np.where(has_breaker, until_fallback[rows.device] * limit_w, np.inf)
        return [
            Bound(self._full, fallback_w, "fallback"),
            Bound(self._full, np.where(self._is_usual, np.inf, until_cap * limit_w), "feed-loss"),
            Bound(lowest, self._line_w, "lowest-cap"),
        ]

    def _figures(self, places: list[Place], fit: Fit) -> dict[str, Any]:
        tree, names = self._headroom.site.tree, self._rows.names
        where = [
            {
                "beside": tree.names[tree.racks[place.racks[0]]],
                "feeds": place.feeds,
                "racks": count,
                "limited_by": names[row],
                "reason": reason,
            }
            for place, count, (row, reason) in zip(
                places, fit.counts.tolist(), fit.stopped_by, strict=True
            )
            if count
        ]
        racks = int(fit.counts.sum())
        return {
            "more_racks": racks,
            "more_gpus": racks * places[0].kind.gpus if self._headroom.caps_known else None,
            "places": sorted(where, key=lambda each: -each["racks"]),
            "limited_by": [
                {"device": names[row], "reason": reason}
                for (row, reason), _ in Counter(fit.stopped_by).most_common()
            ],
        }
