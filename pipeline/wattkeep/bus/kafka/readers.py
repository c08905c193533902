"""Reads topics outside the stages: samples, commands for hosts, and results for sinks."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from aiokafka import AIOKafkaConsumer
from aiokafka import TopicPartition as KafkaPartition
from aiokafka.errors import KafkaError

from wattkeep.bus.kafka.client import harden
from wattkeep.bus.kafka.cluster import client_options, cluster_name, reaching
from wattkeep.bus.kafka.diagnosis import denial
from wattkeep.bus.topics import Topic, TopicPartition, partitions_of
from wattkeep.model.errors import RunError
from wattkeep.schema.deployment.file import KafkaConfig

FETCH_WAIT_MS = 100
_STOP_S = 2.0


class ReadDenied(RunError):
    """An ACL refuses this client a topic or a group."""


@dataclass(frozen=True, slots=True)
class Record:
    tp: TopicPartition
    offset: int
    value: bytes
    headers: Mapping[str, str]
    time_ms: int = 0
    """By the broker's clock, if the topic is `stamped`."""

    @property
    def source(self) -> str:
        return f"{self.tp}@{self.offset}"


class RawRecord(Protocol):
    """A record as the client gives it."""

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


class Log:
    """Reads any stretch of any partition, one at a time. Every method can raise RunError."""

    def __init__(self, config: KafkaConfig, consumer: AIOKafkaConsumer) -> None:
        self._config, self._consumer = config, consumer

    async def bounds(self, tp: TopicPartition) -> tuple[int, int]:
        """Its first offset, and the one after its last."""
        partition = KafkaPartition(*tp)
        async with reaching(self._config):
            first = await self._consumer.beginning_offsets([partition])
        return first[partition], (await self.ends([tp]))[tp]

    async def ends(self, tps: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        async with reaching(self._config):
            ends = await self._consumer.end_offsets([KafkaPartition(*each) for each in tps])
        return {TopicPartition(*partition): end for partition, end in ends.items()}

    async def topic_names(self) -> set[str]:
        """Of all the topics that this client may see."""
        async with reaching(self._config):
            return set(await self._consumer.topics())

    async def offset_at(self, tp: TopicPartition, unix_s: float) -> int | None:
        """Of the first record dated then or later, if there is one."""
        partition = KafkaPartition(*tp)
        async with reaching(self._config):
            found = await self._consumer.offsets_for_times({partition: round(unix_s * 1000)})
        return None if found[partition] is None else int(found[partition].offset)

    async def committed(self, tp: TopicPartition) -> int | None:
        """Of the group that it was opened for."""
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


def read_headers(pairs: Iterable[tuple[str, bytes | None]]) -> dict[str, str]:
    return {name: (raw or b"").decode(errors="replace") for name, raw in pairs}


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


async def _records(
    consumer: AIOKafkaConsumer, positions: dict[TopicPartition, int]
) -> AsyncIterator[Record]:
    async for each in consumer:
        record = as_record(each)
        positions[record.tp] = record.offset + 1
        yield record
        # Fetched records come without a pause, and control shares this loop.
        await asyncio.sleep(0)


async def until_quiet(records: AsyncIterator[Record], quiet_s: float) -> AsyncIterator[Record]:
    """It ends when none has come for so long, since a stuck consumer only sees a silence."""
    while True:
        try:
            async with asyncio.timeout(quiet_s):
                record = await anext(records)
        except TimeoutError:
            return
        yield record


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


async def stop_consumer(consumer: AIOKafkaConsumer) -> None:
    """With no broker, `stop` can hang, or raise a CancelledError before it closes its sockets."""
    stopping = asyncio.create_task(consumer.stop())
    await asyncio.wait([stopping], timeout=_STOP_S)
    if not stopping.done() or stopping.cancelled():
        stopping.cancel()
        for part in filter(None, (consumer._coordinator, consumer._fetcher, consumer._client)):
            closing = asyncio.create_task(part.close())
            # A part that `stop` had closed already fails, which is no news.
            closing.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.wait([closing], timeout=_STOP_S / 10)


@asynccontextmanager
async def open_tail(config: KafkaConfig, topic: Topic) -> AsyncIterator[AsyncIterator[Record]]:
    """Every record from now on. Commits nothing."""
    async with open_partitions(config, partitions_of([topic])) as records:
        yield records


@asynccontextmanager
async def open_partitions(
    config: KafkaConfig,
    tps: Sequence[TopicPartition],
    positions: dict[TopicPartition, int] | None = None,
) -> AsyncIterator[AsyncIterator[Record]]:
    """Every record of these partitions from now on. Commits nothing. Raises RunError.

    It keeps `positions` up to date. Given the same again, it goes on from there and misses nothing.
    """
    positions = {} if positions is None else positions
    async with open_consumer(config) as consumer:
        async with reaching(config):
            await _seek_tail(consumer, tps, positions)
        with reading(config):
            yield _records(consumer, positions)


@asynccontextmanager
async def open_log(config: KafkaConfig, group: str | None = None) -> AsyncIterator[Log]:
    """It does not join the `group`, and commits nothing. Raises RunError."""
    options = {"enable_auto_commit": False, "auto_offset_reset": "earliest"}
    group_id = group and f"{config.prefix}.{group}"
    async with open_consumer(config, group_id=group_id, **options) as consumer:
        yield Log(config, consumer)


@asynccontextmanager
async def open_batches(config: KafkaConfig, topics: Sequence[Topic]) -> AsyncIterator[Batches]:
    """Every record of all the topics from now on. Commits nothing."""
    async with open_consumer(config) as consumer:
        await seek_ends(config, consumer, topics)
        with reading(config):
            yield Batches(consumer)


async def seek_ends(
    config: KafkaConfig, consumer: AIOKafkaConsumer, topics: Sequence[Topic]
) -> None:
    """Gives the consumer all their partitions. Raises RunError."""
    async with reaching(config):
        await _seek_tail(consumer, partitions_of(topics), {})


async def last_records(config: KafkaConfig, topic: Topic, count: int = 1) -> list[Record]:
    """Up to so many of the newest records of each partition."""
    found: list[Record] = []
    partitions = [KafkaPartition(*tp) for tp in partitions_of([topic])]
    async with open_consumer(config) as consumer, reaching(config):
        consumer.assign(partitions)
        first = await consumer.beginning_offsets(partitions)
        ends = await consumer.end_offsets(partitions)
        for partition, end in ends.items():
            consumer.seek(partition, max(first[partition], end - count))
        unread = {partition for partition, end in ends.items() if end > first[partition]}
        while unread:
            found.append(record := as_record(await consumer.getone(*unread)))
            if record.offset + 1 >= ends[partition := KafkaPartition(*record.tp)]:
                unread.remove(partition)
    return found


async def _seek_tail(
    consumer: AIOKafkaConsumer, tps: Sequence[TopicPartition], positions: dict[TopicPartition, int]
) -> None:
    partitions = [KafkaPartition(*tp) for tp in tps]
    consumer.assign(partitions)
    for partition, end in (await consumer.end_offsets(partitions)).items():
        tp = TopicPartition(*partition)
        positions[tp] = min(positions.get(tp, end), end)
        consumer.seek(partition, positions[tp])
