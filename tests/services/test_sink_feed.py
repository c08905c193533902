"""A feed that stands by can stand in for a bus that has lost everything."""

import asyncio

from tests.support.memory_deployment import History
from wattkeep.bus.log_watch import LogWatch
from wattkeep.bus.memory import MemoryBus
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.snapshot_store import SnapshotStore
from wattkeep.bus.topics import Topics
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.schema.site.loading import load_site
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.worker.sink_feed import SinkFeed
from wattkeep.services.worker.stalls import Stalls
from wattkeep.system.tasks import until_first_ends
from wattkeep.wire.checkpoints import Checkpoint, open_checkpoint, seal_checkpoint

TOPICS = Topics(KafkaConfig(), load_site("row"))
STORE = SnapshotStore(TOPICS.snapshot_partition("history"))


def run(feed, bus):
    return feed.run(bus, TOPICS, LogWatch([TOPICS.results, TOPICS.snapshots]))


async def until(condition):
    async with asyncio.timeout(30):
        while not await condition():  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def first_checkpoint(bus):
    async with bus.log() as log:
        stored = [each async for each in STORE.newest_first(log)]
    return stored and open_checkpoint(stored[-1])


async def test_a_standby_that_is_first_back_stores_the_checkpoint_of_the_worker_that_fed():
    old, new, kept = MemoryBus(KafkaConfig()), MemoryBus(KafkaConfig()), Checkpoint(77, 70)
    standby = SinkFeed("history", lambda _: [History(set())], None, ServiceMetrics(), Stalls())

    async def has_a_copy():
        return standby._copied

    for bus in (old, new):
        await bus.ensure_topics(TOPICS.all)
    async with old.membership(TOPICS.results, "history"), open_publisher(old, TOPICS) as publisher:
        await STORE.put(publisher, seal_checkpoint(kept))
        await until_first_ends(run(standby, old), until(has_a_copy))

    await until_first_ends(run(standby, new), until(lambda: first_checkpoint(new)))

    assert await first_checkpoint(new) == kept
