import time

from tests.messages import alert, reroute, windows
from wattkeep.model.frames import Origin
from wattkeep.runtime.backlog import PageGate
from wattkeep.runtime.sink_feed import SinkFeed
from wattkeep.transport.readers import Record
from wattkeep.transport.topics import Place
from wattkeep.wire.codec import encode
from wattkeep_sinks.webhook import WebhookSink


async def test_hooks_hear_of_fresh_reroutes_and_never_of_a_backlog(receiver):
    now = int(time.time())

    async def records():
        for stage, result in [
            ("fabric", reroute({"old": 1}, now - 3600)),
            ("fabric", windows("a", now + 3600)),
            ("fabric", reroute({"new": 1}, now + 3600)),
            ("site", alert(tick=now - 3600)),
        ]:
            yield Record(Place("results", 0), 0, encode(result), {"stage": stage, "origin": "live"})

    hook = WebhookSink("webhook 1", receiver.url, "hall", Origin.LIVE, "r")
    async with SinkFeed(lambda _: [hook], PageGate(20)) as feed:
        await feed.run(records(), publisher=None)
    assert [post.json["denied"] for post in receiver.posts] == [[{"link": "new", "number": 0}]]
