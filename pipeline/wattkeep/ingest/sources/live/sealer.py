"""Gathers the live readings of one origin by tick, and has each tick framed when it is due.

A sealed tick never changes. A power reading that comes after it is counted, and steers nothing.
A port's late reading joins the next tick: its totals are cumulative, and still true. So does
a late cooling reading, which keeps its own time and age.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from msgspec.structs import replace

from wattkeep.ingest.framing.framer import Framer, with_condition
from wattkeep.ingest.framing.gpu_jobs import GpuJobMap, JobList, JobNews
from wattkeep.ingest.mapping.channels import NO_ROWS, Channels, Rows
from wattkeep.ingest.mapping.power_series import CHANNEL_BITS
from wattkeep.ingest.sources.live.agents import Agents, Trouble
from wattkeep.ingest.sources.live.clocks import Clock, StreamClock, WallClock
from wattkeep.ingest.sources.live.collectors import Collectors
from wattkeep.ingest.sources.live.training import TrainingReports
from wattkeep.model.messages.frames import TICK_MS, Frame, JobProgress, Origin
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.settings.power import SensorSettings

log = logging.getLogger(__name__)


@dataclass
class OpenTick(JobNews):
    rows: list[Rows] = field(default_factory=lambda: [NO_ROWS])
    troubles: dict[Trouble, str] = field(default_factory=dict)
    progress: dict[int, JobProgress] = field(default_factory=dict)


class Sealer:
    def __init__(
        self,
        site: Site,
        channels: Channels,
        config: GatewayConfig,
        settings: SensorSettings,
        origin: Origin,
    ) -> None:
        self.origin = origin
        self.waiting = 0
        """Readings in ticks that are still open."""
        self._channels, self._jump_s = channels, settings.jump_s
        clock = WallClock if origin is Origin.LIVE else StreamClock
        self.clock: Clock = clock(len(channels.held), config.grace_s, settings)
        self._open: dict[int, OpenTick] = defaultdict(OpenTick)
        self._next: int | None = None
        self._collectors = Collectors(site, channels, settings.stale_s)
        self._agents = Agents(site.tree, settings.stale_s)
        gpu_jobs = GpuJobMap(site, channels, config.jobs.priorities, partial(log.warning, "%r"))
        self._training = TrainingReports(gpu_jobs)
        self._framer = Framer(site, channels, settings.stale_s, origin, self._collectors, gpu_jobs)

    def begin_at(self, tick: int) -> None:
        self._next = tick

    def retell_ports(self, tick: int) -> None:
        self._framer.retell_ports(tick)

    def never_await(self, channels: Sequence[float]) -> None:
        """For those whose readings are dated on arrival, and added at once."""
        if isinstance(self.clock, WallClock):
            plain = np.array(channels, np.int64) & CHANNEL_BITS
            self.clock.is_polled[plain[plain < len(self._channels.held)]] = True

    def open_tick(self, time_ms: int) -> OpenTick:
        """Where news of jobs and agents goes. What is late is still the newest that is known."""
        return self._open[max(time_ms // TICK_MS, self._next or -(2**62))]

    def add(self, rows: Rows, wall_s: float) -> int:
        """Returns how many came too late."""
        channels, tick = self._channels, rows.time_ms // TICK_MS
        plain = rows._replace(channel=rows.channel & CHANNEL_BITS) if channels.series.rows else rows
        self.clock.hear(plain.within(channels.held), wall_s)
        late = NO_ROWS
        if self._next is not None and tick.min() < self._next:
            timely = (tick >= self._next) | (plain.channel >= channels.gpu_temperature.start)
            self._framer.hear_late(rows.where(~timely))
            late, rows = plain.where(~timely), rows.where(timely)
            tick = np.maximum(tick[timely], self._next)
            self._collectors.hear_late(late, self._next)
        order = np.argsort(tick, kind="stable")
        for part in np.split(order, np.flatnonzero(np.diff(tick[order])) + 1):
            if len(part):
                self._open[tick.item(part[0])].rows.append(rows.where(part))
        self.waiting += len(tick)
        return len(late.within(channels.held).channel)

    def seal(self, wall_s: float, jobs: JobList) -> Iterator[list[Frame]]:
        """The frames of each tick that is due, even if it is empty. A long gap is jumped."""
        due = self.clock.due(self._open, wall_s)
        while due is not None and (self._next is None or self._next <= due):
            first = self._next if self._next in self._open else min([due, *self._open])
            tick = first if self._next is None or first - self._next > self._jump_s else self._next
            self._next = tick + 1
            yield self._frames(tick, self._open.pop(tick, OpenTick()), jobs)

    def _frames(self, tick: int, given: OpenTick, jobs: JobList) -> list[Frame]:
        rows = Rows.joined(given.rows)
        self.waiting -= len(rows.channel)
        self._framer.jobs = jobs
        ((_, frames),) = self._framer.seal(range(tick, tick + 1), rows, {tick: given})
        for domain, condition in self._agents.conditions(tick, given.troubles):
            frames[domain] = with_condition(frames[domain], condition)
        for domain, progress in self._training.step(tick, given.progress).items():
            frames[domain] = replace(frames[domain], progress=progress)
        return frames
