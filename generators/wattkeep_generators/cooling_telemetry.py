"""Cooling telemetry: the truth as its sensors see it, added to the power frames."""

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from wattkeep.model.messages.frames import TICK_MS, CoolingReadings, PowerFrame, Readings
from wattkeep.model.topology.cooling import CoolingLayout, Gauge, is_sample
from wattkeep_generators.scenario import Scenario, SensorFault
from wattkeep_generators.thermals import Thermals

# The most by which each is off, for its bias and again for its noise.
_GAIN_ERROR = 0.004
_OFFSET_C = {Gauge.SUPPLY: 0.03, Gauge.RETURN: 0.03, Gauge.DIE: 0.15}
_NEVER = -1_000_000


class CoolingTelemetry:
    """Each sensor is polled on the ticks whose frames carry cooling."""

    def __init__(
        self, layout: CoolingLayout, scenario: Scenario, thermals: Thermals, rng: Generator
    ) -> None:
        self._layout, self._thermals, self._rng = layout, thermals, rng
        self._offset_c = np.zeros(len(layout))
        for gauge, offset_c in _OFFSET_C.items():
            self._offset_c[layout.at[gauge]] = offset_c
        self._bias = rng.uniform(-1, 1, len(layout))
        self._faults = [
            (event, rng.random(len(layout)) < event.cooling)
            for event in scenario.events
            if isinstance(event, SensorFault) and event.cooling
        ]
        self._values = np.zeros(len(layout), np.float32)
        self._polled_at = np.full(len(layout), _NEVER)

    def added_to(self, frames: list[PowerFrame], tick: int, elapsed_s: int) -> list[PowerFrame]:
        if not is_sample(tick):
            return frames
        readings, layout = self._read(elapsed_s), self._layout
        return [
            replace(
                frame,
                cooling=CoolingReadings(digest, readings.cut(*layout.domain_bounds[i : i + 2])),
            )
            for i, (frame, digest) in enumerate(zip(frames, layout.digests, strict=True))
        ]

    def _read(self, elapsed_s: int) -> Readings:
        layout = self._layout
        truth = np.zeros(len(layout))
        for gauge, at in layout.at.items():
            truth[at] = self._thermals.truth[gauge]
        error = self._bias + self._rng.uniform(-1, 1, len(layout))
        sensed = truth + error * np.where(self._offset_c > 0, self._offset_c, truth * _GAIN_ERROR)
        polled, frozen = layout.declared.copy(), np.zeros(len(layout), np.bool_)
        for fault, struck in self._faults:
            if fault.active(elapsed_s) and fault.event == "sensors-out":
                polled &= ~struck
            elif fault.active(elapsed_s):
                frozen |= struck & (self._polled_at > _NEVER)
        self._values = np.where(polled & ~frozen, sensed.astype(np.float32), self._values)
        self._polled_at[polled] = elapsed_s
        heard = self._polled_at > _NEVER
        age_ms = np.minimum(elapsed_s + 1 - self._polled_at, -_NEVER) * TICK_MS * heard
        return Readings(self._values, heard * np.uint16(TICK_MS), age_ms.astype(np.uint32))
