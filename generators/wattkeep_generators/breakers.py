"""Two models of a breaker. Both follow its trip curve from a steady start, and differ in between.

By its *curve*, a breaker heats by one second ÷ its trip time while it is over its rating, and
otherwise cools. It remembers overloads alone, however short.

A *thermal* one has a temperature that moves towards the square of its load, and trips at a fixed
one. It remembers how full it has been, and forgives short peaks on a low mean.
"""

from functools import cache

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.model.topology.breakers import COOLING_S, TripCurve
from wattkeep.model.topology.site import Site


class Breakers:
    """Heat is the share of the way to a trip."""

    def __init__(self, site: Site) -> None:
        self._site, count = site, len(site.tree)
        self.curve_heat = np.zeros(count)
        self._temperature = np.ones(count)
        """1 is where a load at the rating settles. Each starts there, which is the worst case."""
        self._trips_at, self._pace = np.full(count, np.inf), np.ones(count)
        for curve, follows in site.breakers.items():
            self._trips_at[follows], time_s = _fitted(curve)
            self._pace[follows] = -np.expm1(-1 / time_s)

    @property
    def thermal_heat(self) -> F64:
        return np.asarray(np.maximum(self._temperature - 1, 0) / (self._trips_at - 1))

    def carry(self, load: F64) -> None:
        """One second of each device's load, as a share of its limit."""
        of_rating = load * self._site.tree.derate
        self._temperature += (of_rating**2 - self._temperature) * self._pace
        self.curve_heat[of_rating <= 1] *= np.exp(-1 / COOLING_S)
        if len(over := np.flatnonzero(of_rating > 1)):
            self.curve_heat[over] += 1 / self._site.trip_s(over, load[over])


@cache
def _fitted(curve: TripCurve) -> tuple[float, float]:
    """The temperature of a trip, and the time constant, that best meet its first two points."""
    (low, slow_s), (high, quick_s) = curve.points[:2]
    trips_at = 1 + (low**2 - 1) * (1 - np.geomspace(1e-9, 0.999, 4000))
    low_turns, high_turns = (np.log((each**2 - 1) / (each**2 - trips_at)) for each in (low, high))
    best = np.abs(low_turns / high_turns - slow_s / quick_s).argmin()
    return float(trips_at[best]), float(quick_s / high_turns[best])
