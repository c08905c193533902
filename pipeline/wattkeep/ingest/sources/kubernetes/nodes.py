"""Kubernetes' nodes, and the amounts in which they and their pods are measured."""

import math
import re
from typing import Any

import msgspec

from wattkeep.ingest.inventory.jobs.pods import WHOLE_GPU, KubernetesObject, Pod, asked_gpus
from wattkeep.ingest.sources.kubernetes.api import Watched
from wattkeep.model.tasks import MAX_GPUS, WHOLE, Node, Task

_QUANTITY = re.compile(r"([0-9]{1,20}(?:\.[0-9]*)?(?:[eE][+-]?[0-9]{1,2})?)([a-zA-Z]{0,2})")
_SUFFIXES = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1.0}
_SUFFIXES |= {name: 1000.0**power for power, name in enumerate("kMGTPE", 1)}
_SUFFIXES |= {f"{name}i": 1024.0**power for power, name in enumerate("KMGTPE", 1)}
_MIB, _MOST = 2**20, 2**40


class _NodeSpec(msgspec.Struct):
    taints: list[dict[str, Any]] = []


class _NodeStatus(msgspec.Struct):
    allocatable: dict[str, str] = {}


class KubernetesNode(KubernetesObject):
    spec: _NodeSpec = msgspec.field(default_factory=_NodeSpec)
    status: _NodeStatus = msgspec.field(default_factory=_NodeStatus)


def watched_nodes(place: str) -> Watched[KubernetesNode]:
    return Watched(KubernetesNode, "/api/v1/nodes", {}, place)


def quantity(text: str | None) -> float:
    """Like `500m` or `16Gi`. Zero for none, and for what the API would not have accepted."""
    found = _QUANTITY.fullmatch(text or "")
    return float(found[1]) * _SUFFIXES.get(found[2], 0) if found else 0.0


def placement_node(node: KubernetesNode, gpu_watts: tuple[float, float] | None) -> Node:
    own = node.status.allocatable
    gpus = sum(int(quantity(own[name])) for name in own if WHOLE_GPU.fullmatch(name))
    amounts = _amounts(quantity(own.get("cpu")), quantity(own.get("memory")))
    return Node(node.metadata.name, *amounts, min(gpus, MAX_GPUS), gpu_watts=gpu_watts)


def placement_task(pod: Pod) -> Task:
    """A part of a GPU counts as a whole one, and so does a resource claim."""
    asked = [each.resources.limits | each.resources.requests for each in pod.spec.containers]
    cpus, memory = (sum(quantity(each.get(name)) for each in asked) for name in ("cpu", "memory"))
    gpus = math.ceil(round(asked_gpus(pod), 6)) or len(pod.spec.resource_claims)
    return Task(*_amounts(cpus, memory), min(gpus, MAX_GPUS))


def _amounts(cpus: float, memory_bytes: float) -> tuple[int, int]:
    return round(min(cpus * WHOLE, _MOST)), round(min(memory_bytes / _MIB, _MOST))
