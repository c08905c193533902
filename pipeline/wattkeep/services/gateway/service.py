"""The gateway: per-sample metrics from the bus and from pollers go out again as sealed frames.

It starts at the end of its topics and commits nothing, because old samples cannot steer.
"""

import asyncio
import logging
import math
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial

from wattkeep.bus.log_watch import LogWatch
from wattkeep.bus.protocol import Bus, Log
from wattkeep.bus.publisher import Publisher, open_publisher
from wattkeep.bus.records import Record
from wattkeep.bus.topics import Topic, TopicPartition, Topics, partitions_of
from wattkeep.ingest.sources.pollers.protocol import Poll
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import Receipt, Reload
from wattkeep.model.messages.frames import Origin
from wattkeep.model.names import counted
from wattkeep.model.units import format_time
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.services.control.sending import GATEWAY
from wattkeep.services.control.verify import OrderVerifier, order_name
from wattkeep.services.gateway.intake import GatewayIntake
from wattkeep.services.gateway.polling import poll_forever
from wattkeep.services.gateway.relay import Relay
from wattkeep.services.gateway.sources import GatewaySources
from wattkeep.services.heap import settled_heap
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
        self._relay: Relay | None = None
        """None while there is no bus. What is polled or posted meanwhile is dropped."""

    async def run(self, more: GatewaySources | None) -> None:
        """Work until cancelled. Raises InputError or RunError if it cannot begin."""
        bus, names, intake = self._bus, self._config.topics, self._intake
        more = more or GatewaySources()
        self._metrics.trouble(GATEWAY, "it is starting")
        self._metrics.follow_age(GATEWAY, lambda: time.time() - 1 - (intake.newest or math.nan))
        own = [
            each for each in self._topics.samples.values() if names is None or each.name in names
        ]
        if more.jobs:
            await more.jobs.start(intake)
        await bus.ensure_topics([*self._topics.all, *own])
        sources = await bus.find_topics(names, "gateway.topics") if names else own
        listed = [topic.name for topic in sources]
        listed += [counted(len(more.pollers), "endpoint")] if more.pollers else []
        async with AsyncExitStack() as stack:
            if more.listener:
                url = await stack.enter_async_context(more.listener.serve(self._take_posted))
                listed.append(f"posts to {url}/write")
            stack.enter_context(settled_heap())
            session = partial(self._session, own, sources, ", ".join(listed))
            work = [reconnect_forever(GATEWAY, session, self._metrics.outage)]
            if more.pollers:
                work.append(poll_forever(more.pollers, self._take_poll, self._metrics))
            await until_first_ends(*work, *([more.jobs.follow(intake)] if more.jobs else []))

    async def _take_poll(self, source: str, poll: Poll) -> None:
        if self._relay:
            await self._relay.take_poll(source, poll)

    async def _take_posted(self, body: bytes) -> bool:
        if relay := self._relay:
            await relay.take_text("the listener", body)
        return relay is not None

    async def _session(self, own: Sequence[Topic], sources: Sequence[Topic], listed: str) -> None:
        bus, topics = self._bus, self._topics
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
            log.info("Reading %s. Frames begin with the first reading.", listed)
            self._relay = relay
            try:
                await until_first_ends(*work)
            finally:
                self._relay = None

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
