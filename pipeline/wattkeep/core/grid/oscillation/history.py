"""Recent samples of every subject, at the meters' rate and at each half of it.

A window of minutes on a 120 Hz meter then costs as little as one of seconds.
"""

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.model.state import Stored, stored


class Octave(Stored, tag="octave"):
    """The newest `length` samples after `depth` halvings. Before the first, the series is zero."""

    samples_w: F64 = stored("samples_w")
    rate_hz: float = stored("rate_hz")
    start: int = stored("start")
    count: int = stored("count")
    _depth: int = stored("depth")
    _first_s: float = stored("first_s")

    def __init__(self, subjects: int, length: int, meter_hz: int, depth: int, start: int) -> None:
        self.samples_w = np.zeros((subjects, length))
        self.rate_hz = meter_hz / 2**depth
        self.start = start
        self.count = 0
        self._depth = depth
        # Each halving delays the series by two of its input samples.
        self._first_s = start + (0.5 - 2 * (2**depth - 1)) / meter_hz

    def time_at(self, position: float) -> float:
        """The Unix time of a place in a row of `samples_w`."""
        return self._first_s + (self.count - len(self.samples_w[0]) + position) / self.rate_hz

    def gain(self, frequency_hz: F64) -> F64:
        """What the halvings have left of a tone's amplitude."""
        gain = np.ones_like(frequency_hz)
        for halving in range(1, self._depth + 1):
            gain *= np.cos(np.pi * frequency_hz / (self.rate_hz * 2**halving)) ** 4
        return gain

    def extend(self, block_w: F64) -> F64:
        """Append samples, and return those that are due to the octave below."""
        length = self.samples_w.shape[1]
        joined_w = np.concatenate([self.samples_w, block_w], axis=1)
        first, stop = length + self.count % 2, joined_w.shape[1]
        self.samples_w = joined_w[:, -length:]
        self.count += block_w.shape[1]
        # A binomial filter: under 1% of a tone folds into the band that is searched below.
        a, b, c, d, e = (joined_w[:, first - lag : stop - lag : 2] for lag in range(5))
        halved_w: F64 = (a + e + 4 * (b + d) + 6 * c) / 16
        return halved_w
