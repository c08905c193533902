"""The heat that a breaker gains by its own trip curve, and what the 7 s mean hides of it.

A load may pass the rating for some seconds of each step, and never start a cut. Once the heat of
such seconds has grown the device is *hot*, and Dimmer holds its highest second under the rating,
not only its mean. That lasts for as long as the peaks keep coming. It is a guard, never a budget.
"""

import math
from collections.abc import Iterator

import numpy as np

from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.results import HeatReached
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.breakers import COOLING_S
from wattkeep.model.topology.limits import Limits
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings.power import DimmerSettings

_LONGEST_STEP_S = 60
_CRITICAL = 0.5
_TOLD_EVERY_S, _NEWS = 60, 0.01


class BreakerHeat(Processor, tag="breaker_heat"):
    """Its arrays are by limit. A line has the breaker of its board, and a reserve has none."""

    heat: F64 = stored("heat")
    """The share of the way to a trip, from hidden peaks alone."""
    _total: F64 = stored("total")
    """The same from every overload."""
    _told: F64 = stored("told")
    _is_over: Bools = stored("is_over")
    _last: int = stored("last")
    hot: Bools = stored("hot")
    _low_s: I64 = stored("low_s")

    def __init__(self, site: Site, limits: Limits, devices: I64, settings: DimmerSettings) -> None:
        """`devices` are the site's numbers for those of the limits' tree."""
        self._site, self._names, self._settings = site, limits.names, settings
        self._device, count = devices[limits.device], len(limits.device)
        with_curve = np.logical_or.reduce([np.zeros(len(site.tree)), *site.breakers.values()])
        has_breaker = with_curve[self._device] & (np.arange(count) < limits.real)
        self._heats_above = np.where(has_breaker, 1 / site.tree.derate[self._device], np.inf)
        self.heat, self.hot = np.zeros(count), np.zeros(count, np.bool_)
        self._low_s = np.zeros(count, np.int64)
        self._total, self._told, self._total_gain = np.zeros((3, count))
        self._is_over, self._last = np.zeros(count, np.bool_), 0
        self._gain, self._cooling, self._is_low = np.zeros(count), self.hot.copy(), self.hot.copy()

    def step(self, tick: int, load: F64, mean: F64, read: Bools) -> list[HeatReached]:
        """Both are shares of the limit. One that is not `read` neither heats nor cools."""
        over = read & (load > self._heats_above)
        results = self.tell(self._is_over & (~over | (tick % _TOLD_EVERY_S == 0)))
        self._is_over, self._last = over, tick - 1
        self._cooling, self._is_low = read & ~over, ~(load > self._settings.low_share)
        self._total_gain.fill(0)
        if len(rows := np.flatnonzero(over)):
            self._total_gain[rows] = 1 / self._site.trip_s(self._device[rows], load[rows])
        # Any other overload is cut for, and has an alert of its own.
        self._gain = self._total_gain * ((mean <= 1) & (load < self._settings.fast_trigger))
        self.wait(1)
        return results

    def tell(self, due: Bools | None = None) -> list[HeatReached]:
        """The heat of those that are `due`, or else over now, if it is news."""
        rows = np.flatnonzero(self._is_over if due is None else due)
        rows = rows[np.abs(self._total[rows] - self._told[rows]) >= _NEWS]
        self._told[rows] = self._total[rows]
        return [HeatReached(self._last, self._names[i], self._total.item(i)) for i in rows.tolist()]

    def wait(self, seconds: int) -> None:
        """Let ticks pass that are like the last."""
        self._last += seconds
        cooled = np.where(self._cooling, math.exp(-seconds / COOLING_S), 1)
        self.heat = np.minimum(self.heat * cooled + seconds * self._gain, 1)
        self._total = np.minimum(self._total * cooled + seconds * self._total_gain, 1)
        self._told *= cooled
        self._low_s = (self._low_s + seconds) * self._is_low
        warm = self.heat >= self._settings.heat_guard
        self.hot = (self.hot | warm) & (self._low_s < _LONGEST_STEP_S)

    @property
    def steady_for_s(self) -> float:
        """For so many ticks like the last, nothing is told, and alerts and `hot` stay."""
        guard, heat, rising = self._settings.heat_guard, self.heat, self._gain > 0
        times_s = [
            *(
                (level - heat)[rows] / self._gain[rows]
                for level in (guard, _CRITICAL)
                if (rows := rising & (heat < level)).any()
            ),
            COOLING_S * np.log(heat[self._cooling & (heat >= guard)] / guard),
            _LONGEST_STEP_S - self._low_s[self.hot & self._is_low],
        ]
        steady_s = float(np.concatenate(times_s).min(initial=math.inf)) - 1
        if (self._is_over & (self._told <= 1 - _NEWS)).any():
            return min(steady_s, -(self._last + 1) % _TOLD_EVERY_S)
        return steady_s

    def conditions(self) -> Iterator[tuple[int, Condition]]:
        for limit in np.flatnonzero(self.heat >= self._settings.heat_guard).tolist():
            name, heat = self._names[limit], self.heat.item(limit)
            summary = (
                f"Short peaks have taken the breaker of {name} {heat:.0%} of the way to a trip."
            )
            yield (
                limit,
                Condition(
                    "breaker-heat",
                    name,
                    Severity.CRITICAL if heat >= _CRITICAL else Severity.WARNING,
                    summary,
                ),
            )
