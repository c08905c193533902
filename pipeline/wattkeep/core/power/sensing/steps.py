"""Power that changes only at some ticks, as that of a recording does between its readings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wattkeep.model.arrays import F64, I64


@dataclass(frozen=True)
class PowerSteps:
    ticks: I64
    """The first tick of each row, and then the tick after the last."""
    power_w: F64
    """Rows × columns."""

    def cuts(self, span_s: int) -> I64:
        """Its two ends, and every multiple of `span_s` between them."""
        first, stop = self.ticks[[0, -1]].tolist()
        return np.concatenate(
            [[first], range(first - first % span_s + span_s, stop, span_s), [stop]]
        ).astype(np.int64)

    def rows_at(self, ticks: I64) -> I64:
        return np.minimum(self.ticks.searchsorted(ticks, "right"), len(self.power_w)) - 1

    def energy_j(self, ticks: I64) -> F64:
        """From its start up to each of these ticks."""
        rows = self.rows_at(ticks)
        into_s = ticks - self.ticks[rows]
        return self._energy_before_j[rows] + self.power_w[rows] * into_s[:, None]

    def means_w(self, cuts: I64) -> F64:
        """Between each cut and the next."""
        return np.asarray(np.diff(self.energy_j(cuts), axis=0) / np.diff(cuts)[:, None])

    @cached_property
    def _energy_before_j(self) -> F64:
        energy_j = np.zeros_like(self.power_w)
        np.cumsum(self.power_w[:-1] * np.diff(self.ticks[:-1])[:, None], axis=0, out=energy_j[1:])
        return energy_j
