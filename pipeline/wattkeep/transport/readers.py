"""Reads topics outside the stages: samples, commands for hosts, and results for sinks."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from wattkeep.model.deployment import KafkaConfig
from wattkeep.model.errors import RunError
from wattkeep.transport.cluster import client_options, cluster_name, reaching
from wattkeep.transport.topics import Place, Topic

SESSION_S = 6.0
"""How long a dead member holds its partitions. Kafka allows no less by default."""
HEARTBEAT_S = 1.0
FETCH_WAIT_MS = 100
_STOP_S = 2.0


@dataclass(frozen=True, slots=True)
class Record:
    place: Place
    offset: int
    value: bytes
    headers: Mapping[str, str]


class RawRecord(Protocol):
    """A record as the client gives it. Samples are too many to be copied into a `Record` each."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


class Batches:
    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer = consumer

    async def fetch(self, wait_ms: int) -> list[list[RawRecord]]:
        """What has arrived, partition by partition. Empty after `wait_ms` with nothing."""
        return list((await self._consumer.getmany(timeout_ms=wait_ms)).values())


async def _records(consumer: AIOKafkaConsumer) -> AsyncIterator[Record]:
    async for each in consumer:
        headers = {name: (raw or b"").decode(errors="replace") for name, raw in each.headers}
        yield Record(Place(each.topic, each.partition), each.offset, each.value or b"", headers)
        # Fetched records come without a pause, and control shares this loop.
        await asyncio.sleep(0)


@asynccontextmanager
async def _consumer(config: KafkaConfig, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
    consumer = AIOKafkaConsumer(
        **client_options(config), fetch_max_wait_ms=FETCH_WAIT_MS, **options
    )
    try:
        async with reaching(config):
            await consumer.start()
        yield consumer
    finally:
        # In a task of its own, because stopping can raise a CancelledError that is not ours.
        await asyncio.wait([asyncio.create_task(consumer.stop())], timeout=_STOP_S)


@asynccontextmanager
async def open_tail(config: KafkaConfig, topic: Topic) -> AsyncIterator[AsyncIterator[Record]]:
    """Every record from now on. Commits nothing."""
    async with open_places(config, _places([topic])) as records:
        yield records


@asynccontextmanager
async def open_places(
    config: KafkaConfig, places: Sequence[Place]
) -> AsyncIterator[AsyncIterator[Record]]:
    """Every record of these partitions from now on. Commits nothing. Raises RunError."""
    async with _consumer(config) as consumer:
        async with reaching(config):
            await _seek_tail(consumer, places, 0)
        try:
            yield _records(consumer)
        except KafkaError as error:
            raise RunError(
                f"{cluster_name(config)} cannot be read ({type(error).__name__}); check the brokers"
            ) from None


@asynccontextmanager
async def open_batches(config: KafkaConfig, topics: Sequence[Topic]) -> AsyncIterator[Batches]:
    """Every record of all the topics from now on. Commits nothing."""
    async with _consumer(config) as consumer:
        async with reaching(config):
            await _seek_tail(consumer, _places(topics), 0)
        yield Batches(consumer)


async def last_records(config: KafkaConfig, topic: Topic) -> list[Record]:
    """The newest record of each partition that has one."""
    found: dict[Place, Record] = {}
    async with _consumer(config) as consumer, reaching(config):
        if filled := await _seek_tail(consumer, _places([topic]), 1):
            async for record in _records(consumer):
                found[record.place] = record
                if len(found) >= filled:
                    break
    return list(found.values())


def _places(topics: Sequence[Topic]) -> list[Place]:
    return [Place(each.name, i) for each in topics for i in range(each.partitions)]


async def _seek_tail(consumer: AIOKafkaConsumer, places: Sequence[Place], back: int) -> int:
    """Returns how many partitions hold records."""
    partitions = [TopicPartition(*place) for place in places]
    consumer.assign(partitions)
    first = await consumer.beginning_offsets(partitions)
    end = await consumer.end_offsets(partitions)
    for partition in partitions:
        consumer.seek(partition, max(first[partition], end[partition] - back))
    return sum(end[partition] > first[partition] for partition in partitions)


@asynccontextmanager
async def open_group(
    config: KafkaConfig, topic: Topic, group: str
) -> AsyncIterator[AsyncIterator[Record]]:
    """This member's share of a topic, from where its group left off."""
    async with _consumer(
        config,
        group_id=f"{config.prefix}.{group}",
        auto_offset_reset="earliest",
        session_timeout_ms=round(SESSION_S * 1000),
        heartbeat_interval_ms=round(HEARTBEAT_S * 1000),
    ) as consumer:
        consumer.subscribe([topic.name])
        yield _records(consumer)
