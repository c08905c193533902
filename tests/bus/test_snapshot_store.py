import pytest

from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.kafka.cluster import ensure_topics
from wattkeep.bus.kafka.readers import open_log
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.snapshot_store import SnapshotStore
from wattkeep.bus.topics import Topics
from wattkeep.schema.site.loading import load_site

pytestmark = pytest.mark.servers


async def test_only_whole_snapshots_are_found_and_the_newest_first(kafka):
    topics = Topics(kafka, load_site("row"))
    tp, large = topics.snapshot_partition("hooks"), bytes(range(256)) * 10_000
    await ensure_topics(kafka, topics.all)
    async with open_publisher(KafkaBus(kafka), topics) as publisher, open_log(kafka) as log:
        store = SnapshotStore(tp)
        assert [each async for each in store.newest_first(log)] == []
        await store.put(publisher, b"old")
        await store.put(publisher, large)
        torn = {"snapshot": "cut short", "slot": "a", "part": "0", "parts": "2"}
        for headers in (torn, {}, torn | {"parts": "1"}):
            await publisher.confirm(await publisher.enqueue_raw(tp, [b"x"], headers, "a/0"))

        successor = SnapshotStore(tp)
        assert [each async for each in SnapshotStore(tp).newest_first(log)] == [large, b"old"]
        assert await anext(successor.newest_first(log)) == large
        await successor.put(publisher, b"new")
        slots = [record.headers.get("slot") async for record in log.read(tp, 0, 8)]
    # The new one does not take the keys of the last whole one.
    assert (slots[:4], slots[7]) == (["a", "b", "b", "b"], "a")
