import base64
import json
import time
from email.utils import formatdate

import numpy as np
import pytest
from msgspec.structs import replace
from standardwebhooks import Webhook, WebhookVerificationError

from tests.docs.manual import blocks
from tests.servers.programs import HOST, free_ports
from tests.servers.receiver import http_receiver
from tests.sinks.paging.hooks import AT_ONCE, deliver, notifier, span, total, until
from tests.support.keys import manual_example
from tests.support.messages import TICK, alert, reroute
from wattkeep_sinks.outbox import RetryPolicy, TryAgain
from wattkeep_sinks.paging import route

TWO = [alert("a", subject="msb-1"), replace(alert("b"), rule="swap-node")]


@pytest.fixture
def hook(receiver, tmp_path):
    def make(*others, **own):
        first = {"url": f"{receiver.url}/s3cret", "events": ["alert", "reroute"], **own}
        return notifier(tmp_path, first, *others, paging=AT_ONCE | {"heartbeat_s": 1})

    return make


async def test_an_alert_is_posted_as_the_manual_shows_and_resolves_under_its_id(receiver, hook):
    shown = json.loads(blocks("guides/operate.md#alerts", "json")[0])
    fired, ended = span("overload", "msb-1", "critical", 0, 60, shown["summary"])
    await (made := hook()).start()
    for each in (fired, ended):
        made.offer([replace(each, id=shown["id"])])
    await made.close()
    fired, resolved = receiver.posts
    assert fired.json | {"did": "…", "next": "…"} == shown
    end = "2027-01-15T08:01:00Z"
    assert resolved.json == fired.json | {"status": "resolved", "end": end, "time": end}
    assert fired.headers["webhook-id"] != resolved.headers["webhook-id"]


async def test_the_reference_library_verifies_each_signature_even_of_a_retry(
    receiver, hook, monkeypatch
):
    old, new, other = ("whsec_" + base64.b64encode(bytes([i]) * 32).decode() for i in range(3))
    monkeypatch.setenv("SECRETS", f"{old} {new}")
    receiver.replies = [(503, {}, b"")]
    await deliver(hook(secret_env="SECRETS"), [alert(subject="žluť")])
    assert len(receiver.posts) == 2
    for post in receiver.posts:
        for secret in (old, new):
            assert Webhook(secret).verify(post.body, dict(post.headers))["subject"] == "žluť"
        for secret, body in ((other, post.body), (new, post.body + b" ")):
            with pytest.raises(WebhookVerificationError):
                Webhook(secret).verify(body, dict(post.headers))


async def test_a_reroute_is_posted_as_the_manual_shows(receiver, hook):
    change = reroute({"rack-1-1-1-1/nic0/plane3": 1, "rack-1-1-1-1/nic1/plane0": 0})
    await deliver(hook(), [replace(change, number=np.array([3, 8], np.int32))])
    assert [post.json for post in receiver.posts] == [json.loads(manual_example("json"))]


async def test_a_large_reroute_takes_several_posts(receiver, hook):
    names = [f"link-{i}" for i in range(1200)]
    await deliver(hook(), [reroute(dict.fromkeys(names, 1))])
    assert [len(post.json["denied"]) for post in receiver.posts] == [500, 500, 200]
    assert [each["link"] for post in receiver.posts for each in post.json["denied"]] == names


async def test_an_alert_waits_neither_behind_reroutes_nor_for_another_receiver(receiver, hook):
    busy, taken = (429, {"Retry-After": "120"}, b""), (204, {}, b"")
    receiver.answer = lambda _: busy
    with http_receiver() as other:
        other.answer = lambda body: busy if b'"denied"' in body else taken
        made = hook({"url": other.url, "events": ["reroute", "alert"]})
        await made.start()
        made.offer([reroute({"a": 1}), *TWO])
        await until(lambda: [post.status for post in other.posts].count(204) == 2)
        await until(lambda: len(receiver.posts) == 2)
        await made.let_go()
    # Neither queue of the busy one has tried again, since it asked for two minutes.
    assert sorted(post.json["type"] for post in receiver.posts) == ["alert", "reroute"]


async def test_a_retry_keeps_its_id_and_its_place(receiver, hook):
    receiver.replies = [(500, {}, b""), (429, {}, b"")]
    await deliver(hook(), TWO)
    first, *_, last = ids = [post.json["id"] for post in receiver.posts]
    assert ids == [first] * 3 + [last] != [first] * 4
    assert len({post.headers["webhook-id"] for post in receiver.posts[:3]}) == 1


@pytest.mark.parametrize(
    ("statuses", "posts", "rejected"),
    [([404], 3, 0), ([307, 400], 4, 0), ([404] * 10, 11, 1), ([410], 1, 2)],
)
async def test_a_refusal_gets_ten_tries_and_gone_stops_all(
    receiver, hook, statuses, posts, rejected, monkeypatch
):
    monkeypatch.setattr(route, "RetryPolicy", lambda: RetryPolicy(first_retry_s=0.001, close_s=20))
    receiver.replies = [(status, {"Location": receiver.url}, b"") for status in statuses]
    made = await deliver(hook(), TWO)
    assert (len(receiver.posts), made.rejected) == (posts, rejected)


async def test_the_url_stays_out_of_the_log(hook, caplog):
    (port,) = free_ports(1)
    await deliver(hook(url=f"http://{HOST}:{port}/s3cret"), [alert()])
    assert "1 notices were dropped" in caplog.text
    assert "s3cret" not in caplog.text
    assert str(port) not in caplog.text


async def test_heartbeats_stop_when_the_data_does_and_what_was_waiting_is_still_told(
    receiver, tmp_path
):
    route = {"url": receiver.url, "events": ["heartbeat", "alert"]}
    made = notifier(tmp_path, route, paging={"heartbeat_s": 1})
    await made.start()
    for second in range(2):
        made.offer([total(TICK + second)])
        await until(lambda second=second: len(receiver.posts) > second)
    made.offer(span("overload", "msb-1", "critical", 1))
    await until(lambda: len(receiver.posts) > 2)
    await made.close()
    assert [post.json["type"] for post in receiver.posts] == ["heartbeat", "heartbeat", "alert"]


def test_retry_after_is_seconds_or_a_date_and_is_bounded():
    assert [TryAgain("", text).after_s for text in ("7", "soon", "99999", None)] == [7, 0, 300, 0]
    assert TryAgain("", formatdate(time.time() + 9999, usegmt=True)).after_s == 300
    assert TryAgain("", formatdate(0, usegmt=True)).after_s == 0
