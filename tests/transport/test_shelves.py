import pytest

from wattkeep.model.site_file import load_site
from wattkeep.transport.cluster import ensure_topics
from wattkeep.transport.publisher import open_publisher
from wattkeep.transport.readers import open_log
from wattkeep.transport.shelves import Shelf
from wattkeep.transport.topics import Topics

pytestmark = pytest.mark.servers


async def test_only_whole_snapshots_are_found_and_the_newest_first(kafka):
    topics = Topics(kafka, load_site("row"))
    place, large = topics.shelf("hooks"), bytes(range(256)) * 10_000
    await ensure_topics(kafka, topics.all)
    async with open_publisher(kafka, topics) as publisher, open_log(kafka) as log:
        shelf = Shelf(place)
        assert [each async for each in shelf.newest_first(log)] == []
        await shelf.put(publisher, b"old")
        await shelf.put(publisher, large)
        torn = {"snapshot": "cut short", "slot": "a", "part": "0", "parts": "2"}
        for headers in (torn, {}, torn | {"parts": "1"}):
            await publisher.confirm(await publisher.enqueue_raw(place, [b"x"], headers, "a/0"))

        successor = Shelf(place)
        assert [each async for each in Shelf(place).newest_first(log)] == [large, b"old"]
        assert await anext(successor.newest_first(log)) == large
        await successor.put(publisher, b"new")
        slots = [record.headers.get("slot") async for record in log.read(place, 0, 8)]
    # The new one does not take the keys of the last whole one.
    assert (slots[:4], slots[7]) == (["a", "b", "b", "b"], "a")
