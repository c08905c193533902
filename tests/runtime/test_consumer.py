"""Records pass through Faust in bundles, against the real broker."""

import asyncio

import pytest

from tests.servers.deployment import committed
from wattkeep.model.site_file import load_site
from wattkeep.runtime.consumer import StageConsumer
from wattkeep.transport.cluster import ensure_topics
from wattkeep.transport.publisher import open_publisher
from wattkeep.transport.topics import STAGES, Topics

pytestmark = pytest.mark.servers


async def test_each_record_comes_once_in_order_and_only_what_is_acknowledged_is_committed(kafka):
    topics = Topics(kafka, load_site("row"))
    await ensure_topics(kafka, topics.all)
    values, taken, acknowledgements = [b"%d" % i for i in range(1200)], [], []
    async with open_publisher(kafka, topics) as publisher:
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

    consumer = StageConsumer(kafka, [topics.site_log.name], lambda _: None, take)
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
