"""Sensors that are polled, biased and noisy, and that sometimes drop out or freeze."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.messages.frames import TICK_MS, Readings
from wattkeep_generators.scenario import SensorFault

_NEVER_S = 1_000_000


@dataclass(frozen=True)
class SensorKind:
    poll_s: I64
    poll_offset: I64
    gain: F64
    noise: float = 0.0
    dropout: float = 0.0


class Sensors:
    """A row of one kind of sensor. A poll gives the mean of the second in which it falls."""

    def __init__(
        self,
        kind: SensorKind,
        faults: Sequence[tuple[SensorFault, Bools]],
        stale_s: float,
        rng: Generator,
    ) -> None:
        self._kind = kind
        self._faults = faults
        self._stale_s = stale_s
        self._rng = rng
        self._values = np.zeros(len(kind.gain), np.float32)
        self._age_s = np.full(len(kind.gain), _NEVER_S, np.uint32)
        self.polls = 0
        self.updated: Bools = np.zeros(len(kind.gain), np.bool_)
        """Which sensors the latest `read` gave a new value."""

    def read(self, elapsed_s: int, truth: F64, powered: Bools | bool = True) -> Readings:
        kind, count = self._kind, len(truth)
        polled = ((elapsed_s + kind.poll_offset) % kind.poll_s == 0) | (elapsed_s == 0)
        polled &= powered
        if kind.dropout:
            polled[self._rng.integers(0, count or 1, self._rng.binomial(count, kind.dropout))] = 0
        frozen = np.zeros(count, np.bool_)
        for fault, struck in self._faults:
            if fault.active(elapsed_s) and fault.event == "sensors-out":
                polled &= ~struck
            elif fault.active(elapsed_s):
                frozen |= struck & (self._age_s < _NEVER_S)
        sensed = truth * kind.gain
        if kind.noise:
            sensed *= 1 + kind.noise * (2 * self._rng.random(count, np.float32) - 1)
        self.polls += int(np.count_nonzero(polled))
        self.updated = polled & ~frozen
        self._values = np.where(self.updated, sensed.astype(np.float32), self._values)
        self._age_s = np.minimum(self._age_s * ~polled + 1, _NEVER_S)
        covered_ms = (self._age_s <= self._stale_s) * np.uint16(TICK_MS)
        return Readings(self._values, covered_ms, self._age_s * np.uint32(TICK_MS))
