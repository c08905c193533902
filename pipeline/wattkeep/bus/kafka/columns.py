"""Reads samples as columns, because they are too many to be made into an object each.

The client spends most of its time on making a `ConsumerRecord` of each record that it has decoded,
and has no way to leave that out. So that one step of its fetcher is replaced here. Finding leaders,
fetching and keeping positions stay its own.
"""

from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from aiokafka import AIOKafkaConsumer
from aiokafka import TopicPartition as KafkaPartition
from aiokafka.consumer.fetcher import FetchResult, PartitionRecords
from aiokafka.errors import CorruptRecordException

from wattkeep.bus.kafka.readers import Record, open_consumer, read_headers, reading, seek_ends
from wattkeep.bus.topics import Topic, TopicPartition
from wattkeep.schema.deployment.file import KafkaConfig

Headers: TypeAlias = Sequence[tuple[str, bytes | None]]


@dataclass(frozen=True)
class RecordColumns:
    """Records of one partition."""

    tp: TopicPartition
    offsets: list[int] = field(default_factory=list)
    times_ms: list[int] = field(default_factory=list)
    values: list[bytes] = field(default_factory=list)
    headers: list[Headers] = field(default_factory=list)

    def records(self) -> Iterator[Record]:
        for i, offset in enumerate(self.offsets):
            headers = read_headers(self.headers[i])
            yield Record(self.tp, offset, self.values[i], headers, self.times_ms[i])


class ColumnReader:
    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        """Before the consumer has been given any partition."""
        self._consumer = consumer
        consumer._fetcher._records = _Fetched()

    async def fetch(self, wait_ms: int) -> list[RecordColumns]:
        """What has arrived, partition by partition. Empty after `wait_ms` with nothing."""
        return [each for (each,) in (await self._consumer.getmany(timeout_ms=wait_ms)).values()]


class _Fetched(OrderedDict[KafkaPartition, Any]):
    """Where the fetcher puts each partition's reply, which is then still packed."""

    def __setitem__(self, partition: KafkaPartition, reply: Any) -> None:
        if isinstance(reply, FetchResult):
            packed = reply._partition_records
            packed._records_iterator = _unpack(TopicPartition(*partition), packed)
        super().__setitem__(partition, reply)


def _unpack(tp: TopicPartition, packed: PartitionRecords) -> Iterator[RecordColumns]:
    """All of a reply as one item, or nothing if it holds no new record."""
    columns, batches = RecordColumns(tp), packed._records
    offsets, times_ms, values = columns.offsets, columns.times_ms, columns.values
    headers = columns.headers
    while batches.has_next():
        batch, first = batches.next_batch(), packed.next_fetch_offset
        if not batch.validate_crc():
            raise CorruptRecordException(f"Invalid CRC - {tp}")
        for record in () if batch.is_control_batch else batch:
            # A batch is sent whole, even if the fetch began within it.
            if (offset := record.offset) >= first:
                offsets.append(offset)
                times_ms.append(record.timestamp)
                values.append(record.value or b"")
                headers.append(record.headers or ())
        packed.next_fetch_offset = batch.next_offset
    if offsets:
        yield columns


@asynccontextmanager
async def open_columns(config: KafkaConfig, topics: Sequence[Topic]) -> AsyncIterator[ColumnReader]:
    """Every record of all the topics from now on. Commits nothing. Raises RunError."""
    async with open_consumer(config) as consumer:
        reader = ColumnReader(consumer)
        await seek_ends(config, consumer, topics)
        with reading(config):
            yield reader
