import time

import pytest
from msgspec.structs import replace

from tests.sinks.paging.hooks import notifier, total
from tests.support.messages import alert, reroute, windows
from wattkeep.bus.records import Record
from wattkeep.bus.topics import TopicPartition
from wattkeep.model.errors import InputError
from wattkeep.model.messages.frames import Origin
from wattkeep.services.worker.sink_dispatch import SinkDispatch
from wattkeep.wire.checkpoints import Checkpoint, open_checkpoint, seal_checkpoint
from wattkeep.wire.codec import encode


def record(stage, result, position=""):
    headers = {"stage": stage, "origin": "live", "position": position}
    return Record(TopicPartition("results", 0), 7, encode(result), headers)


def to_hook(folder, receiver, kept=None):
    route = {"url": receiver.url, "events": ["alert", "reroute"]}
    return SinkDispatch(
        lambda _: [notifier(folder, route, checkpointed=True)], 20, kept or Checkpoint(0)
    )


async def delivered(delivery):
    await delivery.checkpoint(0)
    for sink in delivery.sinks:
        sink.stored()
        await sink.close()


async def test_hooks_hear_of_fresh_reroutes_and_never_of_a_backlog(receiver, tmp_path):
    now = int(time.time())
    async with to_hook(tmp_path, receiver) as delivery:
        await delivery.take(record("fabric", reroute({"old": 1}, now - 3600)))
        await delivery.take(record("fabric", windows("a", now + 3600)))
        await delivery.take(record("fabric", reroute({"new": 1}, now + 3600)))
        await delivery.take(record("site", alert(tick=now - 3600)))
        await delivered(delivery)
    assert [post.json["denied"] for post in receiver.posts] == [[{"link": "new", "number": 0}]]


async def test_a_successor_sends_what_was_left_and_nothing_that_a_stage_repeats(receiver, tmp_path):
    firing = alert(tick=int(time.time()) + 3600)
    firing = replace(firing, start=firing.tick)
    # An end that comes out of a backlog is told only to those who were paged.
    resolved = replace(firing, tick=1, end=1)
    async with to_hook(tmp_path, receiver) as delivery:
        assert await delivery.take(record("site", firing, "site/0/1@5+1"))
        await delivery.take(record("site", total(firing.tick + 60)))
        kept = open_checkpoint(seal_checkpoint(await delivery.checkpoint(0)))
    assert (kept.next_offset, list(kept.sinks), receiver.posts) == (8, [Origin.LIVE], [])

    async with to_hook(tmp_path, receiver, kept) as delivery:
        await delivery.resume()
        assert not await delivery.take(record("site", firing, "site/0/1@5+1"))
        assert await delivery.take(record("site", resolved, "site/0/1@10+0"))
        assert not await delivery.take(record("site", firing, "site/0/1@9+3"))
        await delivery.take(record("site", total(firing.tick + 61)))
        await delivered(delivery)
    assert [post.json["status"] for post in receiver.posts] == ["firing", "resolved"]


@pytest.mark.parametrize("data", [b"", b"WKC\x02", b"WKC\x01junk"])
def test_a_checkpoint_that_is_newer_or_damaged_is_refused(data):
    with pytest.raises(InputError):
        open_checkpoint(data)


async def test_a_time_that_is_none_is_refused_before_a_sink_sees_it(receiver, tmp_path):
    async with to_hook(tmp_path, receiver) as delivery:
        with pytest.raises(InputError, match="is not a time"):
            await delivery.take(record("site", alert(end=int(time.time() * 1000))))
