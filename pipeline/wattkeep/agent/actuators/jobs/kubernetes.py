"""Kubernetes, through its API.

A node is closed by a taint, whose value is the time at which it lapses. A job's warning is the
SIGTERM of its pods, so the stop begins with it. Every patch names the version that it was made for,
and fails if someone else has written since.
"""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import msgspec

from wattkeep.agent.actuators.jobs.disruption_budgets import DisruptionBudget, spend_budgets
from wattkeep.agent.actuators.jobs.protocol import Mark, Phase, SchedulerState, SeenJob
from wattkeep.ingest.inventory.jobs.pods import KubernetesObject, Metadata, Pod
from wattkeep.ingest.sources.http_client import HttpClient
from wattkeep.ingest.sources.kubernetes.api import T, Watched
from wattkeep.ingest.sources.kubernetes.jobs import KubernetesJobs
from wattkeep.ingest.sources.kubernetes.nodes import KubernetesNode, watched_nodes
from wattkeep.model.errors import InputError
from wattkeep.model.jobs import ShedMethod
from wattkeep.schema.deployment.gateway import KubernetesConfig
from wattkeep.system.tasks import all_to_their_end

TAINT = "wattkeep/no-room"
SHED = "wattkeep/shed"
"""As a label it finds the Jobs that are marked, and as an annotation it holds the mark."""
_AT_ONCE = 16
_REMEDIES: dict[int, str] = {
    HTTPStatus.FORBIDDEN: "; give its account the role wattkeep-job-agent",
    HTTPStatus.CONFLICT: "; someone else wrote first",
    HTTPStatus.TOO_MANY_REQUESTS: "; a disruption budget may forbid it",
}


class _FailureRule(msgspec.Struct, rename="camel"):
    action: str = ""
    on_pod_conditions: list[dict[str, str]] | None = None


class _FailurePolicy(msgspec.Struct):
    rules: list[_FailureRule] = []


class _JobSpec(msgspec.Struct, rename="camel"):
    suspend: bool = False
    pod_failure_policy: _FailurePolicy | None = None

    @property
    def bears_eviction(self) -> bool:
        """Otherwise each evicted pod counts against `backoffLimit`, and may fail it for good."""
        return any(
            rule.action == "Ignore" and condition.get("type") == "DisruptionTarget"
            for rule in (self.pod_failure_policy.rules if self.pod_failure_policy else ())
            for condition in rule.on_pod_conditions or ()
        )


class _BatchJob(KubernetesObject):
    spec: _JobSpec = msgspec.field(default_factory=_JobSpec)


