"""The gateway: per-sample metrics from Kafka and from scrapes go out again as sealed frames.

It starts at the end of its topics and commits nothing, because old samples cannot steer. Sealed
frames are confirmed in the background, so a slow broker does not make readings late.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from urllib.parse import urlsplit

from wattkeep.ingest.live.rejects import RejectQuota
from wattkeep.model.commands import Receipt, Reload
from wattkeep.model.deployment import GatewayConfig, KafkaConfig
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.frames import Origin
from wattkeep.model.units import format_time
from wattkeep.runtime.gateway_intake import GatewayIntake
from wattkeep.runtime.gateway_jobs import JobSource
from wattkeep.runtime.gateway_scrape import scrape_forever
from wattkeep.runtime.meters import Meters
from wattkeep.runtime.ordering import GATEWAY
from wattkeep.runtime.orders import Doorkeeper, order_name
from wattkeep.runtime.outages import through_outages
from wattkeep.runtime.recovery import setups_in_force
from wattkeep.runtime.tasks import until_first_ends
from wattkeep.transport.cluster import ensure_topics, find_topics
from wattkeep.transport.columns import ColumnReader, Columns, Headers, open_columns
from wattkeep.transport.headers import ORIGIN_HEADER
from wattkeep.transport.publisher import Publisher, Receipts, open_publisher
from wattkeep.transport.readers import Record
from wattkeep.transport.topics import Topic, Topics
from wattkeep.wire.codec import decode
from wattkeep.wire.setup import decode_setup, setup_id
from wattkeep.wire.signing import TrustedKeys

log = logging.getLogger(__name__)

_STUCK_S = 3.0
_ROUND_MS = 50
_MAX_UNCONFIRMED = 1024
_UNREAD_MESSAGES = 1000
_ORIGINS = {origin.encode(): origin for origin in Origin}


class _Relay:
    def __init__(self, intake: GatewayIntake, publisher: Publisher, meters: Meters) -> None:
        self._intake, self._publisher, self._meters = intake, publisher, meters
        self._counted = replace(intake.counts)
        self._quota = RejectQuota()
        self._letters: list[tuple[str, bytes, str]] = []
        self._unconfirmed: asyncio.Queue[Receipts] = asyncio.Queue(_MAX_UNCONFIRMED)
        self._warn_late_at = 1
        self._warned_unread = False

    async def run(
        self, reader: ColumnReader, reloads: Topic, reload: Callable[[Record], Receipt]
    ) -> None:
        while True:
            fetched = await reader.fetch(_ROUND_MS)
            wall_s = time.time()
            for records in fetched:
                if records.place.topic == reloads.name:
                    answers = [reload(each) for each in records.records()]
                    await self._unconfirmed.put(await self._publisher.enqueue(answers, {}))
                else:
                    self._take(records, wall_s)
            for frames in self._intake.seal(wall_s):
                await self._unconfirmed.put(await self._publisher.enqueue(frames, {}))
            while self._letters:
                letter = self._letters.pop(0)
                await self._unconfirmed.put(await self._publisher.enqueue_dead_letter(*letter))
            self._warn()
            self._count()
            # Fetched records come without a pause, and scrapes share this loop.
            await asyncio.sleep(0)

    async def confirm(self) -> None:
        while True:
            await self._publisher.confirm(await self._unconfirmed.get())

    def take_scrape(self, source: str, body: bytes) -> None:
        wall_s = time.time()
        instance = urlsplit(source).netloc
        if reasons := self._intake.take(body, Origin.LIVE, int(wall_s * 1000), wall_s, instance):
            self._reject(source, body, reasons)

    def _take(self, records: Columns, wall_s: float) -> None:
        for given, run in _origin_runs(records):
            payloads = records.values[run]
            if origin := _ORIGINS.get(given):
                refused = self._intake.take_many(payloads, origin, records.times_ms[run], wall_s)
            else:
                reasons = [unknown("origin", given.decode(errors="replace"), Origin)]
                refused = dict.fromkeys(range(len(payloads)), reasons)
                self._intake.counts.messages += len(payloads)
                self._intake.counts.rejected += len(payloads)
            for i, reasons in refused.items():
                source = f"{records.place}@{records.offsets[run.start + i]}"
                self._reject(source, payloads[i], reasons)

    def _reject(self, source: str, payload: bytes, reasons: Sequence[str]) -> None:
        now_s = time.monotonic()
        admitted = (each for each in dict.fromkeys(reasons) if self._quota.admits(each, now_s))
        if reason := next(admitted, None):
            self._letters.append((source, payload, reason))

    def _count(self) -> None:
        before, now = self._counted, replace(self._intake.counts)
        self._meters.records.labels(GATEWAY).inc(now.messages - before.messages)
        self._meters.dropped.labels("late_reading").inc(now.late - before.late)
        self._meters.dropped.labels("rejected_reading").inc(now.rejected - before.rejected)
        self._counted = now

    def _warn(self) -> None:
        counts = self._intake.counts
        if counts.late >= self._warn_late_at:
            self._warn_late_at = 2 * counts.late
            log.warning(
                "readings that came after their tick was sealed: %d; check the collectors' flush "
                "intervals and clocks, or raise gateway.grace_s",
                counts.late,
            )
        if counts.messages >= _UNREAD_MESSAGES and not counts.readings and not self._warned_unread:
            self._warned_unread = True
            log.warning("none of %d messages held a reading; check gateway.rules", counts.messages)


def _origin_runs(records: Columns) -> Iterator[tuple[bytes, slice]]:
    """Each run of records whose headers give one origin."""

    def origin_of(headers: Headers) -> bytes:
        return dict(headers).get(ORIGIN_HEADER, b"live") or b""

    headers, start = records.headers, 0
    if headers.count(headers[0]) == len(headers):
        yield origin_of(headers[0]), slice(0, len(headers))
        return
    for given, run in groupby(map(origin_of, headers)):
        stop = start + len(list(run))
        yield given, slice(start, stop)
        start = stop


class Gateway:
    def __init__(
        self,
        kafka: KafkaConfig,
        config: GatewayConfig,
        intake: GatewayIntake,
        operators: TrustedKeys | None,
        meters: Meters,
    ) -> None:
        self._kafka, self._config, self._intake, self._meters = kafka, config, intake, meters
        self._own, self._topics = intake.setup, Topics(kafka, intake.setup.site)
        self._doorkeeper = Doorkeeper(operators)

    async def run(self, jobs: JobSource | None) -> None:
        """Work until cancelled. Raises InputError or RunError if it cannot begin."""
        kafka, names, intake = self._kafka, self._config.topics, self._intake
        self._meters.trouble(GATEWAY, "it is starting")
        self._meters.follow_age(GATEWAY, lambda: time.time() - 1 - (intake.newest or math.nan))
        own = [
            each for each in self._topics.samples.values() if names is None or each.name in names
        ]
        if jobs:
            await jobs.start(intake)
        await ensure_topics(kafka, [*self._topics.all, *own])
        sources = await find_topics(kafka, names, "gateway.topics") if names else own
        work = through_outages(GATEWAY, lambda: self._session(sources), self._meters)
        await until_first_ends(work, *([jobs.follow(intake)] if jobs else []))

    async def _session(self, sources: Sequence[Topic]) -> None:
        kafka, topics, scrapes = self._kafka, self._topics, self._config.scrape
        async with (
            open_publisher(kafka, topics) as publisher,
            open_columns(kafka, [*sources, topics.reloads]) as reader,
        ):
            in_force, coming = await setups_in_force(kafka, topics, self._own)
            self._intake.reload(0, in_force)
            if coming:
                self._intake.reload(*coming)
            relay = _Relay(self._intake, publisher, self._meters)
            work = [relay.run(reader, topics.reloads, self._reload), relay.confirm()]
            work.append(self._watch(publisher))
            if scrapes:
                work.append(scrape_forever(scrapes, relay.take_scrape))
            count = sum(len(each.urls) for each in scrapes)
            scraped = [f"{count:,} endpoint{'s' * (count > 1)}"] if count else []
            listed = ", ".join([*(topic.name for topic in sources), *scraped])
            log.info("Reading %s. Frames begin with the first reading.", listed)
            await until_first_ends(*work)

    async def _watch(self, publisher: Publisher) -> None:
        while True:
            stuck = publisher.waited_s() > _STUCK_S
            self._meters.trouble(GATEWAY, "the brokers do not answer" if stuck else None)
            await asyncio.sleep(_STUCK_S / 6)

    def _reload(self, record: Record) -> Receipt:
        tick, key, refusal = record.time_ms // 1000, None, None
        try:
            if not isinstance(order := decode(record.value), Reload):
                raise InputError(f"a {type(order).__name__} is not a reload")
            key = self._doorkeeper.verify(record, order, self._intake.origin is Origin.LIVE)
            if self._doorkeeper.is_new(record):
                setup = decode_setup(order.setup)
                setup.must_follow(self._own)
                self._doorkeeper.taken(record)
                self._intake.reload(order.tick, setup)
                log.info("Frames follow %s from %s", setup_id(setup), format_time(order.tick))
        except InputError as error:
            refusal = str(error)
            log.warning("%s is not obeyed: %.300r", record.source, refusal)
        self._meters.orders.labels("refused" if refusal else "taken").inc()
        return Receipt(tick, order_name(record.value), "reload", GATEWAY, key, refusal)
