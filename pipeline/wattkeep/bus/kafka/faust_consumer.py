"""Faust agents, as thin shells: they give us a consumer group and its records, and nothing else.

Faust spends more on a message than a stage spends on a frame. So the records that a fetch brings
for one partition and one moment pass through Faust as one message, a bundle, at the last's offset.
"""

import asyncio
import dataclasses
import tempfile
import time
from collections.abc import Awaitable, Callable, Collection
from itertools import groupby
from typing import Any

import faust
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as driver

from wattkeep.bus.kafka.client import harden
from wattkeep.bus.kafka.cluster import client_options
from wattkeep.bus.kafka.groups import HEARTBEAT_S, SESSION_S
from wattkeep.bus.kafka.readers import (
    FETCH_WAIT_MS,
    Record,
    as_record,
    stop_consumer,
    unreadable,
)
from wattkeep.bus.topics import STAGES, TopicPartition
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.system.tasks import until_first_ends

_WATCH_S = 0.1
_COMMIT_S = 1.0
_STOP_S = 3.0
# For each topic. A bundle holds at most one fetch of a partition, which is 1 MB.
_WAITING_BUNDLES = 64
# About one tick. Longer bundles of a backlog would keep the live partitions of its topic waiting.
_BUNDLE_MS = 500
_YIELD_S = 0.01


class _Bundle(bytes):
    """Faust's raw serializer takes it for an empty value."""

    records: list[Record]


def _bundled(fetched: list[Any]) -> list[Any]:
    bundles, first_ms = [], fetched[0].timestamp if fetched else 0
    for _, moment in groupby(fetched, lambda each: (each.timestamp - first_ms) // _BUNDLE_MS):
        records, bundle = list(moment), _Bundle()
        bundle.records = list(map(as_record, records))
        bundles.append(dataclasses.replace(records[-1], value=bundle, headers=()))
    return bundles


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: driver.Transport) -> Any:
        # Faust fixes this at 1.5 s. A fetch leaves out partitions whose last records are still
        # unread, so under load their next records would wait that long.
        consumer = super()._create_worker_consumer(transport)
        consumer._fetch_max_wait_ms = FETCH_WAIT_MS
        return harden(consumer)

    async def _fetch_records(self, *arguments: Any, **options: Any) -> Any:
        fetched = await super()._fetch_records(*arguments, **options)
        return {partition: _bundled(records) for partition, records in fetched.items()}

    async def _commit(self, offsets: Any) -> bool:
        # Faust crashes when a commit fails, as one does after any stall. Our place is in the
        # snapshots, so a lost commit costs only a few records that are read again and skipped.
        held = {driver.ensure_aiokafka_TP(tp): at for tp, at in offsets.items()}
        try:
            await asyncio.wait_for(self._ensure_consumer().commit(held), _COMMIT_S)
        except Exception:
            return False
        return True

    async def on_thread_stop(self) -> None:
        consumer, self._consumer = self._consumer, None
        await super().on_thread_stop()
        if consumer is not None:
            await stop_consumer(consumer)

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust logs errors about any partition that is idle for five minutes."""


class _NoOffsets(dict[Any, None]):
    """In place of the offsets under which Faust drops a record as one that it has read.

    A stage skips its own repeats. Faust would also drop all of a topic that was made again.
    """

    def __getitem__(self, partition: Any) -> None:
        return None


class _Consumer(driver.Consumer):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._read_offset = _NoOffsets()  # type: ignore[assignment]

    def _should_commit(self, tp: Any, offset: int) -> bool:
        """Also a lower offset, for the same reason."""
        return offset != self._committed_offset[tp]

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def _add_gap(self, tp: Any, offset_from: int, offset_to: int) -> None:
        """The offsets between two bundles are those of the second one's records."""

    def _new_offset(self, tp: Any) -> int | None:
        """Bundles are acknowledged in order, so the newest stands for all before it."""
        newest = max(self._acked[tp], default=None)
        self._acked[tp].clear()
        self._acked_index[tp].clear()
        return None if newest is None else newest + 1


class _Transport(driver.Transport):
    Consumer = _Consumer


