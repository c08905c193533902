"""Records pass through Faust in bundles."""

import asyncio

import pytest
from aiokafka import ConsumerRecord

from tests.servers.deployment import committed
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.kafka.cluster import ensure_topics
from wattkeep.bus.kafka.compat_faust import _bundled
from wattkeep.bus.kafka.faust_consumer import FaustConsumer
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.topics import STAGES, Topics
from wattkeep.schema.site.loading import load_site


def test_a_backlog_is_bundled_a_tick_at_a_time():
    written_ms = [1990, 2010, 2050, 2995, 3001, 4000]
    fetched = [
        ConsumerRecord("t", 0, offset, time_ms, 1, None, b"x", None, 0, 1, ())
        for offset, time_ms in enumerate(written_ms)
    ]
    bundles = [(each.offset, [r.offset for r in each.value.records]) for each in _bundled(fetched)]
    assert bundles == [(2, [0, 1, 2]), (4, [3, 4]), (5, [5])]


@pytest.mark.servers
async def test_each_record_comes_once_in_order_and_only_what_is_acknowledged_is_committed(kafka):
    topics = Topics(kafka, load_site("row"))
    await ensure_topics(kafka, topics.all)
    values, taken, acknowledgements = [b"%d" % i for i in range(1200)], [], []
    async with open_publisher(KafkaBus(kafka), topics) as publisher:
        await publisher.confirm(await publisher.enqueue_raw(topics.stages[0], values, {"a": "b"}))

    async def take(record, acknowledge):
        taken.append((record.offset, record.value, record.headers))
        acknowledgements.append(acknowledge)

    async def commit_beyond(offset):
        async with asyncio.timeout(60):
            while True:
                now = await asyncio.to_thread(committed, kafka, STAGES, topics.site_log)
                if (now or 0) > offset:
                    return now

    consumer = FaustConsumer(kafka, [topics.site_log.name], lambda _: None, take)
    running = asyncio.create_task(consumer.run())
    try:
        async with asyncio.timeout(60):
            while len(taken) < len(values):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        for acknowledge in acknowledgements[:700]:
            acknowledge()
        assert (part := await commit_beyond(0)) <= 700
        for acknowledge in acknowledgements[700:]:
            acknowledge()
        assert await commit_beyond(1199) == 1200 > part
    finally:
        running.cancel()
        await asyncio.wait([running])
    assert taken == [(i, value, {"a": "b"}) for i, value in enumerate(values)]
