"""The gateway: per-sample metrics from Kafka and from scrapes go out again as sealed frames.

It starts at the end of its topics and commits nothing, because old samples cannot steer. Sealed
frames are confirmed in the background, so a slow broker does not make readings late.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from typing import Any
from urllib.parse import urlsplit

from wattkeep.ingest.live.intake import Intake
from wattkeep.ingest.live.rejects import RejectQuota
from wattkeep.model.deployment import GatewayConfig, KafkaConfig
from wattkeep.model.errors import unknown
from wattkeep.model.frames import Origin
from wattkeep.runtime.gateway_jobs import JobSource
from wattkeep.runtime.gateway_scrape import scrape_forever
from wattkeep.runtime.stage_host import ORIGIN_HEADER
from wattkeep.runtime.tasks import until_first_ends
from wattkeep.transport.cluster import ensure_topics, find_topics
from wattkeep.transport.publisher import Publisher, Receipts, open_publisher
from wattkeep.transport.readers import Batches, RawRecord, open_batches
from wattkeep.transport.topics import Topics

log = logging.getLogger(__name__)

_ROUND_MS = 50
_MAX_UNCONFIRMED = 1024
_UNREAD_MESSAGES = 1000
_ORIGINS = {origin.encode(): origin for origin in Origin}


class _Relay:
    def __init__(self, intake: Intake, publisher: Publisher) -> None:
        self._intake, self._publisher = intake, publisher
        self._quota = RejectQuota()
        self._letters: list[tuple[str, bytes, str]] = []
        self._unconfirmed: asyncio.Queue[Receipts] = asyncio.Queue(_MAX_UNCONFIRMED)
        self._warn_late_at = 1
        self._warned_unread = False

    async def run(self, batches: Batches | None) -> None:
        while True:
            if batches is None:
                await asyncio.sleep(_ROUND_MS / 1000)
            fetched = await batches.fetch(_ROUND_MS) if batches else []
            wall_s = time.time()
            for records in fetched:
                self._take(records, wall_s)
            for frames in self._intake.seal(wall_s):
                await self._unconfirmed.put(await self._publisher.enqueue(frames, {}))
            while self._letters:
                letter = self._letters.pop(0)
                await self._unconfirmed.put(await self._publisher.enqueue_dead_letter(*letter))
            self._warn()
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

    def _take(self, records: Sequence[RawRecord], wall_s: float) -> None:
        take = self._intake.take
        for record in records:
            payload = record.value or b""
            given = dict(record.headers).get(ORIGIN_HEADER, b"live") if record.headers else b"live"
            if origin := _ORIGINS.get(given or b""):
                reasons = take(payload, origin, record.timestamp, wall_s)
            else:
                reasons = [unknown("origin", (given or b"").decode(errors="replace"), Origin)]
                self._intake.counts.messages += 1
                self._intake.counts.rejected += 1
            if reasons:
                self._reject(f"{record.topic}/{record.partition}@{record.offset}", payload, reasons)

    def _reject(self, source: str, payload: bytes, reasons: Sequence[str]) -> None:
        now_s = time.monotonic()
        admitted = (each for each in dict.fromkeys(reasons) if self._quota.admits(each, now_s))
        if reason := next(admitted, None):
            self._letters.append((source, payload, reason))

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


async def run_gateway(
    kafka: KafkaConfig,
    config: GatewayConfig,
    topics: Topics,
    intake: Intake,
    jobs: JobSource | None,
    on_ready: Callable[[Sequence[str]], None],
) -> None:
    """Work until cancelled. `on_ready` is told the topics. Raises InputError or RunError."""
    own = list(topics.samples.values())
    if config.topics is not None:
        own = [topic for topic in own if topic.name in config.topics]
    if jobs:
        await jobs.start(intake)
    await ensure_topics(kafka, [*topics.all, *own])
    sources = await find_topics(kafka, config.topics) if config.topics else own
    async with AsyncExitStack() as opened:
        relay = _Relay(intake, await opened.enter_async_context(open_publisher(kafka, topics)))
        batches = None
        if sources:
            batches = await opened.enter_async_context(open_batches(kafka, sources))
        work: list[Coroutine[Any, Any, None]] = [relay.run(batches), relay.confirm()]
        if config.scrape:
            work.append(scrape_forever(config.scrape, relay.take_scrape))
        if jobs:
            work.append(jobs.follow(intake))
        on_ready([topic.name for topic in sources])
        await until_first_ends(*work)
