"""What every bus promises, checked on both."""

import asyncio
import time

import pytest

from wattkeep.bus import memory
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.memory import MemoryBus
from wattkeep.bus.protocol import Outgoing
from wattkeep.bus.reading import last_records, open_tail
from wattkeep.bus.topics import Topic
from wattkeep.model.errors import RunError
from wattkeep.schema.deployment.file import KafkaConfig


@pytest.fixture(params=["memory", pytest.param("kafka", marks=pytest.mark.servers)])
def bus(request):
    if request.param == "memory":
        return MemoryBus(KafkaConfig())
    return KafkaBus(request.getfixturevalue("kafka"))


async def made(bus, partitions=1, **kind):
    await bus.ensure_topics([topic := Topic(f"{bus.config.prefix}.t", partitions, **kind)])
    return topic


async def write(bus, tp, *values, key=None):
    async with bus.producer() as producer:
        records = [Outgoing(tp, value, {"name": "é"}, key) for value in values]
        await producer.confirm(await producer.send(records))


async def test_a_partition_keeps_order_offsets_headers_and_times(bus):
    first, second = (topic := await made(bus, 2, stamped=True)).tps
    began_s = time.time()
    await write(bus, first, b"a", b"b", b"c")

    async with bus.log() as log:
        assert await log.ends(topic.tps) == {first: 3, second: 0}
        assert await log.bounds(first) == (0, 3)
        (record,) = [each async for each in log.read(first, 1, 2)]
        assert await log.offset_at(first, began_s - 1) == 0
        assert await log.offset_at(first, time.time() + 60) is None
        assert topic.name in await log.topic_names()
    assert (record.tp, record.offset, record.value) == (first, 1, b"b")
    assert record.headers == {"name": "é"}
    assert began_s - 1 < record.time_ms / 1000 < time.time() + 1
    assert [each.value for each in await last_records(bus, topic, 2)] == [b"b", b"c"]


async def test_a_tail_starts_at_the_end_and_resumes_from_its_positions(bus):
    (tp,), positions = (await made(bus)).tps, {}
    await write(bus, tp, b"old")

    async with asyncio.timeout(60):
        async with open_tail(bus, [tp], positions) as records:
            await write(bus, tp, b"a", b"b")
            assert (await anext(records)).value == b"a"
        await write(bus, tp, b"c")
        async with open_tail(bus, [tp], positions) as records:
            assert [(await anext(records)).value for _ in range(2)] == [b"b", b"c"]


async def test_a_topic_of_another_shape_or_name_is_refused(bus):
    topic = await made(bus, 2)

    assert await bus.find_topics([topic.name], "a hint") == [topic]
    with pytest.raises(RunError, match="has 2 partitions"):
        await made(bus, 3)
    with pytest.raises(RunError, match="a hint"):
        await bus.find_topics([f"{topic.name}x"], "a hint")


async def test_the_next_member_of_a_group_finds_the_offset_that_the_last_committed(bus):
    (tp,) = (topic := await made(bus)).tps
    await write(bus, tp, b"a", b"b", b"c")

    for start, expected in (0, b"a"), (2, b"c"):
        async with asyncio.timeout(60), bus.membership(topic, "g") as member, bus.log("g") as log:
            await member.wait_for_turn()
            assert (await log.committed(tp) or 0) == start
            member.seek(start)
            while not (records := await member.fetch()):
                pass
            assert records[0].value == expected
            assert await member.commit(2)


async def test_memory_is_bounded_in_bytes_and_a_compacted_topic_by_its_keys(monkeypatch):
    monkeypatch.setattr(memory, "MAX_PARTITION_BYTES", 35_000)
    plain, compacted = MemoryBus(KafkaConfig()), MemoryBus(KafkaConfig())
    topic = await made(plain)
    await made(compacted, compact=True)

    await write(plain, topic.tps[0], *[bytes(10_000)] * 10)
    for key, value in zip("abaa", [b"1", b"2", b"3", b"4"], strict=True):
        await write(compacted, topic.tps[0], value, key=key)

    assert [each.offset for each in await last_records(plain, topic, 100)] == [7, 8, 9]
    assert [each.value for each in await last_records(compacted, topic, 100)] == [b"2", b"4"]
