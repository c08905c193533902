"""How often each channel really reports, learnt from its readings."""

import numpy as np

from wattkeep.ingest.mapping.channels import Rows


class Cadence:
    def __init__(self, channels: int) -> None:
        self.newest_ms = np.full(channels, -np.inf)
        self.interval_ms = np.full(channels, np.inf)
        """The shorter of the last two gaps, so one lost reading is no change. Infinite at first."""
        self._gap_ms = np.full(channels, np.inf)
        self._row = np.zeros(channels, np.int32)

    def hear(self, rows: Rows) -> None:
        time_ms, channel = rows.time_ms, rows.channel
        gap_ms = time_ms - self.newest_ms[channel]
        self._row[channel] = numbers = np.arange(len(channel), dtype=np.int32)
        # Mostly all are news, and no channel comes twice. Then they need not be sorted.
        if (gap_ms > 0).all() and (self._row[channel] == numbers).all():
            earlier_ms = self._gap_ms[channel]
        else:
            rows = rows.where(gap_ms > 0).in_order()
            gap_ms = rows.time_ms - rows.before(rows.time_ms, self.newest_ms)
            earlier_ms, lasts = rows.before(gap_ms, self._gap_ms), rows.lasts
            time_ms, channel, _ = rows.where(lasts)
            gap_ms, earlier_ms = gap_ms[lasts], earlier_ms[lasts]
        self.newest_ms[channel], self._gap_ms[channel] = time_ms, gap_ms
        self.interval_ms[channel] = np.minimum(gap_ms, earlier_ms)
