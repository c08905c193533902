"""The newest reading of each cooling sensor, as the cooling part of a tick's frames."""

import numpy as np

from wattkeep.model.arrays import F64, I64
from wattkeep.model.messages.frames import TICK_MS, CoolingReadings, Readings
from wattkeep.model.topology.cooling import CoolingLayout

NEVER_MS = -(2**52)


class LatestCooling:
    def __init__(self, layout: CoolingLayout) -> None:
        self._layout = layout
        self._values = np.zeros(len(layout), np.float32)
        self._time_ms = np.full(len(layout), NEVER_MS)

    def add(self, time_ms: I64, position: I64, value: F64) -> None:
        """Each sensor's readings are in time order."""
        position, newest = np.unique(position[::-1], return_index=True)
        time_ms, value = time_ms[::-1][newest], value[::-1][newest]
        news = time_ms >= self._time_ms[position]
        self._values[position[news]], self._time_ms[position[news]] = value[news], time_ms[news]

    def parts(self, tick: int) -> list[CoolingReadings | None]:
        """For each domain; None where no sensor has ever spoken."""
        layout, heard = self._layout, self._time_ms > NEVER_MS
        age_ms = np.clip((tick + 1) * TICK_MS - self._time_ms, 0, 2**32 - 1) * heard
        readings = Readings(
            self._values.copy(), heard * np.uint16(TICK_MS), age_ms.astype(np.uint32)
        )
        cuts = (readings.cut(*layout.domain_bounds[i : i + 2]) for i in range(len(layout.digests)))
        return [
            CoolingReadings(digest, cut) if cut.covered_ms.any() else None
            for digest, cut in zip(layout.digests, cuts, strict=True)
        ]
