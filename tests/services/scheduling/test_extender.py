"""The extender's answers over HTTP, and the feed that it and the job agent share."""

import asyncio
import time

import msgspec
import pytest
from aiohttp.test_utils import TestClient, TestServer
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.support.scheduling import GPU, job_command, lab
from wattkeep import Origin, Settings, load_site
from wattkeep.bus.memory import MemoryBus
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.topics import Topics
from wattkeep.ingest.inventory.jobs.pods import Pod
from wattkeep.ingest.sources.kubernetes.nodes import KubernetesNode, quantity
from wattkeep.model.topology.room_layout import RoomLayout
from wattkeep.planning.placement.weights import load_weights
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.scheduling.extender import Extender
from wattkeep.services.scheduling.extender_server import extender_app
from wattkeep.services.scheduling.feed import JobFeed
from wattkeep.wire.codec import encode
from wattkeep.wire.signing import Signer, TrustedKeys

NAMES = ["gpu01", "gpu02.lab.example", "elsewhere"]
GPU_W = 700 - 80


def pod(uid, gpus, node=""):
    resources = {"limits": {GPU: str(gpus)} if gpus else {}, "requests": {"cpu": "500m"}}
    return {
        "metadata": {"uid": uid},
        "spec": {"nodeName": node, "containers": [{"resources": resources}]},
    }


def bound(*pods):
    return {each["metadata"]["uid"]: msgspec.convert(each, Pod) for each in pods}


class Served:
    def __init__(self, layout):
        self.feed = JobFeed(layout, lambda: None, None)
        self.extender = Extender(layout, Settings(), load_weights(), self.feed)
        self.client = TestClient(TestServer(extender_app(self.extender, ServiceMetrics(), "")))

    def hear(self, *layout, **terms):
        self.feed.hear(encode(job_command(*layout, **terms)), {})

    async def ask(self, verb, asking, **more):
        reply = await self.client.post(
            f"/{verb}", json={"Pod": asking} | (more or {"NodeNames": NAMES})
        )
        assert reply.status == 200, await reply.text()
        return await reply.json()

    async def passed(self, asking):
        return (await self.ask("filter", asking))["NodeNames"]


@pytest.fixture
async def served():
    served = Served(lab())
    async with served.client:
        yield served


async def test_a_node_is_refused_just_when_its_pod_would_not_fit_under_a_device(served):
    served.hear(room_w={"p1": 4 * GPU_W, "main": 8 * GPU_W})

    assert await served.passed(pod("a", 4)) == NAMES
    answer = await served.ask("filter", pod("a", 5))
    assert answer["NodeNames"] == NAMES[1:]
    assert answer["FailedNodes"] == {"gpu01": "wattkeep: p1 has no room"}
    assert await served.passed(pod("a", 9)) == ["elsewhere"]


async def test_a_closed_rack_takes_only_pods_with_no_gpu_and_whole_nodes_come_back_whole(served):
    served.hear(closed=["p2"])
    nodes = [{"metadata": {"name": name}, "status": {"images": [1]}} for name in NAMES]

    answer = await served.ask("filter", pod("a", 1), Nodes={"items": nodes}, NodeNames=None)

    assert answer["Nodes"]["items"] == [nodes[0], nodes[2]]
    assert await served.passed(pod("b", 0)) == NAMES


@pytest.mark.parametrize("terms", [{"age_s": 25}, {"layout": RoomLayout(load_site("row"))}])
async def test_with_no_fresh_word_of_this_site_nothing_is_refused(served, terms):
    served.hear(closed=["main", "msb-1"], **terms)

    assert await served.passed(pod("a", 8)) == NAMES
    assert served.feed.trouble(20)


async def test_a_line_of_a_board_refuses_by_its_share_of_the_load():
    served = Served(layout := RoomLayout(load_site("mixed")))
    # Two feeds and three lines share the 8 × 1060 W that these GPUs add.
    served.hear(layout, room_w={"r11-a/L2": 1414, "r12-a/L2": 1412})

    async with served.client:
        answer = await served.ask("filter", pod("a", 8), NodeNames=["r11n01", "r12n01"])

    assert answer["FailedNodes"] == {"r12n01": "wattkeep: r12-a/L2 has no room"}


