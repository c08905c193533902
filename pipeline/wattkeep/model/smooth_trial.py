"""What `smooth-test` measures, and the targets that it is judged by."""

from dataclasses import dataclass

import numpy as np

from wattkeep.model.arrays import F64, Bools

MAX_FLOOR_ERROR = 0.05
MAX_SWING_LEFT = 0.5
MAX_SLOWDOWN = 0.03
SWING_PERCENTILES = (2, 98)
SENSOR_LAG_S = 0.04
"""A reading this soon after the start of a wait still holds some of the work before it."""


@dataclass(frozen=True)
class TrainingStretch:
    """Some steps of training, and the power that was recorded meanwhile. Times are Unix seconds."""

    wait_starts: F64
    wait_ends: F64
    time_s: F64
    power_w: F64

    @property
    def step_s(self) -> float:
        return float(np.diff(self.wait_ends).mean())

    @property
    def mean_w(self) -> float:
        return float(self.power_w[self._in_whole_steps()].mean())

    @property
    def swing_w(self) -> float:
        low_w, high_w = np.percentile(self.power_w[self._in_whole_steps()], SWING_PERCENTILES)
        return float(high_w - low_w)

    @property
    def waiting_w(self) -> float:
        """The mean of the readings that were taken within a wait. NaN if there is none."""
        # The log repeats each reading until the sensor has a new one. Only its first row dates it.
        is_new = np.diff(self.power_w, prepend=self.power_w[0]) != 0
        wait = np.searchsorted(self.wait_starts + SENSOR_LAG_S, self.time_s) - 1
        in_wait = is_new & self._in_whole_steps() & (self.time_s <= self.wait_ends[wait])
        return float(self.power_w[in_wait].mean()) if in_wait.any() else np.nan

    def _in_whole_steps(self) -> Bools:
        start, end = self.wait_ends.item(0) + SENSOR_LAG_S, self.wait_ends.item(-1)
        return (start < self.time_s) & (self.time_s <= end)


@dataclass(frozen=True)
class SmoothTrial:
    """The same training with one length of wait, first plain and then filled."""

    wait_s: float
    floor_w: float
    plain: TrainingStretch
    filled: TrainingStretch

    @property
    def floor_error(self) -> float:
        return self.filled.waiting_w / self.floor_w - 1

    @property
    def swing_left(self) -> float:
        return self.filled.swing_w / self.plain.swing_w

    @property
    def slowdown(self) -> float:
        return self.filled.step_s / self.plain.step_s - 1

    @property
    def misses(self) -> list[str]:
        """The targets that were not met. One that could not be measured is among them."""
        met = {
            "floor": abs(self.floor_error) <= MAX_FLOOR_ERROR,
            "swing": self.swing_left <= MAX_SWING_LEFT,
            "speed": self.slowdown < MAX_SLOWDOWN,
        }
        return [name for name, is_met in met.items() if not is_met]
