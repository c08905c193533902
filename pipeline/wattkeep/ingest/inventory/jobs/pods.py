"""Kubernetes' pods as jobs. Those of one gang are one job, since they slow down together."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec
from pydantic import ValidationError

from wattkeep.ingest.inventory.jobs.record import JobRecord, printable_name
from wattkeep.ingest.inventory.jobs.slurm_gres import SLICES_PER_GPU
from wattkeep.model.jobs import LOWEST_PRIORITY
from wattkeep.model.topology.job_classes import JobTerms

# The labels or annotations that name a gang, from the widest kind to the narrowest.
_GANGS = {
    "jobset": ("jobset.sigs.k8s.io/jobset-name",),
    "lws": ("leaderworkerset.sigs.k8s.io/name", "leaderworkerset.sigs.k8s.io/group-index"),
    "kubeflow": ("training.kubeflow.org/job-name",),
    "kueue": ("kueue.x-k8s.io/pod-group-name",),
    "volcano": ("scheduling.k8s.io/group-name",),
    "job": ("batch.kubernetes.io/job-name",),
}
_TERMS = "weight", "max_slowdown", "speed_curve", "min_cap"
WHOLE_GPU = re.compile(r"(?:nvidia|amd)\.com/gpu")
_MIG_SLICE = re.compile(r"nvidia\.com/mig-([1-7])g\.[0-9]+gb.*")
_GPU_DRIVERS = "gpu.nvidia.com", "gpu.amd.com"
_MADE_OF_A_LIMIT = "resource.kubernetes.io/extended-resource-claim"
_LONGEST_NAME = 253
_WHOLE_DEVICE = re.compile(r"gpu-([0-9]{1,4})")


class Owner(msgspec.Struct, rename="camel"):
    api_version: str = ""
    kind: str = ""
    name: str = ""


class Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[Owner] = []
    deletion_timestamp: str | None = None


class KubernetesObject(msgspec.Struct):
    metadata: Metadata


class _Resources(msgspec.Struct):
    limits: dict[str, str] = {}
    requests: dict[str, str] = {}


class _Container(msgspec.Struct):
    resources: _Resources = msgspec.field(default_factory=_Resources)


class _PodSpec(msgspec.Struct, rename="camel"):
    node_name: str = ""
    priority: int = 0
    priority_class_name: str = ""
    containers: list[_Container] = []
    resource_claims: list[dict[str, Any]] = []


class Pod(KubernetesObject):
    spec: _PodSpec = msgspec.field(default_factory=_PodSpec)


class _Device(msgspec.Struct, rename="camel"):
    driver: str
    device: str
    admin_access: bool | None = None
    """Monitors claim GPUs in this way, beside the jobs that use them."""


class _Devices(msgspec.Struct):
    results: list[_Device] = []


class _Allocation(msgspec.Struct):
    devices: _Devices = msgspec.field(default_factory=_Devices)


class _ClaimStatus(msgspec.Struct, rename="camel"):
    allocation: _Allocation = msgspec.field(default_factory=_Allocation)
    reserved_for: list[Metadata] = []


class ResourceClaim(KubernetesObject):
    status: _ClaimStatus = msgspec.field(default_factory=_ClaimStatus)


def pod_jobs(
    pods: Iterable[Pod], claims: Iterable[ResourceClaim], report: Callable[[str], None]
) -> list[JobRecord]:
    """From the running pods. `report` is told of each annotation that cannot be used."""
    devices: dict[str, list[_Device]] = defaultdict(list)
    for claim in claims:
        # The scheduler makes such a claim of a pod's limit, which is counted already.
        if _MADE_OF_A_LIMIT in claim.metadata.annotations:
            continue
        results = claim.status.allocation.devices.results
        gpus = [each for each in results if each.driver in _GPU_DRIVERS and not each.admin_access]
        for user in claim.status.reserved_for:
            devices[user.uid] += gpus
    gangs: dict[tuple[str, str, str], list[Pod]] = defaultdict(list)
    for pod in sorted(pods, key=lambda each: each.metadata.name):
        if pod.spec.node_name and (asked_gpus(pod) or devices[pod.metadata.uid]):
            gangs[pod.metadata.namespace, *_gang(pod.metadata)].append(pod)
    records: dict[str, JobRecord] = {}
    for (namespace, gang, kind), members in sorted(gangs.items()):
        name = printable_name(f"{namespace}/{gang}")
        name = f"{name}.{kind}" if name in records else name
        records[name] = _record(name, members, devices, report)
    return list(records.values())


def _gang(pod: Metadata) -> tuple[str, str]:
    """Its name and its kind. A pod of none is its own."""
    marks = pod.annotations | pod.labels
    for kind, keys in _GANGS.items():
        if all(marks.get(key) for key in keys):
            return "-".join(marks[key] for key in keys)[:_LONGEST_NAME], kind
    return pod.name, "pod"


def asked_gpus(pod: Pod) -> float:
    """From a device plugin. A MIG slice is a part of one, and a time slice counts as the least."""
    total = 0.0
    for container in pod.spec.containers:
        for resource, count in container.resources.limits.items():
            if count.isdecimal() and WHOLE_GPU.fullmatch(resource):
                total += int(count)
            elif count.isdecimal() and (size := _MIG_SLICE.fullmatch(resource)):
                total += int(count) * int(size[1]) / SLICES_PER_GPU
            elif resource == "nvidia.com/gpu.shared" and count != "0":
                total += 1 / SLICES_PER_GPU
    return total


def _record(
    name: str,
    pods: Sequence[Pod],
    devices: Mapping[str, Sequence[_Device]],
    report: Callable[[str], None],
) -> JobRecord:
    asked: dict[str, float] = defaultdict(float)
    claimed: dict[str, set[str]] = defaultdict(set)
    for pod in pods:
        asked[pod.spec.node_name] += asked_gpus(pod)
        claimed[pod.spec.node_name].update(each.device for each in devices[pod.metadata.uid])
    indices = {}
    for host, names in claimed.items():
        numbers = [int(found[1]) for each in names if (found := _WHOLE_DEVICE.fullmatch(each))]
        if len(numbers) == len(names) and not asked[host]:
            indices[host] = tuple(sorted(numbers))
    top = max(pods, key=lambda each: each.spec.priority)
    terms = _annotated(name, pods, report)
    return JobRecord(
        name,
        priority=max(top.spec.priority, LOWEST_PRIORITY + 1),
        min_cap_w=round(terms.pop("min_cap", 0)),
        hosts={
            host: math.ceil(round(gpus, 6)) + len(claimed[host]) for host, gpus in asked.items()
        },
        sharing=terms,
        pod=(top.spec.priority_class_name, top.metadata.namespace),
        gpu_indices=indices,
        has_slices=any(round(each, 6) % 1 for each in asked.values()),
        labels=tuple(pod.metadata.name for pod in pods),
    )


def _annotated(name: str, pods: Sequence[Pod], report: Callable[[str], None]) -> dict[str, Any]:
    """Each term from the first pod that has it. A bad one must not cost the job the others."""
    terms = {}
    for term in _TERMS:
        key = f"wattkeep/{term.replace('_', '-')}"
        if text := next(filter(None, (pod.metadata.annotations.get(key) for pod in pods)), None):
            try:
                terms[term] = getattr(JobTerms.model_validate({term: text}), term)
            except ValidationError as error:
                report(
                    f"{name}: its annotation {key} is not used: {error.errors()[0]['msg'][:200]}"
                )
    return terms
