"""The Kafka runtime: the stages in Faust agents.

Faust gives us the consumer group and its offsets, and nothing else. For each record:

1. Decode it and push it to its partition's stage. What fails goes to the dead-letter topic,
   because Faust would skip it and say nothing.
2. Enqueue the outputs and go on, so that a tick's many frames share round trips to the brokers.
3. Acknowledge it once the brokers hold its outputs, so a crash repeats work and never skips it.
"""

import asyncio
import logging
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import AsyncExitStack
from typing import Any

import faust
from faust.transport.drivers import aiokafka as driver

from wattkeep.model.commands import ForHosts
from wattkeep.model.deployment import KafkaConfig
from wattkeep.model.errors import InputError, RunError
from wattkeep.model.settings import Settings
from wattkeep.model.site import Site
from wattkeep.runtime.backlog import PageGate
from wattkeep.runtime.sink_feed import SinkFeed, SinksFor
from wattkeep.runtime.stage_host import Outputs, StageHost
from wattkeep.runtime.tasks import until_first_ends
from wattkeep.transport.cluster import ensure_topics
from wattkeep.transport.publisher import Publisher, Receipts, open_publisher
from wattkeep.transport.readers import FETCH_WAIT_MS, HEARTBEAT_S, SESSION_S, Record, open_group
from wattkeep.transport.topics import Place, Topics
from wattkeep.wire.codec import decode
from wattkeep.wire.signing import Signer

log = logging.getLogger(__name__)

_PACE_S = 0.1
_STOP_S = 5.0
_MAX_UNCONFIRMED = 1024


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: driver.Transport) -> Any:
        # Faust fixes this at 1.5 s. A fetch leaves out partitions whose last records are still
        # unread, so under load their next records would wait that long.
        consumer = super()._create_worker_consumer(transport)
        consumer._fetch_max_wait_ms = FETCH_WAIT_MS
        return consumer


class _Consumer(driver.Consumer):
    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)


class _Transport(driver.Transport):
    Consumer = _Consumer


class _App(faust.App):
    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self, loop=self.loop)


def _new_app(config: KafkaConfig, folder: str) -> _App:
    return _App(
        f"{config.prefix}.stages",
        broker=[f"kafka://{address}" for address in config.bootstrap],
        broker_client_id="wattkeep",
        broker_session_timeout=SESSION_S,
        broker_heartbeat_interval=HEARTBEAT_S,
        broker_max_poll_records=500,
        broker_commit_interval=1.0,
        consumer_auto_offset_reset="earliest",
        datadir=folder,
        key_serializer="raw",
        value_serializer="raw",
        loop=asyncio.get_running_loop(),
        stream_buffer_maxsize=256,
        stream_wait_empty=False,
        # With no standbys Faust deals partitions round robin, whatever their topics' sizes.
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )


