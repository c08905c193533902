"""From a trace's records to whole frames: sensors, jobs, GPU power and lost fields."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace

from wattkeep.ingest.formats.batch import Vanished
from wattkeep.ingest.framing.assembler import Assembler
from wattkeep.ingest.framing.host_power import HostPower
from wattkeep.ingest.framing.job_timeline import JobTimeline
from wattkeep.ingest.framing.lost_fields import LostFields
from wattkeep.ingest.sources.files.collection import Channel
from wattkeep.ingest.sources.files.spool import Records
from wattkeep.ingest.sources.files.wiring import UNWIRED, Wiring
from wattkeep.model.arrays import Bools
from wattkeep.model.messages.frames import TICK_MS, Origin, PowerFrame
from wattkeep.model.names import printable
from wattkeep.schema.settings.power import SensorSettings

Sealed: TypeAlias = Iterator[tuple[int, list[PowerFrame]]]


class Framer:
    def __init__(
        self,
        wiring: Wiring,
        channels: Sequence[Channel],
        settings: SensorSettings,
        interval_ms: int,
        total: Bools,
        jobs: JobTimeline,
    ) -> None:
        self._wiring, self._jobs, self._jump_ms = wiring, jobs, settings.jump_s * 1000
        self._sensor = wiring.sensor
        self._channel = {each.name: i for i, each in enumerate(channels) if not each.reference}
        self._lost = LostFields()
        self._hosts = HostPower(wiring, settings.stale_s) if wiring.hosts else None
        if wiring.estimated:
            # GPUs are summed a tick at a time, so nothing faster can be seen in the total.
            interval_ms = max(interval_ms, TICK_MS)
        self._assembler = Assembler(
            wiring.site, Origin.REPLAYED, settings.stale_s, interval_ms, total
        )

    def connect(self, channel: Channel, sensor: int) -> None:
        """Wire the next channel, which appeared after the start."""
        self._channel.setdefault(channel.name, len(self._sensor))
        self._sensor = np.append(self._sensor, sensor)

    def lose(self, vanished: Iterable[Vanished]) -> None:
        """Tell of a loss before adding the readings that follow it."""
        for each in vanished:
            device = printable(each.device)
            channel = self._channel.get(device)
            self._lost.add(each.time_ms, device, each.field, channel, self._domain_of(channel))

    def add(self, records: Records) -> None:
        """Records come in time order, with one for each channel and moment."""
        self._lost.hear(records)
        if self._hosts:
            of_gpus = self._sensor[records["device"]] == UNWIRED
            self._hosts.add(records[of_gpus])
            records = records[~of_gpus]
        self._assembler.add(records["time_ms"], self._sensor[records["device"]], records["watts"])

    def seal(self, start: int, stop: int, end_ms: int | None = None, last: bool = False) -> Sealed:
        """As `Assembler.seal`. `last` says that no tick follows these."""
        sealed = self._assembler.seal(start, stop, end_ms)
        gpus = self._hosts.seal(start, stop, end_ms) if self._hosts else repeat(None, stop - start)
        for (tick, frames), readings in zip(sealed, gpus, strict=True):
            if self._jobs:
                placements = self._jobs.placements(tick)
                frames = [replace(each, placement=placements[each.domain]) for each in frames]
            if self._hosts and readings is not None:
                frames = self._hosts.fill(frames, readings, self._jobs.holders(tick))
            for domain, lost in self._lost.at(tick, last and tick == stop - 1).items():
                frames[domain] = replace(frames[domain], conditions=tuple(lost))
            yield tick, frames

    def finish(self, start: int, last_ms: int) -> Sealed:
        """The ticks up to the last reading, or up to a field that vanished after it."""
        until_ms = max(last_ms, min(self._lost.latest_ms or last_ms, last_ms + self._jump_ms))
        return self.seal(start, max(start, until_ms // TICK_MS + 1), last_ms + 1, last=True)

    def _domain_of(self, channel: int | None) -> int:
        site = self._wiring.site
        if channel is not None and channel in self._wiring.hosts:
            return int(site.tree.domain[site.tree.index[site.hosts[self._wiring.hosts[channel]]]])
        if channel is None or self._sensor[channel] == UNWIRED:
            return 0
        return int(np.searchsorted(site.sensors.domain_bounds, self._sensor[channel], "right")) - 1