class _BootStrategy(BootStrategy):
    # We write with our own producer, and Faust's would wait minutes for a hung broker.
    enable_kafka_producer = False


class _App(faust.App):
    BootStrategy = _BootStrategy

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self, loop=self.loop)


def _credentials(config: KafkaConfig) -> Any:
    options = client_options(config)
    context = options.get("ssl_context")
    if "sasl_mechanism" not in options:
        return faust.SSLCredentials(context) if context else None
    return faust.SASLCredentials(
        username=options["sasl_plain_username"],
        password=options["sasl_plain_password"],
        mechanism=options["sasl_mechanism"],
        ssl_context=context,
    )


def _new_app(config: KafkaConfig, folder: str) -> _App:
    return _App(
        f"{config.prefix}.{STAGES}",
        broker=[f"kafka://{address}" for address in config.bootstrap],
        broker_client_id="wattkeep",
        broker_credentials=_credentials(config),
        broker_session_timeout=SESSION_S,
        broker_heartbeat_interval=HEARTBEAT_S,
        broker_max_poll_records=500,
        broker_commit_interval=_COMMIT_S,
        consumer_auto_offset_reset="earliest",
        datadir=folder,
        key_serializer="raw",
        value_serializer="raw",
        loop=asyncio.get_running_loop(),
        stream_buffer_maxsize=_WAITING_BUNDLES,
        stream_wait_empty=False,
        # With no standbys Faust deals partitions round robin, whatever their topics' sizes.
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )


class StageConsumer:
    def __init__(
        self,
        config: KafkaConfig,
        topics: Collection[str],
        assign: Callable[[Collection[TopicPartition]], None],
        take: Callable[[Record, Callable[[], object]], Awaitable[None]],
    ) -> None:
        """`take` is given each record, and the function that acknowledges it and all before it."""
        self._config, self._topics = config, topics
        self._assign, self._take = assign, take
        self._app: _App | None = None
        self._has_joined = False
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def settled(self) -> bool:
        """False until it has joined the group, and while the group deals its partitions."""
        return self._has_joined and self._app is not None and not self._app.rebalancing

    async def run(self) -> None:
        """Raises RunError, or whatever `take` raises."""
        # Faust insists on a folder, though it has nothing to keep there.
        with tempfile.TemporaryDirectory(prefix="wattkeep-") as folder:
            self._app = app = _new_app(self._config, folder)
            # An agent each, so that a backlog of frames does not stand before the site log.
            for topic in self._topics:
                app.agent(app.topic(topic, allow_empty=True), name=topic)(self._agent)
            app.on_partitions_assigned.connect(self._assigned)  # type: ignore[arg-type]
            try:
                await until_first_ends(self._serve(app), self._fail())
            finally:
                await asyncio.wait([asyncio.create_task(app.stop())], timeout=_STOP_S)

    async def _serve(self, app: _App) -> None:
        try:
            await app.start()
        except Exception as error:
            cause: BaseException | None = error
        else:
            while not app.should_stop:  # noqa: ASYNC110 - Faust has no public event for a crash.
                await asyncio.sleep(_WATCH_S)
            cause = app.crash_reason
        raise unreadable(self._config, cause)

    async def _fail(self) -> None:
        await self._failure

    async def _assigned(self, _app: object, assigned: Collection[Any], **_: object) -> None:
        self._has_joined = True
        self._assign(sorted(TopicPartition(each.topic, each.partition) for each in assigned))

    async def _agent(self, stream: Any) -> None:
        async for event in stream.noack().events():
            if self._failure.done():
                continue
            *records, last = event.message.value.records
            # Faust would skip the record that raised an error, commit it, and say nothing.
            try:
                yield_s = time.monotonic() + _YIELD_S
                for record in records:
                    await self._take(record, _left_to_the_last)
                    # The other topics' agents and the producer share this loop.
                    if time.monotonic() > yield_s:
                        await asyncio.sleep(0)
                        yield_s = time.monotonic() + _YIELD_S
                await self._take(last, event.ack)
            except Exception as error:
                if not self._failure.done():
                    self._failure.set_exception(error)


def _left_to_the_last() -> None:
    """The last record of a bundle acknowledges the rest."""
