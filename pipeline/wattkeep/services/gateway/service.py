"""The gateway: per-sample metrics from Kafka and from scrapes go out again as sealed frames.

It starts at the end of its topics and commits nothing, because old samples cannot steer.
"""

import asyncio
import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress

from wattkeep.bus.log_watch import LogWatch
from wattkeep.bus.protocol import Bus, Log
from wattkeep.bus.publisher import Publisher, open_publisher
from wattkeep.bus.records import Record
from wattkeep.bus.topics import Topic, TopicPartition, Topics, partitions_of
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import Receipt, Reload
from wattkeep.model.messages.frames import Origin
from wattkeep.model.units import format_time
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.services.control.sending import GATEWAY
from wattkeep.services.control.verify import OrderVerifier, order_name
from wattkeep.services.gateway.intake import GatewayIntake
from wattkeep.services.gateway.jobs import JobSource
from wattkeep.services.gateway.relay import Relay
from wattkeep.services.gateway.scrape import scrape_forever
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.worker.recovery import setups_in_force
from wattkeep.system.retry import reconnect_forever
from wattkeep.system.tasks import until_first_ends
from wattkeep.wire.codec import decode
from wattkeep.wire.signing import TrustedKeys
from wattkeep.wire.site_config import decode_setup, setup_id

log = logging.getLogger(__name__)

_STUCK_S = 3.0
_SILENT_S = 2.5
"""With no frame for this long, no other gateway is at work."""


class Gateway:
    def __init__(
        self,
        bus: Bus,
        config: GatewayConfig,
        intake: GatewayIntake,
        operators: TrustedKeys | None,
        metrics: ServiceMetrics,
    ) -> None:
        self._bus, self._config, self._intake, self._metrics = bus, config, intake, metrics
        self._own, self._topics = intake.setup, Topics(bus.config, intake.setup.site)
        self._verifier = OrderVerifier(operators)

    async def run(self, jobs: JobSource | None) -> None:
        """Work until cancelled. Raises InputError or RunError if it cannot begin."""
        bus, names, intake = self._bus, self._config.topics, self._intake
        self._metrics.trouble(GATEWAY, "it is starting")
        self._metrics.follow_age(GATEWAY, lambda: time.time() - 1 - (intake.newest or math.nan))
        own = [
            each for each in self._topics.samples.values() if names is None or each.name in names
        ]
        if jobs:
            await jobs.start(intake)
        await bus.ensure_topics([*self._topics.all, *own])
        sources = await bus.find_topics(names, "gateway.topics") if names else own
        work = reconnect_forever(GATEWAY, lambda: self._session(own, sources), self._metrics.outage)
        await until_first_ends(work, *([jobs.follow(intake)] if jobs else []))

    async def _session(self, own: Sequence[Topic], sources: Sequence[Topic]) -> None:
        bus, topics, scrapes = self._bus, self._topics, self._config.scrape
        await bus.ensure_topics([*topics.all, *own])
        async with (
            open_publisher(bus, topics) as publisher,
            bus.log() as bus_log,
            bus.reader(partitions_of([*sources, topics.reloads])) as reader,
        ):
            # With no snapshot, as after a loss of topics, it goes on as it was.
            if stored := await setups_in_force(bus, topics, self._own):
                self._intake.reload(0, stored[0])
                if stored[1]:
                    self._intake.reload(*stored[1])
            relay = Relay(self._intake, publisher, self._metrics)
            work = [relay.run(reader, topics.reloads, self._reload), relay.confirm()]
            if self._intake.newest is None:
                relay.is_warming_up = await self._another_sends(bus_log)
            work += [self._watch(publisher), self._watch_logs(bus_log, own, relay)]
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
            self._metrics.trouble(GATEWAY, "the brokers do not answer" if stuck else None)
            await asyncio.sleep(_STUCK_S / 6)

    async def _another_sends(self, bus_log: Log) -> bool:
        tp = TopicPartition(self._topics.power.name, 0)
        return await bus_log.offset_at(tp, time.time() - _SILENT_S) is not None

    async def _watch_logs(self, bus_log: Log, own: Sequence[Topic], relay: Relay) -> None:
        # Stand by until every collector has been heard, or our partial frames would displace
        # another gateway's complete ones.
        warm_up_s = self._own.settings.sensors.stale_s + self._config.grace_s
        with suppress(TimeoutError):
            async with asyncio.timeout(warm_up_s):
                while relay.is_warming_up and await self._another_sends(bus_log):  # noqa: ASYNC110
                    await asyncio.sleep(_SILENT_S / 10)
        relay.is_warming_up = False
        await LogWatch([self._topics.power, self._topics.reloads, *own]).follow(bus_log)

    def _reload(self, record: Record) -> Receipt:
        tick, key, refusal = record.time_ms // 1000, None, None
        try:
            if not isinstance(order := decode(record.value), Reload):
                raise InputError(f"a {type(order).__name__} is not a reload")
            key = self._verifier.verify(record, order, self._intake.origin is Origin.LIVE)
            if self._verifier.is_new(record):
                setup = decode_setup(order.setup)
                setup.must_follow(self._own)
                self._verifier.taken(record)
                self._intake.reload(order.tick, setup)
                log.info("Frames follow %s from %s", setup_id(setup), format_time(order.tick))
        except InputError as error:
            refusal = str(error)
            log.warning("%s is not obeyed: %.300r", record.source, refusal)
        self._metrics.orders.labels("refused" if refusal else "taken").inc()
        return Receipt(tick, order_name(record.value), "reload", GATEWAY, key, refusal)
