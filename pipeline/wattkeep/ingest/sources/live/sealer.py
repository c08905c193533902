"""Seals the readings of one origin into frames, tick by tick.

A sealed tick never changes. A power reading that comes after it is counted, and steers nothing.
A port's late reading joins the next tick: its totals are cumulative, and still true. So does
a late cooling reading, which keeps its own time and age.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from wattkeep.ingest.framing.agents import Agents, Trouble
from wattkeep.ingest.framing.assembler import MAX_FAST_STEPS, SensorRow
from wattkeep.ingest.framing.collectors import Collectors
from wattkeep.ingest.framing.cooling import LiveCooling
from wattkeep.ingest.framing.gpu_jobs import GpuJobMap
from wattkeep.ingest.framing.gpus import Gpus
from wattkeep.ingest.framing.ports import Ports
from wattkeep.ingest.framing.series_merge import SeriesMerge
from wattkeep.ingest.inventory.jobs import JobRecord
from wattkeep.ingest.mapping.channels import NO_ROWS, Channels, Rows
from wattkeep.ingest.mapping.power_series import CHANNEL_BITS
from wattkeep.ingest.sources.live.clocks import Clock, StreamClock, WallClock
from wattkeep.model.arrays import F32
from wattkeep.model.jobs import Job
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.messages.frames import TICK_MS, Frame, Origin, PowerFrame, Readings
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.settings.power import SensorSettings


@dataclass
class OpenTick:
    rows: list[Rows] = field(default_factory=lambda: [NO_ROWS])
    labels: dict[int, str] = field(default_factory=dict)
    announced: dict[int, dict[Job, int]] = field(default_factory=dict)
    troubles: dict[Trouble, str] = field(default_factory=dict)


@dataclass(frozen=True)
class JobList:
    """What the scheduler last said, and whether asking it again has failed."""

    records: Sequence[JobRecord] | None = None
    trouble: tuple[Condition, ...] = ()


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
        self._site, self._channels, self._jump_s = site, channels, settings.jump_s
        clock = WallClock if origin is Origin.LIVE else StreamClock
        self.clock: Clock = clock(len(channels.held), config.grace_s, settings)
        self._open: dict[int, OpenTick] = defaultdict(OpenTick)
        self._next: int | None = None
        self._row = SensorRow(len(channels.held), settings.stale_s)
        self._merge = SeriesMerge(channels, settings.stale_s)
        self._gpu_jobs = GpuJobMap(site, channels, config.jobs.priorities)
        self._gpus = Gpus(site.tree, channels, settings.stale_s)
        self._ports = Ports(site, channels, origin)
        self._collectors = Collectors(site, channels, settings.stale_s)
        self._agents = Agents(site.tree, settings.stale_s)
        cooling = site.cooling_layout
        self._cooling = None if cooling is None else LiveCooling(cooling, channels)
        layout = site.sensors
        meters = dict(zip(layout.metered.tolist(), layout.meter.tolist(), strict=True))
        self._msb_meter = [meters.get(msb) for msb in site.tree.msbs.tolist()]

    def begin_at(self, tick: int) -> None:
        self._next = tick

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
            self._merge.hear_late(rows.where(~timely))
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
        channels, layout = self._channels, self._site.sensors
        rows = Rows.joined(given.rows)
        self.waiting -= len(rows.channel)
        held = self._merge.merge(tick, rows)
        if channels.series.rows:
            rows = rows.where(rows.channel <= CHANNEL_BITS)
        self._row.add(*held)
        ((_, holds, (age_ms,)),) = self._row.seal(tick, tick + 1)
        (mean,), (covered_ms,) = holds.means(1, 1, len(channels.held))
        covered_ms[self._merge.absent] = 0
        sensors = Readings(
            mean.astype(np.float32), covered_ms.astype(np.uint16), age_ms.astype(np.uint32)
        )
        of_gpus = slice(channels.gpu_power.start, None)
        labels = self._gpus.labels(given.labels, covered_ms[of_gpus])
        self._gpu_jobs.follow(tick, given.announced, jobs.records, labels)
        gpus = self._gpus.readings(
            tick, rows, self._gpu_jobs, mean[of_gpus], covered_ms[of_gpus], age_ms[of_gpus]
        )
        conditions = self._collectors.conditions(tick, held, rows.within(channels.alive))
        conditions.setdefault(0, []).extend(jobs.trouble)
        for domain, condition in (
            *self._agents.conditions(tick, given.troubles),
            *self._merge.conditions,
        ):
            conditions.setdefault(domain, []).append(condition)
        cooling = self._cooling.parts(tick, rows) if self._cooling else None
        frames: list[Frame] = []
        for domain, interval_ms in enumerate(self._intervals_ms()):
            frame = PowerFrame(
                tick=tick,
                domain=domain,
                origin=self.origin,
                layout=layout.digests[domain],
                sensors=sensors.cut(*layout.domain_bounds[domain : domain + 2]),
                placement=self._gpu_jobs.placements[domain],
                gpus=gpus[domain],
                fast_w=self._fast_w(tick, domain, interval_ms, held),
                interval_ms=interval_ms,
                conditions=tuple(conditions.get(domain, ())),
                members=self._gpu_jobs.members[domain],
                cooling=cooling[domain] if cooling else None,
            )
            frames.append(frame)
        return [*frames, *self._ports.frames(tick, rows)]

    def _intervals_ms(self) -> Iterator[int]:
        """Of each MSB's meter, or else of its typical sensor. Rounded, so jitter is no news."""
        measured_ms, bounds = self._collectors.cadence.interval_ms, self._site.sensors.domain_bounds
        for domain, meter in enumerate(self._msb_meter):
            if meter is not None and np.isfinite(gap_ms := measured_ms.item(meter)):
                steps = min(MAX_FAST_STEPS, round(TICK_MS / gap_ms))
                if steps > 2:
                    yield TICK_MS // steps
                    continue
            else:
                known_ms = measured_ms[bounds[domain] : bounds[domain + 1]]
                known_ms = known_ms[np.isfinite(known_ms)]
                gap_ms = float(np.median(known_ms)) if len(known_ms) else TICK_MS
            yield TICK_MS * min(3600, max(1, round(gap_ms / TICK_MS)))

    def _fast_w(self, tick: int, domain: int, interval_ms: int, held: Rows) -> F32 | None:
        if interval_ms >= TICK_MS:
            return None
        meter = held.where(held.channel == self._msb_meter[domain])
        if len(meter.channel) < 2:
            return None
        at_ms = np.linspace(0, TICK_MS, TICK_MS // interval_ms, endpoint=False)
        return np.interp(at_ms, meter.time_ms - tick * TICK_MS, meter.value).astype(np.float32)
