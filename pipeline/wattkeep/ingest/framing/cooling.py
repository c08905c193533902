"""The cooling part of each frame.

A rack's die temperature is that of its hottest GPU. One that falls silent goes on counting at its
last reading for a while, since it may have stopped for being too hot.
"""

from collections.abc import Sequence

import numpy as np

from wattkeep.ingest.framing.latest_cooling import NEVER_MS, LatestCooling
from wattkeep.ingest.mapping.channels import Channels, Rows
from wattkeep.model.messages.frames import TICK_MS, CoolingReadings
from wattkeep.model.topology.cooling import CoolingLayout, Gauge, is_sample

_SILENT_GPU_COUNTS_MS = 300_000


class CoolingParts:
    def __init__(self, layout: CoolingLayout, channels: Channels) -> None:
        self._layout, self._channels = layout, channels
        self._latest = LatestCooling(layout)
        self._gpu_c = np.zeros(len(channels.gpu_temperature))
        self._gpu_ms = np.full(len(channels.gpu_temperature), NEVER_MS)
        self._first_gpu = np.searchsorted(channels.gpu_rack, layout.racks)

    def parts(self, tick: int, rows: Rows) -> Sequence[CoolingReadings | None]:
        """For each domain."""
        self._latest.add(*rows.within(self._channels.cooling).in_order())
        gpus = rows.within(self._channels.gpu_temperature).in_order()
        gpus = gpus.where(gpus.lasts & (gpus.time_ms >= self._gpu_ms[gpus.channel]))
        self._gpu_c[gpus.channel], self._gpu_ms[gpus.channel] = gpus.value, gpus.time_ms
        if not is_sample(tick):
            return [None] * len(self._layout.digests)
        if len(self._first_gpu):
            counts = self._gpu_ms > tick * TICK_MS - _SILENT_GPU_COUNTS_MS
            hottest_c = np.maximum.reduceat(self._gpu_c * counts, self._first_gpu)
            newest_ms = np.maximum.reduceat(self._gpu_ms, self._first_gpu)
            news, racks = hottest_c > 0, self._layout.at[Gauge.DIE]
            self._latest.add(newest_ms[news], racks[news], hottest_c[news])
        return self._latest.parts(tick)
