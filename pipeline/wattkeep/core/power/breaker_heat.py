"""The heat that a breaker gains, by its own trip curve, from peaks that the 7 s mean hides.

A load may pass the rating for some seconds of each step, and never start a cut. Once the heat of
such seconds has grown the device is *hot*, and Dimmer holds its highest second under the rating,
not only its mean. That lasts for as long as the peaks keep coming. It is a guard, never a budget.
"""

import math
from collections.abc import Iterator

import numpy as np

from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.breakers import COOLING_S
from wattkeep.model.topology.limits import Limits
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings.power import DimmerSettings

_LONGEST_STEP_S = 60
_CRITICAL = 0.5


class BreakerHeat(Processor, tag="breaker_heat"):
    """Its arrays are by limit. A line has the breaker of its board, and a reserve has none."""

    heat: F64 = stored("heat")
    """The share of the way to a trip."""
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
        self._gain, self._cooling, self._is_low = np.zeros(count), self.hot.copy(), self.hot.copy()

    def step(self, load: F64, mean: F64, read: Bools) -> None:
        """Both are shares of the limit. One that is not `read` neither heats nor cools."""
        over = read & (load > self._heats_above)
        self._cooling, self._is_low = read & ~over, ~(load > self._settings.low_share)
        self._gain.fill(0)
        # Any other overload is cut for, and has an alert of its own.
        hidden = over & (mean <= 1) & (load < self._settings.fast_trigger)
        if len(rows := np.flatnonzero(hidden)):
            self._gain[rows] = 1 / self._site.trip_s(self._device[rows], load[rows])
        self.wait(1)

    def wait(self, seconds: int) -> None:
        """Let ticks pass that are like the last."""
        self.heat[self._cooling] *= math.exp(-seconds / COOLING_S)
        self.heat = np.minimum(self.heat + seconds * self._gain, 1)
        self._low_s = (self._low_s + seconds) * self._is_low
        warm = self.heat >= self._settings.heat_guard
        self.hot = (self.hot | warm) & (self._low_s < _LONGEST_STEP_S)

    @property
    def steady_for_s(self) -> float:
        """For so many ticks like the last, no alert begins or ends, and `hot` stays as it is."""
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
        return float(np.concatenate(times_s).min(initial=math.inf)) - 1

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
