"""Live cooling readings: what they mean, and the cooling part of each frame.

A rack's die temperature is that of its hottest GPU. One that falls silent goes on counting at its
last reading for a while, since it may have stopped for being too hot.
"""

import math
from collections.abc import Sequence

import numpy as np

from wattkeep.ingest.formats.metrics.parsing import Value
from wattkeep.ingest.framing.latest_cooling import NEVER_MS, LatestCooling
from wattkeep.ingest.mapping.channels import Channels, Rows
from wattkeep.ingest.mapping.values import Convert
from wattkeep.model.messages.frames import TICK_MS, CoolingReadings
from wattkeep.model.topology.cooling import PLAUSIBLE, CoolingLayout, Gauge, is_sample
from wattkeep.model.units import WATTS_PER_UNIT
from wattkeep.schema.deployment.gateway import Reads

COOLING_METRIC = "wattkeep_cooling"
"""It needs no rule: the tag `device` names a loop, rack or MSB, and each field is a `Gauge`."""
GAUGES = {
    Reads.COOLANT_FLOW: Gauge.FLOW,
    Reads.COOLANT_SUPPLY: Gauge.SUPPLY,
    Reads.COOLANT_RETURN: Gauge.RETURN,
    Reads.PUMP_POWER: Gauge.PUMP,
    Reads.CHILLER_POWER: Gauge.CHILLER,
    Reads.WATER_FLOW: Gauge.WATER,
    Reads.RACK_TEMPERATURE: Gauge.DIE,
}
GPU_TEMPERATURES = frozenset(
    {
        "dcgm_fi_dev_gpu_temp",
        "dcgm_fi_dev_gpu_temp_celsius",
        "temperature_gpu",
        "nvidia_smi_temperature_gpu",
    }
)
"""The names of DCGM, of Telegraf's nvidia_smi input and of nvidia_gpu_exporter."""

_FACTORS = WATTS_PER_UNIT | {"L/min": 1, "L/s": 60, "m3/h": 1000 / 60, "gpm": 3.785411784}
_SILENT_GPU_COUNTS_MS = 300_000


def reading(gauge: Gauge, unit: str = "W") -> Convert:
    """Watts, which a rule has unless it says otherwise, stand for the gauge's own unit."""
    factor, offset = (5 / 9, -32) if unit == "F" else (_FACTORS.get(unit, 1), 0)
    lowest, highest = PLAUSIBLE[gauge]

    def convert(raw: Value) -> float | None:
        try:
            number = math.nan if isinstance(raw, bool) else float(raw)
        except ValueError:
            return None
        value = (number + offset) * factor
        return value if lowest <= value <= highest else None

    return convert


class LiveCooling:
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
