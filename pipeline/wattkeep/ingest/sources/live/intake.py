"""The gateway with no I/O: messages go in, and frames and rejects come out.

Nothing is sealed before the first reading, because only that says what the origin is. Origins
never mix: a new one starts afresh, except that live data refuses all other data.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wattkeep.ingest.formats.metrics.parsing import Metric, parse_message
from wattkeep.ingest.framing.gpu_jobs import JobList, LabelSources
from wattkeep.ingest.mapping.channels import Channels, Rows
from wattkeep.ingest.mapping.mapper import Mapper
from wattkeep.ingest.mapping.routing import MappedSeries
from wattkeep.ingest.sources.live.agents import AGENT_METRIC, read_trouble
from wattkeep.ingest.sources.live.bulk import Bulk, BulkReader
from wattkeep.ingest.sources.live.control_metrics import (
    JOB_METRIC,
    TICK_METRIC,
    read_job,
    read_tick,
)
from wattkeep.ingest.sources.live.sealer import Sealer
from wattkeep.ingest.sources.live.training import TRAINING_METRIC, read_progress
from wattkeep.model.fabric.network import MOST_HEARD_PORTS
from wattkeep.model.messages.frames import TICK_MS, Frame, Origin
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.settings.power import SensorSettings

MAX_MESSAGE_BYTES = 4 << 20
"""Once it is unpacked."""
_MAX_BAD_LINES = 100
_DATA_LINE = re.compile(rb"\S[^\n]*")
_LIVE_AHEAD_S = 10
# A fast simulation runs ahead of the clock, but by days at most.
_OTHER_AHEAD_S = 365 * 86400
_MAX_WAITING = 20_000_000
# For fewer messages, numpy's overhead outweighs what it saves.
_FEWEST_IN_BULK = 32


@dataclass
class IntakeCounts:
    messages: int = 0
    readings: int = 0
    """Of power, limits, throttle reasons, states and counters."""
    ignored: int = 0
    """Metrics that no rule reads."""
    no_value: int = 0
    late: int = 0
    rejected: int = 0
    ticks: int = 0


class Intake:
    def __init__(self, site: Site, config: GatewayConfig, settings: SensorSettings) -> None:
        self.counts = IntakeCounts()
        self.jobs = JobList()
        self._site, self._config, self._settings = site, config, settings
        # Where ports are named by their plane, an unknown name is a mistake.
        is_open = not any(each.is_computed for each in site.networks)
        self._channels = Channels(site, MOST_HEARD_PORTS * is_open)
        self.mapper = Mapper(site, self._channels, config)
        self._bulk = BulkReader(self.mapper)
        self._sealer: Sealer | None = None
        self._blocks: list[Rows] = []
        """The readings since the last `seal`, as they came."""
        self._fresh: list[float] = []
        """Time, channel and value of each reading since the last block, end to end."""
        self._labelled_by = LabelSources()

    def take(
        self, payload: bytes, origin: Origin, arrived_ms: int, wall_s: float, instance: str = ""
    ) -> list[str]:
        """Use all that is sound in a message, and return why the rest was refused.

        `arrived_ms` dates the metrics that carry no time. A scrape's `instance` becomes a tag.
        """
        metrics, reasons = parse_sound_lines(payload)
        self.count_message(reasons)
        return reasons + self.take_metrics(metrics, origin, arrived_ms, wall_s, instance)

    def count_message(self, parse_failures: Sequence[str]) -> None:
        self.counts.messages += 1
        self.counts.rejected += len(parse_failures)

    def take_metrics(
        self,
        metrics: Sequence[Metric],
        origin: Origin,
        arrived_ms: int,
        wall_s: float,
        instance: str = "",
    ) -> list[str]:
        """The second half of `take`, for a caller that takes a large message a slice at a time."""
        reasons = []
        if instance:
            metrics = [each._replace(tags={"instance": instance, **each.tags}) for each in metrics]
        latest_ms = _latest_ms(origin, wall_s)
        for metric in metrics:
            time_ms = arrived_ms if metric.time_ms is None else metric.time_ms
            try:
                if time_ms > latest_ms:
                    raise ValueError("a reading is dated in the future; check its writer's clock")
                if metric.name in (JOB_METRIC, TICK_METRIC):
                    self._signal(metric, time_ms, self._sealer_of(origin, wall_s), wall_s)
                elif metric.name == AGENT_METRIC:
                    trouble, detail = read_trouble(metric, self.mapper.devices)
                    self._sealer_of(origin, wall_s).open_tick(time_ms).troubles[trouble] = detail
                elif metric.name == TRAINING_METRIC:
                    gpu, progress = read_progress(metric, self.mapper.devices, time_ms // TICK_MS)
                    self._sealer_of(origin, wall_s).open_tick(time_ms).progress[gpu] = progress
                else:
                    self._read(self.mapper.series(metric), metric, time_ms, origin, wall_s)
            except ValueError as error:
                reasons.append(str(error))
        self.counts.rejected += len(reasons)
        return reasons

    def take_polled(
        self, metrics: Sequence[Metric], wall_s: float, instance: str = ""
    ) -> list[str]:
        """`take_metrics`, for a reply that has just come. No tick will wait for the next one."""
        known = len(self._fresh) if self._sealer and self._sealer.origin is Origin.LIVE else 0
        reasons = self.take_metrics(metrics, Origin.LIVE, int(wall_s * 1000), wall_s, instance)
        if self._sealer and all(each.time_ms is None for each in metrics):
            self._sealer.never_await(self._fresh[known + 1 :: 3])
        return reasons

    def begin_live(self, wall_s: float) -> None:
        """Seal ticks from now on, even if no reading ever comes."""
        # Earlier frames reach no stage, which would take a port that then falls for an unused one.
        self._sealer_of(Origin.LIVE, wall_s).retell_ports(math.floor(wall_s))

    def take_many(
        self, payloads: Sequence[bytes], origin: Origin, arrived_ms: Sequence[int], wall_s: float
    ) -> dict[int, list[str]]:
        """The same as `take` on each in turn, but faster. Returns the reasons by position."""
        refused: dict[int, list[str]] = {}
        for i, payload in enumerate(payloads):
            if len(payloads) - i >= _FEWEST_IN_BULK and self._has_room_for(origin):
                rest = self._take_in_bulk(payloads[i:], origin, arrived_ms[i:], wall_s)
                return refused | {i + at: reasons for at, reasons in rest.items()}
            if reasons := self.take(payload, origin, arrived_ms[i], wall_s):
                refused[i] = reasons
        return refused

    def _has_room_for(self, origin: Origin) -> bool:
        sealer = self._sealer
        return sealer is not None and sealer.origin is origin and sealer.waiting <= _MAX_WAITING

    def _take_in_bulk(
        self, payloads: Sequence[bytes], origin: Origin, arrived_ms: Sequence[int], wall_s: float
    ) -> dict[int, list[str]]:
        self._close_block()
        bulk = self._bulk.read(payloads, _latest_ms(origin, wall_s))
        refused: dict[int, list[str]] = {}
        message_of_row: list[int] = []
        for i in self._in_turn(bulk):
            if reasons := self.take(payloads[i], origin, arrived_ms[i], wall_s):
                refused[i] = reasons
            message_of_row += [i] * (len(self._fresh) // 3 - len(message_of_row))
        rows = bulk.rows
        if message_of_row:
            order = np.argsort(np.concatenate([bulk.message, message_of_row]), kind="stable")
            rows = Rows.joined([rows, self._fresh_rows()]).where(order)
        if len(rows.channel):
            self._blocks.append(rows)
        self.counts.messages += int(bulk.taken.sum())
        self.counts.readings += bulk.readings
        self.counts.ignored += bulk.ignored
        self._bulk.learn(bulk)
        return refused

    def _in_turn(self, bulk: Bulk) -> Iterator[int]:
        """The messages that are left to `take`. In between, it notes the labels of the others."""
        if not self._labelled_by and not self._bulk.knows_jobs and bulk.taken.all():
            return
        turns = np.flatnonzero(~bulk.taken | bulk.of_gpu)
        plans = (bulk.plan * bulk.taken)[turns].tolist()
        for i, plan, time_ms in zip(
            turns.tolist(), plans, bulk.time_ms[turns].tolist(), strict=True
        ):
            if label := self._bulk.labels[plan]:
                self._label(label.gpu, label.metric, label.job, time_ms)
            else:
                yield i

    def seal(self, wall_s: float) -> Iterator[list[Frame]]:
        """The frames of each tick that is due. Call it often, whether or not messages come."""
        if self._sealer is None:
            return
        self._close_block()
        if self._blocks:
            rows, self._blocks = Rows.joined(self._blocks), []
            self.counts.late += self._sealer.add(rows, wall_s)
        for frames in self._sealer.seal(wall_s, self.jobs):
            self.counts.ticks += 1
            yield frames

    def _close_block(self) -> None:
        if self._fresh:
            self._blocks.append(self._fresh_rows())

    def _fresh_rows(self) -> Rows:
        time_ms, channel, value = np.array(self._fresh, np.float64).reshape(-1, 3).T
        self._fresh.clear()
        return Rows(time_ms.astype(np.int64), channel.astype(np.int64), value)

    def _read(
        self, series: MappedSeries, metric: Metric, time_ms: int, origin: Origin, wall_s: float
    ) -> None:
        found: list[float] = []
        counts, fields, powered, refusal = self.counts, metric.fields, False, series.refusal
        for key, channel, convert, is_power in series.routes:
            try:
                value = convert(fields[key])
            except ValueError as error:
                refusal = str(error)
                continue
            if value is None:
                counts.no_value += 1
            else:
                found += (time_ms, channel, value)
                powered |= is_power
        counts.readings += len(found) // 3
        if not series.routes and not refusal:
            counts.ignored += 1
        if not powered:
            for channel in series.alive:
                found += (time_ms, channel, 0)
        if found:
            self._sealer_of(origin, wall_s)
            self._fresh += found
            if powered and series.gpu is not None:
                self._label(series.gpu, metric.name, series.job, time_ms)
        if refusal:
            raise ValueError(refusal)

    def _label(self, gpu: int, metric: str, job: str, time_ms: int) -> None:
        if self._labelled_by.counts(gpu, metric, job) and self._sealer:
            self._sealer.open_tick(time_ms).labels[gpu] = job

    def _signal(self, metric: Metric, time_ms: int, sealer: Sealer, wall_s: float) -> None:
        if metric.name == TICK_METRIC:
            sealer.clock.mark(*read_tick(metric), time_ms // TICK_MS, wall_s)
        else:
            rack, job, gpus = read_job(metric, self._site.tree)
            sealer.open_tick(time_ms).announced.setdefault(rack, {})[job] = gpus

    def _sealer_of(self, origin: Origin, wall_s: float) -> Sealer:
        sealer = self._sealer
        if sealer and sealer.origin is origin:
            if sealer.waiting > _MAX_WAITING:
                raise ValueError("too many readings wait for their tick; slow their writer down")
            return sealer
        if sealer and sealer.origin is Origin.LIVE:
            raise ValueError(f"{origin} data in a live deployment; give it another kafka.prefix")
        self._fresh.clear()
        self._blocks.clear()
        self._sealer = Sealer(self._site, self._channels, self._config, self._settings, origin)
        if origin is Origin.LIVE:
            self._sealer.begin_at(math.floor(wall_s - self._config.grace_s))
        return self._sealer


def _latest_ms(origin: Origin, wall_s: float) -> float:
    return (wall_s + (_LIVE_AHEAD_S if origin is Origin.LIVE else _OTHER_AHEAD_S)) * 1000


def parse_sound_lines(
    payload: bytes, max_bytes: int = MAX_MESSAGE_BYTES
) -> tuple[list[Metric], list[str]]:
    """The metrics of a message, and why it has no more."""
    if len(payload) > max_bytes:
        return [], [f"the message is over {max_bytes >> 20} MiB; lower its writer's batch size"]
    try:
        return parse_message(payload), []
    except ValueError as error:
        reason = str(error)
    # One bad line must not cost a batch its good ones.
    metrics: list[Metric] = []
    bad_lines = 0
    for line in _DATA_LINE.finditer(payload) if b"\n" in payload else ():
        try:
            metrics += parse_message(line[0])
        except ValueError:
            if (bad_lines := bad_lines + 1) == _MAX_BAD_LINES:
                return metrics, [f"{reason}; after {bad_lines} bad lines, the rest is not read"]
    return metrics, [reason]
