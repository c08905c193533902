"""How long the extender takes to answer for 5,000 nodes, over HTTP on this machine.

Its server is a process of its own, and has a route that only sends a request back. The site is
`150mw`, with a fifth of its panels nearly full. Every node has pods of its own sizes, and every
pod that asks is of a new shape, so nothing can be served from a cache.

python -m benchmarks.extender [PODS]
"""

import asyncio
import http.client
import multiprocessing
import sys
import time
from dataclasses import replace

import msgspec
import numpy as np
from aiohttp import web

from tests.support.scheduling import GPU, job_command
from wattkeep import Settings, load_site
from wattkeep.ingest.inventory.jobs.pods import Pod
from wattkeep.ingest.sources.kubernetes.nodes import KubernetesNode
from wattkeep.model.topology.room_layout import RoomLayout
from wattkeep.planning.placement.weights import load_weights
from wattkeep.services.heap import settled_heap
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.monitor import serving
from wattkeep.services.scheduling.extender import Extender
from wattkeep.services.scheduling.extender_server import extender_app
from wattkeep.services.scheduling.feed import JobFeed
from wattkeep.wire.codec import encode

NODES = [f"node-{i:04}" for i in range(5000)]
PREEMPTED_NODES = 500
"""Kubernetes tries a tenth of the nodes."""


def pod(uid, rng, node=""):
    asked = {"cpu": f"{rng.integers(500, 16_000)}m", "memory": f"{rng.integers(1, 64)}Gi"}
    resources = {"limits": {GPU: str(rng.choice([1, 2, 4]))}, "requests": asked}
    return {
        "metadata": {"uid": uid},
        "spec": {"nodeName": node, "containers": [{"resources": resources}]},
    }


async def serve(urls):
    rng, site = np.random.default_rng(0), load_site("150mw")
    racks = [site.tree.names[rack] for rack in np.flatnonzero(site.tree.gpus)]
    layout = RoomLayout(
        replace(site, hosts={x: racks[i % len(racks)] for i, x in enumerate(NODES)})
    )
    feed = JobFeed(layout, lambda: None, None)
    extender = Extender(layout, Settings(), load_weights(), feed)
    offer = {"allocatable": {"cpu": "128", "memory": "2Ti", GPU: "8"}}
    nodes = msgspec.convert(
        [{"metadata": {"name": x}, "status": offer} for x in NODES], list[KubernetesNode]
    )
    pods = {
        f"{x}/{i}": msgspec.convert(pod(f"{x}/{i}", rng, x), Pod) for x in NODES for i in range(2)
    }
    panels = [
        x for x, level in zip(layout.names, site.limits.levels, strict=False) if level == "rpp"
    ]
    room_w = dict.fromkeys(panels[::5], 300.0) | {"site": np.inf}
    await extender.cluster.follow(nodes, pods)
    extender.see_bound(pods)

    async def echo(request):
        return web.Response(body=await request.read())

    app = extender_app(extender, ServiceMetrics(), "")
    app.add_routes([web.post("/echo", echo)])
    async with serving(app, "127.0.0.1", 0) as url:
        with settled_heap():
            while True:
                # As each second's watch does.
                feed.hear(encode(job_command(layout, room_w=room_w)), {})
                extender.see_bound(dict(pods))
                await extender.cluster.follow(nodes, pods)
                urls.put(url)
                await asyncio.sleep(1)


def run_server(urls):
    asyncio.run(serve(urls))


def main(pods=1000):
    rng, urls = np.random.default_rng(1), multiprocessing.Queue()
    (server := multiprocessing.Process(target=run_server, args=[urls], daemon=True)).start()
    connection = http.client.HTTPConnection(urls.get(timeout=120).removeprefix("http://"))
    times_ms = {verb: [] for verb in ("echo", "filter", "prioritize", "preempt")}
    victims = {x: {"Pods": [{"UID": f"{x}/0"}]} for x in NODES[:PREEMPTED_NODES]}
    for i in range(int(pods)):
        asked = {"Pod": pod(f"new-{i}", rng)}
        for verb, own_ms in times_ms.items():
            more = {"NodeNameToMetaVictims": victims} if verb == "preempt" else {"NodeNames": NODES}
            body, began_s = msgspec.json.encode(asked | more), time.perf_counter()
            connection.request("POST", f"/{verb}", body)
            answer = connection.getresponse().read()
            own_ms.append(1000 * (time.perf_counter() - began_s))
            if verb == "filter":
                refused = len(msgspec.json.decode(answer)["FailedNodes"])
    server.terminate()
    times_ms["filter and prioritize"] = np.add(times_ms["filter"], times_ms["prioritize"])
    print("| request | median | p99 | median, against the echo |\n|---|---|---|---|")
    for verb, own_ms in times_ms.items():
        median_ms, p99_ms = np.percentile(own_ms, [50, 99])
        ratio = median_ms / np.median(times_ms["echo"])
        print(f"| {verb} | {median_ms:.1f} ms | {p99_ms:.1f} ms | {ratio:.0f}× |")
    print(f"\nThe last pod was refused {refused:,} nodes.")


if __name__ == "__main__":
    main(*sys.argv[1:])
