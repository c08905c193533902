"""The extender's three verbs, in the JSON of Kubernetes' scheduler."""

import asyncio
from typing import TypeVar

import msgspec
from aiohttp import web

from wattkeep.ingest.inventory.jobs.pods import KubernetesObject, Pod
from wattkeep.ingest.sources.kubernetes.api import KubernetesApi
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.monitor import monitor_routes
from wattkeep.services.scheduling.extender import Extender
from wattkeep.services.scheduling.feed import JobFeed
from wattkeep.services.tokens import require_token
from wattkeep.system.tasks import until_first_ends

T = TypeVar("T")
# Without nodeCacheCapable, a request holds every node whole.
_MOST_REQUEST_BYTES = 128 << 20
_REVIEW_S = 0.5


class _NodeList(msgspec.Struct):
    items: list[msgspec.Raw] | None = None


class _Arguments(msgspec.Struct, rename="pascal"):
    pod: Pod
    nodes: _NodeList | None = None
    node_names: list[str] | None = None


class _VictimId(msgspec.Struct):
    uid: str = msgspec.field(name="UID")


class _VictimIds(msgspec.Struct):
    pods: list[_VictimId] | None = msgspec.field(name="Pods", default=None)
    violations: int = msgspec.field(name="NumPDBViolations", default=0)


class _Victims(msgspec.Struct):
    pods: list[KubernetesObject] | None = msgspec.field(name="Pods", default=None)
    violations: int = msgspec.field(name="NumPDBViolations", default=0)


class _Preemption(msgspec.Struct, rename="pascal"):
    pod: Pod
    node_name_to_victims: dict[str, _Victims] | None = None
    node_name_to_meta_victims: dict[str, _VictimIds] | None = None


def extender_app(extender: Extender, metrics: ServiceMetrics, token: str) -> web.Application:
    async def filter_nodes(request: web.Request) -> web.Response:
        asked, names, whole = await _nodes_in(request)
        refused = extender.refusals(asked.pod, names)
        passed = [i for i, name in enumerate(names) if name not in refused]
        # Evicting pods does not help where a node has free GPUs and no power for them.
        answer: dict[str, object] = {"FailedNodes": refused, "FailedAndUnresolvableNodes": refused}
        if asked.node_names is None:
            return _reply(answer | {"Nodes": {"items": [whole[i] for i in passed]}})
        return _reply(answer | {"NodeNames": [names[i] for i in passed]})

    async def prioritize(request: web.Request) -> web.Response:
        asked, names, _ = await _nodes_in(request)
        scores = zip(names, extender.scores(asked.pod, names), strict=True)
        return _reply([{"Host": name, "Score": score} for name, score in scores])

    async def preempt(request: web.Request) -> web.Response:
        asked = _decoded(await _body(request), _Preemption)
        victims = asked.node_name_to_meta_victims or {
            node: _VictimIds([_VictimId(x.metadata.uid) for x in each.pods or ()], each.violations)
            for node, each in (asked.node_name_to_victims or {}).items()
        }
        ids = {node: [pod.uid for pod in each.pods or ()] for node, each in victims.items()}
        kept = extender.worth_preempting(asked.pod, ids)
        return _reply({"NodeNameToMetaVictims": {node: victims[node] for node in kept}})

    guards = [require_token(token)] if token else []
    app = web.Application(middlewares=guards, client_max_size=_MOST_REQUEST_BYTES)
    verbs = {"/filter": filter_nodes, "/prioritize": prioritize, "/preempt": preempt}
    app.add_routes([*(web.post(*each) for each in verbs.items()), *monitor_routes(metrics)])
    return app


async def keep_informed(
    extender: Extender,
    feed: JobFeed,
    api: KubernetesApi | None,
    lease_s: int,
    metrics: ServiceMetrics,
) -> None:
    """Follow the site and the cluster until cancelled."""

    async def review() -> None:
        while True:
            metrics.trouble("commands", feed.trouble(lease_s))
            await asyncio.sleep(_REVIEW_S)

    await until_first_ends(feed.run(), review(), *([extender.watch(api, metrics)] if api else []))


async def _nodes_in(request: web.Request) -> tuple[_Arguments, list[str], list[msgspec.Raw]]:
    asked = _decoded(await _body(request), _Arguments)
    if asked.node_names is not None:
        return asked, asked.node_names, []
    whole = (asked.nodes and asked.nodes.items) or []
    return asked, [_decoded(each, KubernetesObject).metadata.name for each in whole], whole


async def _body(request: web.Request) -> bytes:
    # Any web page can make its reader's browser post to this machine.
    if "Origin" in request.headers:
        raise web.HTTPForbidden(text="browsers may not ask here")
    return await request.read()


def _decoded(body: bytes | msgspec.Raw, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise web.HTTPBadRequest(
            text=f"this is no request of a scheduler: {str(error)[:200]}"
        ) from None


def _reply(answer: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(answer), content_type="application/json")
