import json
import time
from email.utils import formatdate

import numpy as np
import pytest
from msgspec.structs import replace

from tests.keys import manual_example
from tests.messages import TICK, alert, reroute, windows
from tests.servers.programs import HOST, free_ports
from wattkeep.model.frames import Origin
from wattkeep_sinks.outbox import Patience, TryAgain
from wattkeep_sinks.webhook import WebhookSink


async def deliver(url, results, close_s=20):
    patience = Patience(first_retry_s=0.01, close_s=close_s)
    sink = WebhookSink("webhook 1", f"{url}/s3cret", "hall", Origin.LIVE, "wattkeep", patience)
    await sink.start()
    sink.offer(results)
    await sink.close()
    return sink


async def test_an_alert_is_posted_when_it_fires_and_when_it_resolves(receiver):
    await deliver(receiver.url, [alert(subject='a"b'), windows("a"), alert(end=TICK + 60)])
    fired, resolved = receiver.posts
    assert fired.json == {
        "version": 1,
        "type": "alert",
        "status": "firing",
        "site": "hall",
        "origin": "live",
        "run": "wattkeep",
        "id": "a",
        "rule": "overload",
        "subject": 'a"b',
        "severity": "critical",
        "summary": "too much",
        "start": "2027-01-15T08:00:00Z",
        "end": None,
    }
    assert (resolved.json["status"], resolved.json["end"]) == ("resolved", "2027-01-15T08:01:00Z")
    assert fired.headers["webhook-id"] != resolved.headers["webhook-id"]


async def test_a_reroute_is_posted_as_the_manual_shows(receiver):
    change = reroute({"rack-1-1-1-1/nic0/plane3": 1, "rack-1-1-1-1/nic1/plane0": 0})
    await deliver(receiver.url, [replace(change, number=np.array([3, 8], np.int32))])
    assert [post.json for post in receiver.posts] == [json.loads(manual_example("json"))]


async def test_a_large_reroute_takes_several_posts(receiver):
    names = [f"link-{i}" for i in range(1200)]
    await deliver(receiver.url, [reroute(dict.fromkeys(names, 1))])
    assert [len(post.json["denied"]) for post in receiver.posts] == [500, 500, 200]
    assert [each["link"] for post in receiver.posts for each in post.json["denied"]] == names


async def test_an_alert_does_not_wait_behind_reroutes(receiver):
    busy, taken = (429, {"Retry-After": "120"}, b""), (204, {}, b"")
    receiver.answer = lambda body: busy if b"reroute" in body else taken
    await deliver(receiver.url, [reroute({"a": 1}), alert()], close_s=1)
    assert [post.json["type"] for post in receiver.posts if post.status == 204] == ["alert"]


async def test_a_retry_keeps_its_id_and_its_place(receiver):
    receiver.replies = [(500, {}, b""), (429, {}, b"")]
    await deliver(receiver.url, [alert("a"), alert("b")])
    assert [post.json["id"] for post in receiver.posts] == ["a", "a", "a", "b"]
    assert len({post.headers["webhook-id"] for post in receiver.posts[:3]}) == 1


async def test_a_retry_waits_as_long_as_the_receiver_asks(receiver):
    receiver.replies = [(429, {"Retry-After": "120"}, b"")]
    sink = await deliver(receiver.url, [alert()], close_s=0.5)
    assert len(receiver.posts) <= 1
    assert sink.dropped == 1


@pytest.mark.parametrize(("status", "posts", "rejected"), [(400, 2, 1), (307, 2, 1), (410, 1, 2)])
async def test_a_refusal_is_not_retried_and_gone_stops_all(receiver, status, posts, rejected):
    receiver.replies = [(status, {"Location": receiver.url}, b"")]
    sink = await deliver(receiver.url, [alert("a"), alert("b")])
    assert (len(receiver.posts), sink.rejected) == (posts, rejected)


async def test_the_url_stays_out_of_the_log(caplog):
    (port,) = free_ports(1)
    await deliver(f"http://{HOST}:{port}", [alert()], close_s=0.5)
    assert "1 posts were dropped" in caplog.text
    assert "s3cret" not in caplog.text
    assert str(port) not in caplog.text


def test_retry_after_is_seconds_or_a_date_and_is_bounded():
    assert [TryAgain("", text).after_s for text in ("7", "soon", "99999", None)] == [7, 0, 300, 0]
    assert TryAgain("", formatdate(time.time() + 9999, usegmt=True)).after_s == 300
    assert TryAgain("", formatdate(0, usegmt=True)).after_s == 0
