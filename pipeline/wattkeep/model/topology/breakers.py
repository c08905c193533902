"""How long a breaker holds an overload."""

from dataclasses import dataclass

import numpy as np

from wattkeep.model.arrays import F64

COOLING_S = 300.0
"""Assumed: the time constant with which a breaker under its rating cools."""


@dataclass(frozen=True)
class TripCurve:
    points: tuple[tuple[float, float], ...]
    """Pairs of load ÷ rating and the seconds it is held, by rising load."""

    def trip_s(self, load_ratio: F64) -> F64:
        """Seconds from cold to a trip; infinite at or under the rating.

        The logarithm of the time is linear between points, and follows the end segments
        beyond them.
        """
        ratios, times_s = np.transpose(self.points)
        logs = np.log(times_s)
        left = np.clip(np.searchsorted(ratios, load_ratio) - 1, 0, len(ratios) - 2)
        slope = (logs[left + 1] - logs[left]) / (ratios[left + 1] - ratios[left])
        log_s = logs[left] + slope * (np.maximum(load_ratio, 1) - ratios[left])
        return np.where(load_ratio > 1, np.exp(np.clip(log_s, -20, 40)), np.inf)

    def load_held_for(self, duration_s: float) -> float:
        """The inverse of `trip_s`: the load ÷ rating that trips just after so long."""
        ratios, times_s = np.transpose(self.points[::-1])
        logs, log_s = np.log(times_s), np.log(duration_s)
        left = int(np.clip(np.searchsorted(logs, log_s) - 1, 0, len(logs) - 2))
        slope = (ratios[left + 1] - ratios[left]) / (logs[left + 1] - logs[left])
        return max(float(ratios[left] + slope * (log_s - logs[left])), 1.0)


PANEL_CURVE = TripCurve(((1.1, 1020.0), (1.4, 60.0), (2.0, 10.0)))
SWITCHBOARD_CURVE = TripCurve(((1.05, 600.0), (1.15, 60.0), (1.4, 10.0)))
UPS_CURVE = TripCurve(((1.25, 600.0), (1.5, 60.0)))
