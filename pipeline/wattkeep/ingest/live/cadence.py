"""How often each channel really reports, learnt from its readings."""

import numpy as np

from wattkeep.ingest.live.channels import Rows
from wattkeep.model.arrays import F64


class Cadence:
    def __init__(self, channels: int) -> None:
        self.newest_ms = np.full(channels, -np.inf)
        self._gaps_ms = np.full((2, channels), np.inf)

    @property
    def interval_ms(self) -> F64:
        """The shorter of the last two gaps, so one lost reading is no change. Infinite at first."""
        return np.asarray(self._gaps_ms.min(axis=0))

    def hear(self, rows: Rows) -> None:
        rows = rows.where(rows.time_ms > self.newest_ms[rows.channel]).in_order()
        gap_ms = rows.time_ms - rows.before(rows.time_ms, self.newest_ms)
        earlier_ms, lasts = rows.before(gap_ms, self._gaps_ms[0]), rows.lasts
        self._gaps_ms[:, rows.channel[lasts]] = gap_ms[lasts], earlier_ms[lasts]
        self.newest_ms[rows.channel[lasts]] = rows.time_ms[lasts]