class _Stages:
    def __init__(
        self,
        app: _App,
        topics: Topics,
        host: StageHost,
        publisher: Publisher,
        on_assigned: Callable[[Collection[Place]], None],
    ) -> None:
        self._app = app
        self._host = host
        self._publisher = publisher
        self._on_assigned = on_assigned
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._unconfirmed: asyncio.Queue[tuple[Any, Receipts]] = asyncio.Queue(_MAX_UNCONFIRMED)
        # An agent each, so that a backlog of frames does not stand before the site log.
        for topic in (topics.power, topics.nic, topics.site_log):
            app.agent(app.topic(topic.name, allow_empty=True), name=topic.name)(self._agent)
        app.on_partitions_assigned.connect(self._assigned)  # type: ignore[arg-type]

    async def run(self) -> None:
        try:
            await until_first_ends(self._serve(), self._pace(), self._acknowledge(), self._fail())
        finally:
            await asyncio.wait([asyncio.create_task(self._app.stop())], timeout=_STOP_S)

    async def _serve(self) -> None:
        await self._app.start()
        while not self._app.should_stop:  # noqa: ASYNC110 - Faust has no public event for a crash.
            await asyncio.sleep(_PACE_S)
        raise RunError(f"the consumer stopped ({self._app.crash_reason!r}); start the worker again")

    async def _fail(self) -> None:
        await self._failure

    async def _assigned(self, _app: object, assigned: Collection[Any], **_: object) -> None:
        places = sorted(Place(each.topic, each.partition) for each in assigned)
        self._host.keep_only(places)
        self._on_assigned(places)

    async def _pace(self) -> None:
        while True:
            await asyncio.sleep(_PACE_S)
            if self._app.rebalancing:
                continue
            if deadline := self._host.deadline(time.monotonic(), time.time()):
                await self._publisher.publish([deadline])

    async def _agent(self, stream: Any) -> None:
        async for event in stream.noack().events():
            raw = event.message
            record = Record(Place(raw.topic, raw.partition), raw.offset, raw.value or b"", {})
            if self._failure.done():
                continue
            try:
                await self._unconfirmed.put((event, await self._process(record)))
            except RunError as error:
                if not self._failure.done():
                    self._failure.set_exception(error)

    async def _acknowledge(self) -> None:
        while True:
            event, receipts = await self._unconfirmed.get()
            await self._publisher.confirm(receipts)
            event.ack()

    async def _process(self, record: Record) -> Receipts:
        try:
            message = decode(record.value)
            outputs = self._host.push(record.place, message, time.monotonic(), time.time())
            return await enqueue_outputs(self._publisher, record, outputs)
        except InputError as error:
            await self._publisher.dead_letter(record, str(error))
        except RunError:
            raise
        except Exception as error:
            log.exception("a stage failed on a record; this is a bug in wattkeep")
            await self._publisher.dead_letter(record, f"a stage failed: {error!r}")
        return []


async def enqueue_outputs(publisher: Publisher, record: Record, outputs: Outputs) -> Receipts:
    """A command too large to send must not take with it the alert about so large a fault."""
    commands = [each for each in outputs.messages if isinstance(each, ForHosts)]
    others = [each for each in outputs.messages if not isinstance(each, ForHosts)]
    receipts: Receipts = []
    try:
        receipts = await publisher.enqueue(commands, outputs.headers)
    except InputError as error:
        await publisher.dead_letter(record, str(error))
    return [*receipts, *await publisher.enqueue(others, outputs.headers)]


async def run_worker(
    config: KafkaConfig,
    site: Site,
    settings: Settings,
    history: SinksFor,
    hooks: SinksFor,
    on_assigned: Callable[[Collection[Place]], None],
    signer: Signer | None,
) -> None:
    """Work until cancelled. Raises InputError or RunError."""
    topics = Topics(config, site)
    feeds = {
        "history": SinkFeed(history),
        "hooks": SinkFeed(hooks, PageGate(settings.lease.lease_s)),
    }
    await ensure_topics(config, topics.all)
    if signer is None:
        log.warning(
            "commands go out unsigned; run `wattkeep keys new`, and set signing.key_file in the "
            "--config file"
        )
    async with AsyncExitStack() as opened:
        publisher = await opened.enter_async_context(open_publisher(config, topics, signer))
        readers = {}
        for group, feed in feeds.items():
            await opened.enter_async_context(feed)
            if await feed.open():
                reader = open_group(config, topics.results, group)
                readers[feed] = await opened.enter_async_context(reader)
        # Faust insists on a folder, though it has nothing to keep there.
        folder = opened.enter_context(tempfile.TemporaryDirectory(prefix="wattkeep-"))
        host = StageHost(site, settings, topics, config.grace_s)
        stages = _Stages(_new_app(config, folder), topics, host, publisher, on_assigned)
        await until_first_ends(
            stages.run(), *(feed.run(records, publisher) for feed, records in readers.items())
        )
