"""Feeds the records of a file or a pipe to the framer, as their ticks are sealed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wattkeep.ingest.formats.batch import Channel
from wattkeep.ingest.framing.changes import Changes
from wattkeep.ingest.framing.framer import Framer, Sealed
from wattkeep.ingest.framing.gpu_jobs import GpuJobMap, JobList, JobNews, LabelSources
from wattkeep.ingest.framing.sampling import Sampling
from wattkeep.ingest.inventory.jobs.record import JobRecord
from wattkeep.ingest.mapping.channels import NO_ROWS, Rows
from wattkeep.ingest.sources.files.spool import Records
from wattkeep.ingest.sources.files.wiring import Wiring
from wattkeep.model.messages.blocks import FrameBlock
from wattkeep.model.messages.frames import TICK_MS, Origin
from wattkeep.schema.settings.power import SensorSettings


class Due(NamedTuple):
    """Ticks that are ready to be sealed, with the arguments of `Framer.seal`."""

    ticks: range
    rows: Rows
    news: Mapping[int, JobNews]
    end_ms: int | None
    is_last: bool


class RecordFramer:
    def __init__(
        self,
        wiring: Wiring,
        other_channels: Mapping[Channel, int],
        settings: SensorSettings,
        sampling: Sampling,
        gpu_jobs: GpuJobMap,
        jobs: Sequence[JobRecord],
    ) -> None:
        self._wiring, self._other_channels = wiring, other_channels
        self._jump_ms, self._labelled_by = settings.jump_s * 1000, LabelSources()
        site, channels = wiring.site, wiring.channels
        has_ports = any(wiring.other_target(x) >= channels.port_state.start for x in other_channels)
        self._framer = Framer(
            site,
            channels,
            settings.stale_s,
            Origin.REPLAYED,
            sampling,
            gpu_jobs,
            has_ports,
            bool(other_channels),
        )
        self._changes = Changes(settings.stale_s, channels.alive, jobs)
        self._framer.jobs = JobList(jobs or None)
        self._waiting = [NO_ROWS]
        self._news: dict[int, JobNews] = defaultdict(JobNews)

    def add(self, records: Records) -> None:
        """Records of power, in time order, with one for each channel and moment."""
        self._waiting.append(self._wiring.rows(records))
        labels = self._wiring.labels
        if any(job for _, _, job in labels.values()):
            for time_ms, device in records[["time_ms", "device"]].tolist():
                if device in labels and self._labelled_by.counts(*labels[device]):
                    gpu, _, job = labels[device]
                    self._news[time_ms // TICK_MS].labels[gpu] = job

    def add_others(self, records: Records) -> None:
        if len(records):
            self._waiting.append(self._wiring.other_rows(records, list(self._other_channels)))

    def take(self, start: int, stop: int, end_ms: int | None = None) -> Due:
        """The ticks from `start` up to `stop`. Nothing is held past `end_ms`."""
        ticks = range(start, max(start, stop))
        rows = self._take_before(stop * TICK_MS) if ticks else NO_ROWS
        return Due(ticks, rows, self._take_news(stop), end_ms, False)

    def take_last(self, start: int, last_ms: int) -> Due:
        """The ticks up to the last reading. A field that vanishes after it shows in the last."""
        ticks = range(start, max(start, last_ms // TICK_MS + 1))
        rows, alive = self._take_before(last_ms + self._jump_ms), self._wiring.channels.alive
        is_alive = (rows.channel >= alive.start) & (rows.channel < alive.stop)
        rows = rows.where(is_alive | (rows.time_ms < ticks.stop * TICK_MS))
        return Due(ticks, rows, self._take_news(ticks.stop), last_ms + 1, True)

    def frames(self, due: Due) -> Sealed:
        return self._framer.seal(*due)

    def blocks(self, due: Due) -> Iterator[FrameBlock]:
        bounds = self._changes.bounds(due.ticks, due.rows, due.end_ms)
        return self._framer.seal_blocks(bounds, due.rows, due.news, due.end_ms, due.is_last)

    def _take_before(self, time_ms: int) -> Rows:
        rows = Rows.joined(self._waiting)
        due = rows.time_ms < time_ms
        self._waiting = [rows.where(~due)]
        return rows.where(due)

    def _take_news(self, stop: int) -> dict[int, JobNews]:
        return {tick: self._news.pop(tick) for tick in list(self._news) if tick < stop}