class KubernetesActuator:
    name = "Kubernetes"

    def __init__(self, config: KubernetesConfig, place: str) -> None:
        """Nothing is contacted. Raises InputError."""
        self._source, self._nodes = KubernetesJobs(config, place), watched_nodes(place)
        self._api = self._source.api
        self._pods: dict[str, list[Pod]] = {}
        self._marked: dict[str, _BatchJob] = {}
        self._spent: Counter[str] = Counter()

    async def read(self) -> SchedulerState:
        records = await self._source.read(self._nodes)
        marked = await self._list(_BatchJob, "/apis/batch/v1/jobs", labelSelector=SHED)
        self._marked = {f"{x.metadata.namespace}/{x.metadata.name}": x for x in marked}
        pods = {
            (x.metadata.namespace, x.metadata.name): x for x in self._source.pods.by_id.values()
        }
        self._pods, self._spent, jobs = {}, Counter(), {}
        for record in records:
            own = (pods[record.pod[1], name] for name in record.labels if record.pod)
            staying = self._pods[record.name] = [
                x for x in own if not x.metadata.deletion_timestamp
            ]
            if staying:
                jobs[record.name] = SeenJob(record.name, record.hosts, True, None, record)
        for name, job in self._marked.items():
            mark = Mark.found_in(job.metadata.annotations.get(SHED, ""))
            jobs[name] = SeenJob(name, (), not job.spec.suspend, mark)
        nodes = {each.metadata.name: _closed_until(each) for each in self._nodes.by_id.values()}
        closed = {name: until for name, until in nodes.items() if until is not None}
        return SchedulerState(nodes, closed, jobs.values())

    async def close_nodes(self, until: Mapping[str, float]) -> None:
        turns = asyncio.Semaphore(_AT_ONCE)

        async def patch(client: HttpClient, node: KubernetesNode) -> None:
            name = node.metadata.name
            taints = [each for each in node.spec.taints if each.get("key") != TAINT]
            if name in until:
                taints.append({"key": TAINT, "value": f"{until[name]:.0f}", "effect": "NoSchedule"})
            async with turns:
                await _patch(client, f"/api/v1/nodes/{name}", node.metadata, {"taints": taints})

        nodes = self._nodes.by_id.values()
        changed = [each for each in nodes if _closed_until(each) != until.get(each.metadata.name)]
        async with self._api.connected() as client:
            await all_to_their_end(*(patch(client, each) for each in changed))

    async def warn(self, job: str, method: ShedMethod, mark: Mark) -> None:
        pods = self._pods[job]
        namespace = pods[0].metadata.namespace
        owner = None if method is ShedMethod.EVICT else _owning_job(job, pods)
        if method is ShedMethod.SUSPEND and owner is None:
            raise InputError("only a batch Job can be suspended; give its class `shed: evict`")
        owners = [x for name in _batch_owners(pods) for x in await self._find(namespace, name)]
        if owner is None and not all(each.spec.bears_eviction for each in owners):
            raise InputError(
                "eviction could fail its batch Job for good; give that Job a podFailurePolicy "
                "that ignores DisruptionTarget"
            )
        path = f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"
        spend_budgets(await self._list(DisruptionBudget, path), pods, self._spent)
        if owner is None:
            await self._evict(pods, max(math.ceil(mark.due - time.time()), 1))
            return
        for found in owners:
            if found.metadata.name == owner and not found.spec.suspend:
                await self._write(found, Mark(Phase.STOPPED, mark.due, mark.until), suspend=True)

    async def stop(self, job: str, method: ShedMethod) -> None:
        """The warning has done it."""

    async def set_mark(self, job: str, mark: Mark) -> None:
        await self._write(self._marked[job], mark)

    async def release(self, job: str, resume: bool) -> None:
        await self._write(self._marked[job], None, **({"suspend": False} if resume else {}))

    async def _evict(self, pods: list[Pod], grace_s: int) -> None:
        async with self._api.connected() as client:
            for names in (each.metadata for each in pods):
                eviction = {
                    "apiVersion": "policy/v1",
                    "kind": "Eviction",
                    "metadata": {"name": names.name, "namespace": names.namespace},
                    "deleteOptions": {
                        "gracePeriodSeconds": grace_s,
                        "preconditions": {"uid": names.uid},
                    },
                }
                path = f"/api/v1/namespaces/{names.namespace}/pods/{names.name}/eviction"
                await _send(client, "POST", path, eviction, "application/json")

    async def _write(self, job: _BatchJob, mark: Mark | None, **spec: bool) -> None:
        names = job.metadata
        path = f"/apis/batch/v1/namespaces/{names.namespace}/jobs/{names.name}"
        marks = {"labels": {SHED: mark and "true"}, "annotations": {SHED: mark and str(mark)}}
        async with self._api.connected() as client:
            await _patch(client, path, names, spec, marks)

    async def _find(self, namespace: str, name: str) -> list[_BatchJob]:
        path = f"/apis/batch/v1/namespaces/{namespace}/jobs"
        return await self._list(_BatchJob, path, fieldSelector=f"metadata.name={name}")

    async def _list(self, kind: type[T], path: str, **selector: str) -> list[T]:
        found = Watched(kind, path, selector, self._api.place)
        async with self._api.connected() as client:
            await found.list_anew(client)
        return list(found.by_id.values())


def _closed_until(node: KubernetesNode) -> float | None:
    """A taint of ours whose value is no time has lapsed."""
    for taint in node.spec.taints:
        if taint.get("key") == TAINT:
            return int(value) if (value := str(taint.get("value"))).isdecimal() else 0
    return None


def _owning_job(job: str, pods: list[Pod]) -> str | None:
    """The batch Job that is all of this gang. The controller of a wider one would resume it."""
    namespace = pods[0].metadata.namespace
    return next((name for name in _batch_owners(pods) if job == f"{namespace}/{name}"), None)


def _batch_owners(pods: list[Pod]) -> set[str]:
    owners = (each for pod in pods for each in pod.metadata.owner_references)
    return {each.name for each in owners if (each.api_version, each.kind) == ("batch/v1", "Job")}


async def _patch(
    client: HttpClient,
    path: str,
    read: Metadata,
    spec: Mapping[str, Any],
    marks: Mapping[str, Any] | None = None,
) -> None:
    body = {"metadata": {"resourceVersion": read.resource_version, **(marks or {})}, "spec": spec}
    await _send(client, "PATCH", path, body, "application/merge-patch+json")


async def _send(client: HttpClient, method: str, path: str, body: object, media: str) -> None:
    """What is gone needs nothing more."""
    status, _ = await client.send(method, path, msgspec.json.encode(body), media)
    if status not in (HTTPStatus.OK, HTTPStatus.CREATED, HTTPStatus.NOT_FOUND):
        remedy = _REMEDIES.get(status, "")
        raise InputError(f"to {method} {path}, the API answered {status}{remedy}")
