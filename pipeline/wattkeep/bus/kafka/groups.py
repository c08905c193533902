"""A consumer group on a topic of one partition: one member reads it, and the rest stand by."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener
from aiokafka import TopicPartition as KafkaPartition
from aiokafka.errors import KafkaError

from wattkeep.bus.kafka.readers import as_record, open_consumer, reading
from wattkeep.bus.protocol import HEARTBEAT_S, SESSION_S
from wattkeep.bus.records import Record
from wattkeep.bus.topics import Topic
from wattkeep.schema.deployment.file import KafkaConfig

_POLL_MS = 100
_COMMIT_S = 1.0
# A member may wait long for its sink between two polls, and must not be evicted for that.
_LONGEST_WAIT_MS = 86_400_000


class KafkaMembership(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, config: KafkaConfig, consumer: AIOKafkaConsumer, topic: Topic) -> None:
        self.revoked = asyncio.Event()
        self.revoked.set()
        self._config, self._consumer = config, consumer
        self._partition = KafkaPartition(topic.name, 0)
        self._between_turns = asyncio.Event()
        self._between_turns.set()

    async def on_partitions_revoked(self, revoked: Collection[KafkaPartition]) -> None:
        self.revoked.set()
        await self._between_turns.wait()

    async def on_partitions_assigned(self, assigned: Collection[KafkaPartition]) -> None:
        if self._partition in assigned:
            self.revoked.clear()

    async def wait_for_turn(self) -> None:
        while self.revoked.is_set():
            await self.fetch()

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._between_turns.clear()
        try:
            yield
        finally:
            self._between_turns.set()

    def seek(self, offset: int) -> None:
        with reading(self._config):
            self._consumer.seek(self._partition, offset)

    async def fetch(self) -> list[Record]:
        with reading(self._config):
            fetched = await self._consumer.getmany(timeout_ms=_POLL_MS)
        return list(map(as_record, fetched.get(self._partition, ())))

    async def commit(self, offset: int) -> bool:
        with suppress(KafkaError, TimeoutError):
            async with asyncio.timeout(_COMMIT_S):
                await self._consumer.commit({self._partition: offset})
            return True
        return False


@asynccontextmanager
async def open_membership(
    config: KafkaConfig, topic: Topic, group: str
) -> AsyncIterator[KafkaMembership]:
    async with open_consumer(
        config,
        group_id=f"{config.prefix}.{group}",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        session_timeout_ms=round(SESSION_S * 1000),
        heartbeat_interval_ms=round(HEARTBEAT_S * 1000),
        max_poll_interval_ms=_LONGEST_WAIT_MS,
    ) as consumer:
        membership = KafkaMembership(config, consumer, topic)
        consumer.subscribe([topic.name], listener=membership)
        yield membership
