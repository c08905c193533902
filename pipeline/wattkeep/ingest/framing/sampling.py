"""How often a source's sensors report, and the samples within a tick that this allows."""

from collections.abc import Iterable

import numpy as np

from wattkeep.ingest.framing.sensor_row import Holds
from wattkeep.ingest.mapping.channels import Rows
from wattkeep.model.arrays import F32, F64, Bools
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.messages.frames import TICK_MS
from wattkeep.model.topology.site import Site

MAX_FAST_STEPS = 120


class Sampling:
    """Fixed for a recording, which is surveyed first. A live source learns it in `follow`."""

    def __init__(self, site: Site, interval_ms: int, total: Bools) -> None:
        """`total` marks the sensors that add up to their domain's power."""
        self.intervals_ms = [interval_ms] * site.domains
        self._total, self._bounds = np.flatnonzero(total), site.sensors.domain_bounds

    def follow(self, tick: int, held: Rows) -> Iterable[tuple[int, Condition]]:
        """Take the readings of ticks about to be sealed. Gives faults of timing, by domain."""
        return ()

    @property
    def steps(self) -> list[int]:
        """For each domain, how many fast samples a tick has. One means none."""
        return [
            min(MAX_FAST_STEPS, TICK_MS // interval_ms) if interval_ms < TICK_MS / 2 else 1
            for interval_ms in self.intervals_ms
        ]

    def fast_totals(self, holds: Holds, tick_mean: F64) -> dict[int, F32]:
        """For each domain that is measured fast: its total, by tick and step."""
        ticks, count = tick_mean.shape
        domain = np.searchsorted(self._bounds, self._total, "right") - 1
        steps_of, found = np.array(self.steps)[domain], {}
        for steps in np.unique(steps_of[steps_of > 1]).tolist():
            sensors, own = self._total[steps_of == steps], domain[steps_of == steps]
            mean, covered = holds.of(sensors, count).means(ticks, steps, len(sensors))
            # A sensor that misses part of a tick stands at its mean there: a dip to zero would
            # ring through the spectrum.
            watts = np.where(covered > 0, mean, tick_mean[:, sensors].repeat(steps, axis=0))
            for each in np.unique(own).tolist():
                total_w = watts[:, own == each].sum(axis=1)
                found[each] = total_w.reshape(ticks, steps).astype(np.float32)
        return found
