"""Reads Kafka outside a group: any stretch of a partition, or whatever arrives."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Protocol

from aiokafka import AIOKafkaConsumer
from aiokafka import TopicPartition as KafkaPartition
from aiokafka.errors import KafkaError

from wattkeep.bus.kafka.cluster import client_options, cluster_name, reaching
from wattkeep.bus.kafka.compat_aiokafka import fetch_as_columns, harden, stop_consumer
from wattkeep.bus.kafka.diagnosis import denial
from wattkeep.bus.protocol import ReadDenied
from wattkeep.bus.records import Record, RecordColumns, read_headers
from wattkeep.bus.topics import TopicPartition
from wattkeep.model.errors import RunError
from wattkeep.schema.deployment.file import KafkaConfig

FETCH_WAIT_MS = 100


class RawRecord(Protocol):
    """A record as the client gives it."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


class KafkaLog:
    def __init__(self, config: KafkaConfig, consumer: AIOKafkaConsumer) -> None:
        self._config, self._consumer = config, consumer

    async def bounds(self, tp: TopicPartition) -> tuple[int, int]:
        partition = KafkaPartition(*tp)
        async with reaching(self._config):
            first = await self._consumer.beginning_offsets([partition])
        return first[partition], (await self.ends([tp]))[tp]

    async def ends(self, tps: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        async with reaching(self._config):
            ends = await self._consumer.end_offsets([KafkaPartition(*each) for each in tps])
        return {TopicPartition(*partition): end for partition, end in ends.items()}

    async def topic_names(self) -> set[str]:
        async with reaching(self._config):
            return set(await self._consumer.topics())

    async def offset_at(self, tp: TopicPartition, unix_s: float) -> int | None:
        partition = KafkaPartition(*tp)
        async with reaching(self._config):
            found = await self._consumer.offsets_for_times({partition: round(unix_s * 1000)})
        return None if found[partition] is None else int(found[partition].offset)

    async def committed(self, tp: TopicPartition) -> int | None:
        async with reaching(self._config):
            offset: int | None = await self._consumer.committed(KafkaPartition(*tp))
        return offset

    async def read(self, tp: TopicPartition, start: int, stop: int) -> AsyncIterator[Record]:
        if start >= stop:
            return
        consumer, partition = self._consumer, KafkaPartition(*tp)
        consumer.assign([partition])
        consumer.seek(partition, start)
        while start < stop:
            batch, since = list[RawRecord](), start
            async with reaching(self._config):
                # Compaction leaves holes, so only the position says how far it has come.
                while not batch and start == since:
                    batch = (await consumer.getmany(timeout_ms=FETCH_WAIT_MS)).get(partition, [])
                    start = await consumer.position(partition)
            for each in batch:
                if each.offset < stop:
                    yield as_record(each)
                    await asyncio.sleep(0)


def as_record(raw: RawRecord) -> Record:
    tp = TopicPartition(raw.topic, raw.partition)
    return Record(tp, raw.offset, raw.value or b"", read_headers(raw.headers), raw.timestamp)


@contextmanager
def reading(config: KafkaConfig) -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        raise unreadable(config, error) from None


def unreadable(config: KafkaConfig, error: BaseException | None) -> RunError:
    if error and (denied := denial(config, error, "Read")):
        return ReadDenied(f"{cluster_name(config)}: {denied}")
    cause = type(error).__name__
    return RunError(f"{cluster_name(config)} cannot be read ({cause}); check the brokers")


@asynccontextmanager
async def open_consumer(config: KafkaConfig, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
    consumer = harden(
        AIOKafkaConsumer(**client_options(config), fetch_max_wait_ms=FETCH_WAIT_MS, **options)
    )
    try:
        async with reaching(config):
            await consumer.start()
        yield consumer
    finally:
        await stop_consumer(consumer)


@asynccontextmanager
async def open_log(config: KafkaConfig, group: str | None = None) -> AsyncIterator[KafkaLog]:
    options = {"enable_auto_commit": False, "auto_offset_reset": "earliest"}
    group_id = group and f"{config.prefix}.{group}"
    async with open_consumer(config, group_id=group_id, **options) as consumer:
        yield KafkaLog(config, consumer)


class KafkaReader:
    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer = consumer

    async def fetch(self, wait_ms: int) -> list[RecordColumns]:
        return [each for (each,) in (await self._consumer.getmany(timeout_ms=wait_ms)).values()]


@asynccontextmanager
async def open_reader(
    config: KafkaConfig,
    tps: Sequence[TopicPartition],
    positions: dict[TopicPartition, int] | None = None,
) -> AsyncIterator[KafkaReader]:
    positions = {} if positions is None else positions
    async with open_consumer(config) as consumer:
        fetch_as_columns(consumer)
        consumer.assign([KafkaPartition(*tp) for tp in tps])
        for tp, end in (await KafkaLog(config, consumer).ends(tps)).items():
            positions[tp] = min(positions.get(tp, end), end)
            consumer.seek(KafkaPartition(*tp), positions[tp])
        with reading(config):
            yield KafkaReader(consumer)
