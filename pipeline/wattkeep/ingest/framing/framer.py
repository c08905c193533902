"""Turns readings into frames. Files, pipes and live sources all come through here.

A source only decides when a tick is sealed. The same readings then give the same frames, however
the ticks are grouped into calls. For each tick:
1. the several series of one device become one (`series_merge`);
2. each sensor and GPU holds its reading until the next (`sensor_row`);
3. GPUs are given to jobs (`gpu_jobs`), and summed into their slots (`gpus`);
4. cooling, ports and missing fields are added.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, repeat
from typing import TypeAlias

import msgspec
import numpy as np
from msgspec.structs import astuple

from wattkeep.ingest.framing.cooling import CoolingParts
from wattkeep.ingest.framing.gpu_jobs import GpuJobMap, JobList, JobNews
from wattkeep.ingest.framing.gpus import GpuPower, Gpus
from wattkeep.ingest.framing.missing_fields import MissingFields
from wattkeep.ingest.framing.ports import Ports
from wattkeep.ingest.framing.sampling import Sampling
from wattkeep.ingest.framing.sensor_row import SensorRow
from wattkeep.ingest.framing.series_merge import SeriesMerge
from wattkeep.ingest.framing.unlisted_jobs import UnlistedJobs
from wattkeep.ingest.mapping.channels import NO_ROWS, Channels, Rows
from wattkeep.ingest.mapping.power_series import CHANNEL_BITS
from wattkeep.model.arrays import F32, I64
from wattkeep.model.messages.blocks import FrameBlock
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.messages.frames import TICK_MS, Frame, GpuReadings, Origin, PowerFrame, Readings
from wattkeep.model.topology.site import Site

Sealed: TypeAlias = Iterator[tuple[int, list[Frame]]]
_NO_NEWS = JobNews()


class Framer:
    def __init__(
        self,
        site: Site,
        channels: Channels,
        stale_s: float,
        origin: Origin,
        sampling: Sampling,
        gpu_jobs: GpuJobMap,
        has_ports: bool = True,
        has_signs: bool = True,
    ) -> None:
        """A recording knows beforehand whether it has any ports, and any signs of life."""
        self._has_signs = has_signs
        self.jobs = JobList()
        self._site, self._channels, self._origin = site, channels, origin
        self._sampling, self._gpu_jobs = sampling, gpu_jobs
        self._merge = SeriesMerge(channels, stale_s)
        self._sensor_row = SensorRow(len(site.sensors), stale_s, max(sampling.steps, default=1))
        self._gpu_row = SensorRow(site.gpus, stale_s)
        self._gpus = Gpus(site.tree, channels, stale_s)
        self._unlisted = UnlistedJobs(site.tree)
        self._missing = MissingFields(site, channels, stale_s, origin is Origin.REPLAYED)
        self._ports = Ports(site, channels, origin) if has_ports else None
        cooling = site.cooling_layout
        self._cooling = None if cooling is None else CoolingParts(cooling, channels)

    def retell_ports(self, tick: int) -> None:
        if self._ports:
            self._ports.retold_at = tick

    def hear_late(self, rows: Rows) -> None:
        """Readings for ticks that are sealed already. They steer nothing."""
        self._merge.hear_late(rows)

    def seal(
        self,
        ticks: Sequence[int],
        rows: Rows,
        news: Mapping[int, JobNews],
        end_ms: int | None = None,
        is_last: bool = False,
    ) -> Sealed:
        """Each tick with its frames, even if it is empty.

        Rows from before the first tick or after the last count in that one. Nothing is held past
        `end_ms`, which ends a stretch of a recording. `is_last` says that no tick follows.
        """
        # Several series of one device are merged a tick at a time. Otherwise, blocks are faster.
        if self._channels.series.rows:
            for tick, own in zip(ticks, _by_tick(ticks, rows), strict=True):
                ends = tick == ticks[-1]
                own_end_ms = end_ms if ends else None
                yield from self._seal(
                    range(tick, tick + 1), own, news, own_end_ms, is_last and ends
                )
        else:
            yield from self._seal(ticks, rows, news, end_ms, is_last)

    def _seal(
        self,
        ticks: Sequence[int],
        rows: Rows,
        news: Mapping[int, JobNews],
        end_ms: int | None,
        is_last: bool,
    ) -> Sealed:
        channels, first = self._channels, ticks[0] if ticks else 0
        held = self._merge.merge(first, rows)
        others = rows.where((rows.channel >= len(channels.held)) & (rows.channel <= CHANNEL_BITS))
        faults = [*self._sampling.follow(first, held), *self._merge.conditions]
        self._sensor_row.add(*held.within(range(channels.gpu_power.start)))
        sensors = self._sensor_ticks(ticks, end_ms)
        gpus = (
            self._gpu_ticks(ticks, held, end_ms) if channels.gpu_names else repeat(None, len(ticks))
        )
        parts = zip(ticks, _by_tick(ticks, others), sensors, gpus, strict=True)
        for tick, own, (readings, fast_w), gpu_power in parts:
            slots = self._slots(tick, own, news.get(tick, _NO_NEWS), gpu_power)
            if len(own.channel):
                self._missing.hear_alive(own.within(channels.alive))
            missing = self._missing.conditions(tick, is_last and tick == ticks[-1])
            conditions = [*missing, *((0, each) for each in self.jobs.trouble), *faults]
            if self.jobs.records is not None and self._origin is Origin.LIVE:
                conditions += self._unlisted.conditions(tick, self._gpu_jobs.placements, slots)
            frames = self._power_frames(tick, own, readings, fast_w, slots, conditions)
            networks = self._ports.frames(tick, own) if self._ports else []
            if self._ports and self._ports.heard:
                frames[0] = msgspec.structs.replace(frames[0], ports=self._ports.heard)
            yield tick, [*frames, *networks]

    def seal_blocks(
        self,
        bounds: I64,
        rows: Rows,
        news: Mapping[int, JobNews],
        end_ms: int | None,
        is_last: bool,
    ) -> Iterator[FrameBlock]:
        """`seal` for a recording. Nothing changes from each of the `bounds` up to the next."""
        ticks: Sequence[int] = bounds[:-1].tolist()
        if self._ports or self._cooling:
            bounds = np.arange(bounds[0], bounds[-1] + 1)
            ticks = range(bounds[0], bounds[-1])
        elif self._site.is_bare and not (self._channels.gpu_names or self._channels.series.rows):
            yield from self._bare_blocks(bounds, rows, end_ms, is_last)
            return
        for i, (tick, frames) in enumerate(self.seal(ticks, rows, news, end_ms, is_last)):
            yield FrameBlock.repeating(frames, tick, bounds[i + 1])

    def _bare_blocks(
        self, bounds: I64, rows: Rows, end_ms: int | None, is_last: bool
    ) -> Iterator[FrameBlock]:
        """A bare site's frames differ only in their sensors, so one is made for each block."""
        signs, done = rows.within(self._channels.alive), 0
        signs = signs.where(np.argsort(signs.time_ms, kind="stable"))
        # The row of each sign of life. Those from after the end count in the last.
        sign_row = bounds[1:-1].searchsorted(signs.time_ms // TICK_MS, "right")
        self._sensor_row.add(*rows.within(range(self._channels.gpu_power.start)))
        for ticks, table, fast in self._sensor_tables(bounds[:-1].tolist(), end_ms):
            fast_w, own = fast.get(0), bounds[done : done + len(ticks) + 1]
            has_fast = np.zeros(len(ticks), np.bool_)
            if fast_w is not None:
                has_fast[:] = fast_w.any(axis=1)
            # A block begins wherever more than the values may change.
            begins = (np.diff(table.covered_ms, axis=0) != 0).any(axis=1) | np.diff(has_fast)
            is_whole = table.covered_ms[1:].all(axis=1)
            begins |= self._missing.may_change(own[1:-1], signs) & ~is_whole
            begins[-1:] |= is_last and own[-1] == bounds[-1]
            for first, stop in pairwise([0, *(np.flatnonzero(begins) + 1).tolist(), len(ticks)]):
                tick, span = ticks[first], slice(first, stop)
                if self._has_signs:
                    self._missing.hear(ticks[span], 0, table.age_ms[span])
                due = sign_row.searchsorted([done + first, done + stop])
                self._missing.hear_alive(signs.where(slice(*due)))
                missing = self._missing.conditions(tick, is_last and tick == bounds[-2])
                samples = {0: fast_w[first]} if fast_w is not None else {}
                readings = Readings(*(each[first] for each in astuple(table)))
                frames = self._power_frames(tick, NO_ROWS, readings, samples, [None], missing)
                of_block = fast_w[span] if fast_w is not None and has_fast[first] else None
                yield FrameBlock(frames, own[first : stop + 1], table.values[span], of_block)
            done += len(ticks)

    def _sensor_tables(
        self, ticks: Sequence[int], end_ms: int | None
    ) -> Iterator[tuple[Sequence[int], Readings, dict[int, F32]]]:
        """Some ticks at a time: readings with a row for each, and the fast samples by domain."""
        count, absent = len(self._site.sensors), self._merge.absent
        for own, holds, age_ms in self._sensor_row.seal(ticks, end_ms):
            mean, covered_ms = holds.means(len(own), 1, count)
            covered_ms[:, absent[absent < count]] = 0
            table = Readings(
                mean.astype(np.float32), covered_ms.astype(np.uint16), age_ms.astype(np.uint32)
            )
            yield own, table, self._sampling.fast_totals(holds, mean)

    def _sensor_ticks(
        self, ticks: Sequence[int], end_ms: int | None
    ) -> Iterator[tuple[Readings, dict[int, F32]]]:
        """For each tick: the sensors' readings, and the fast samples of each domain."""
        for own, table, fast_w in self._sensor_tables(ticks, end_ms):
            for row, readings in enumerate(map(Readings, *astuple(table))):
                self._missing.hear(own[row : row + 1], 0, readings.age_ms[None])
                yield readings, {domain: each[row] for domain, each in fast_w.items()}

    def _gpu_ticks(
        self, ticks: Sequence[int], held: Rows, end_ms: int | None
    ) -> Iterator[GpuPower]:
        block, absent = self._channels.gpu_power, self._merge.absent
        self._gpu_row.add(*held.within(block))
        for own, holds, age_ms in self._gpu_row.seal(ticks, end_ms):
            mean, covered_ms = holds.means(len(age_ms), 1, len(block))
            covered_ms[:, absent[absent >= block.start] - block.start] = 0
            for row in range(len(age_ms)):
                self._missing.hear(own[row : row + 1], block.start, age_ms[row : row + 1])
                yield GpuPower(mean[row], covered_ms[row], age_ms[row])

    def _slots(
        self, tick: int, rows: Rows, news: JobNews, power: GpuPower | None
    ) -> Sequence[GpuReadings | None]:
        """Bring the jobs up to date, and give each domain's GPU readings by slot."""
        labels = self._gpus.labels(news.labels, power.covered_ms) if power else {}
        self._gpu_jobs.follow(tick, news.announced, self.jobs.records, labels)
        if power is None:
            return [None] * self._site.domains
        return self._gpus.readings(tick, rows, self._gpu_jobs, *power)

    def _power_frames(
        self,
        tick: int,
        rows: Rows,
        sensors: Readings,
        fast_w: Mapping[int, F32],
        gpus: Sequence[GpuReadings | None],
        conditions: Iterable[tuple[int, Condition]],
    ) -> list[PowerFrame]:
        layout, by_domain = self._site.sensors, defaultdict(list)
        for domain, condition in conditions:
            by_domain[domain].append(condition)
        cooling = self._cooling.parts(tick, rows) if self._cooling else None
        return [
            PowerFrame(
                tick=tick,
                domain=domain,
                origin=self._origin,
                layout=layout.digests[domain],
                sensors=sensors.cut(*layout.domain_bounds[domain : domain + 2]),
                placement=self._gpu_jobs.placements[domain],
                gpus=gpus[domain],
                # All zeros would say that the power is zero, where no meter has spoken.
                fast_w=fast_w[domain] if domain in fast_w and fast_w[domain].any() else None,
                interval_ms=interval_ms,
                conditions=tuple(by_domain.get(domain, ())),
                members=self._gpu_jobs.members[domain],
                cooling=cooling[domain] if cooling else None,
            )
            for domain, interval_ms in enumerate(self._sampling.intervals_ms)
        ]


def _by_tick(ticks: Sequence[int], rows: Rows) -> Iterator[Rows]:
    """The rows of each tick. Those from outside go to the first tick, or to the last."""
    if len(ticks) == 1 or not len(rows.channel):
        return repeat(rows, len(ticks))
    rows = rows.where(np.argsort(rows.time_ms, kind="stable"))
    cuts = np.searchsorted(rows.time_ms, np.array(ticks[1:]) * TICK_MS).tolist()
    bounds = pairwise([0, *cuts, len(rows.channel)]) if ticks else ()
    return (rows.where(slice(*each)) for each in bounds)


def with_condition(frame: Frame, condition: Condition) -> Frame:
    """A power frame with one more condition, which only its source could know."""
    assert isinstance(frame, PowerFrame)
    return msgspec.structs.replace(frame, conditions=(*frame.conditions, condition))