async def test_room_is_kept_for_a_pod_from_its_score_until_it_has_warmed_up_or_gone(
    served, monkeypatch
):
    served.hear(room_w={"p1": 8 * GPU_W, "p2": 7 * GPU_W})
    served.extender.see_bound({})

    scores = await served.ask("prioritize", pod("a", 6), NodeNames=NAMES[:2])
    assert [each["Score"] for each in scores] == [10, 0]
    assert await served.passed(pod("b", 4)) == NAMES[1:]
    served.extender.see_bound(bound(pod("a", 6, "gpu02")))
    assert await served.passed(pod("b", 4)) == ["gpu01", "elsewhere"]
    served.extender.see_bound({})
    assert await served.passed(pod("b", 4)) == NAMES

    served.extender.see_bound(bound(pod("c", 6, "gpu02")))
    later_s = time.monotonic() + 121
    monkeypatch.setattr("wattkeep.services.scheduling.headroom.time.monotonic", lambda: later_s)
    assert served.extender.refusals(msgspec.convert(pod("b", 4), Pod), NAMES) == {}


async def test_with_room_everywhere_a_whole_node_is_kept_free_for_the_pods_that_need_one(served):
    served.hear()
    offer = {"allocatable": {"cpu": "64", "memory": "1Ti", GPU: "8"}}
    nodes = [{"metadata": {"name": name}, "status": offer} for name in ("gpu01", "gpu02", "gpu03")]
    pods = bound(pod("half", 4, "gpu02"), pod("whole", 8, "gpu03"), pod("too-many", 8, "gpu03"))
    await served.extender.cluster.follow(msgspec.convert(nodes, list[KubernetesNode]), pods)

    scores = await served.ask("prioritize", pod("a", 4), NodeNames=["gpu01", "gpu02"])

    assert scores == [{"Host": "gpu01", "Score": 0}, {"Host": "gpu02", "Score": 10}]


async def test_pods_are_preempted_only_on_a_node_that_is_then_never_refused(served):
    served.hear(room_w={"p1": GPU_W, "p2": GPU_W})
    served.extender.see_bound(bound(pod("small", 2, "gpu01"), pod("large", 7, "gpu02")))
    victims = {
        "gpu01": {"Pods": [{"UID": "small"}], "NumPDBViolations": 0},
        NAMES[1]: {"Pods": [{"UID": "large"}], "NumPDBViolations": 1},
    }

    answer = await served.ask("preempt", pod("a", 8), NodeNameToMetaVictims=victims)
    whole = {node: x | {"Pods": [pod(x["Pods"][0]["UID"], 0)]} for node, x in victims.items()}

    assert answer == {"NodeNameToMetaVictims": {NAMES[1]: victims[NAMES[1]]}}
    assert await served.ask("preempt", pod("a", 8), NodeNameToVictims=whole) == answer
    assert await served.passed(pod("a", 8)) == NAMES[1:]
    assert await served.passed(pod("other", 8)) == ["elsewhere"]


@pytest.mark.parametrize("body", [b"", b"{}", b'{"Pod": 1}', b"[" * 100_000, b'"\xff"'])
async def test_what_is_no_request_is_refused_with_its_cause(served, body):
    for verb in ("filter", "prioritize", "preempt"):
        reply = await served.client.post(f"/{verb}", data=body)
        assert (reply.status, "no request of a scheduler" in await reply.text()) == (400, True)


@pytest.mark.parametrize(
    ("text", "amount"),
    [("500m", 0.5), ("2", 2), ("1.5Gi", 1.5 * 2**30), ("129e6", 129e6), ("3k", 3000), ("1E", 1e18)],
)
def test_quantities_are_read_as_kubernetes_writes_them(text, amount):
    assert quantity(text) == amount


async def test_from_a_bus_only_signed_live_commands_are_followed():
    key, bus = Ed25519PrivateKey.generate(), MemoryBus(KafkaConfig())
    feed, topics = (
        JobFeed(lab(), bus, TrustedKeys([key.public_key()])),
        Topics(bus.config, lab().site),
    )
    await bus.ensure_topics(topics.all)
    task = asyncio.create_task(feed.run())

    async def send_until(signer, origin, is_heard):
        async with asyncio.timeout(10), open_publisher(bus, topics, signer) as publisher:
            while not is_heard():
                await publisher.publish([msgspec.structs.replace(job_command(), origin=origin)])
                await asyncio.sleep(0.01)

    await send_until(None, Origin.LIVE, lambda: "unsigned" in feed.trouble(20))
    await send_until(Signer(key), Origin.SIMULATED, lambda: "simulated" in feed.trouble(20))
    assert feed.command is None
    await send_until(Signer(key), Origin.LIVE, lambda: feed.command)
    task.cancel()
