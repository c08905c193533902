"""What a worker stores of a stage that it holds only in memory, after an outage."""

import pytest

from wattkeep import Settings, load_site
from wattkeep.bus.memory import MemoryBus
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.snapshot_store import SnapshotStore
from wattkeep.bus.topics import Topics
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.worker.partition_state import PartitionState, WorkerContext
from wattkeep.services.worker.recovery import restore, store_if_lost
from wattkeep_generators.scenario import load_scenario
from wattkeep_generators.simulator import Simulator


@pytest.mark.parametrize(("was_stored", "goes_on_from"), [(False, 0), (True, 3)])
async def test_a_stage_that_never_had_a_snapshot_is_replayed(was_stored, goes_on_from):
    site, config = load_site("row"), KafkaConfig()
    topics, bus = Topics(config, site), MemoryBus(config)
    context = WorkerContext(topics, SiteConfig(site, Settings()))
    simulator = Simulator(site, load_scenario("steady"), Settings(), duration_s=3)
    frames = [given.frames[0] for given in simulator]
    tp = topics.route(frames[0])
    await bus.ensure_topics(topics.all)
    async with open_publisher(bus, topics) as publisher, bus.log() as log:
        await publisher.publish(frames)
        state = PartitionState(context, tp)
        async for record in log.read(tp, 0, 3):
            state.begin(record, 0, 0)
        if was_stored:
            state.began_at = None

        await store_if_lost(context, state, publisher, log)

        stored = await restore(context, tp, SnapshotStore(topics.snapshot_partition(tp)), log)
    assert stored.next_offset == goes_on_from
