"""Columns against the client's own records, since they replace a step inside it."""

import asyncio

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import CorruptRecordException
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from wattkeep.bus.kafka.cluster import ensure_topics
from wattkeep.bus.kafka.compat_aiokafka import _unpack
from wattkeep.bus.kafka.readers import as_record, open_consumer, open_reader
from wattkeep.bus.topics import Topic, TopicPartition


async def read(fetch, records_of, count):
    found = []
    async with asyncio.timeout(30):
        while len(found) < count:
            found += [record for each in await fetch(100) for record in records_of(each)]
    return sorted(found, key=lambda record: (record.tp, record.offset))


@pytest.mark.servers
@pytest.mark.parametrize(
    "writer",
    [{}, {"compression_type": "lz4"}, {"transactional_id": "columns"}],
    ids=["plain", "compressed", "in transactions"],
)
async def test_columns_hold_the_records_that_the_client_would_give(kafka, writer):
    topic = Topic(f"{kafka.prefix}.samples", 2, stamped="compression_type" in writer)
    await ensure_topics(kafka, [topic])
    async with (
        open_reader(kafka, topic.tps) as columns,
        open_consumer(kafka, auto_offset_reset="earliest") as plain,
        AIOKafkaProducer(bootstrap_servers=list(kafka.bootstrap), **writer) as producer,
    ):
        plain.subscribe([topic.name])

        async def batches(wait_ms):
            return (await plain.getmany(timeout_ms=wait_ms)).values()

        for _ in range(3):
            if "transactional_id" in writer:
                await producer.begin_transaction()
            for i in range(50):
                value, headers = b"%d" % i if i % 7 else None, [("origin", b"live")] * (i % 3)
                await producer.send(topic.name, value, b"key", i % 2, 1000 + i, headers)
            await (
                producer.commit_transaction if "transactional_id" in writer else producer.flush
            )()
            ours = await read(columns.fetch, lambda each: each.records(), 50)
            assert ours == await read(batches, lambda each: map(as_record, each), 50)
        assert await columns.fetch(10) == []


def reply(from_offset, damaged=False):
    batch = BatchBuilder(1000, 0)
    for value in (b"a", b"b", b"c"):
        batch.append(timestamp=1, key=None, value=value)
    records = MemoryRecords(bytes(batch._build()).replace(b"\2c", b"\2d" if damaged else b"\2c"))
    return PartitionRecords(TopicPartition("t", 0), records, [], from_offset, None, None, True, 0)


def test_a_fetch_from_within_a_batch_leaves_out_what_came_before():
    (columns,) = _unpack(TopicPartition("t", 0), packed := reply(1))
    assert (columns.offsets, columns.values, packed.next_fetch_offset) == ([1, 2], [b"b", b"c"], 3)


def test_a_damaged_batch_is_an_error():
    with pytest.raises(CorruptRecordException):
        list(_unpack(TopicPartition("t", 0), reply(0, damaged=True)))
