"""A Kubernetes cluster as GFGD sees it, kept up with its nodes and the pods that are bound."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from wattkeep.ingest.inventory.jobs.pods import Pod
from wattkeep.ingest.sources.kubernetes.nodes import KubernetesNode, placement_node, placement_task
from wattkeep.model.arrays import F64
from wattkeep.model.tasks import WHOLE, Node, Task
from wattkeep.planning.placement.cluster import Choice, Cluster
from wattkeep.planning.placement.gfgd import Gfgd
from wattkeep.planning.placement.weights import Weights

_RELEARN_S = 600.0
"""How often the usual shapes of pods are taken anew."""
_FIRST_SHAPES = [Task(0, 0, gpus) for gpus in (1, 2, 4, 8)]


class _Placed:
    """One set of nodes, and the pods on them."""

    def __init__(self, nodes: Sequence[Node], pods: Mapping[str, Pod], weights: Weights) -> None:
        shapes = [task for task in map(placement_task, pods.values()) if task.gpus]
        self.cluster = Cluster(nodes, shapes or _FIRST_SHAPES)
        self.policy = Gfgd(self.cluster, weights)
        self.index = {name: each.index for name, each in self.cluster.by_name.items()}
        self._held: dict[str, tuple[Task, Choice] | None] = {}
        self.follow(pods)

    def follow(self, pods: Mapping[str, Pod]) -> None:
        for gone in self._held.keys() - pods.keys():
            if held := self._held.pop(gone):
                self.cluster.release(*held)
        for new in pods.keys() - self._held.keys():
            self._held[new] = self._place(pods[new])

    def _place(self, pod: Pod) -> tuple[Task, Choice] | None:
        if (node := self.cluster.by_name.get(pod.spec.node_name)) is None:
            return None
        # A node can hold more than it offers, as when one of its GPUs has failed.
        asked = placement_task(pod)
        gpus = [i for i, free in enumerate(node.free) if free == WHOLE][: asked.gpus]
        task = Task(min(asked.cpu_milli, node.cpu), min(asked.memory_mib, node.memory), len(gpus))
        self.cluster.place(task, choice := Choice(pod.spec.node_name, tuple(gpus), ""))
        return task, choice


class LiveCluster:
    def __init__(
        self, weights: Weights, gpu_watts: Callable[[str], tuple[float, float] | None]
    ) -> None:
        """`gpu_watts` gives the idle and full power of a node's GPUs, if the site knows them."""
        self._weights, self._gpu_watts = weights, gpu_watts
        self._offers: dict[str, dict[str, str]] = {}
        self._placed: _Placed | None = None
        self._relearn_s = 0.0

    async def follow(self, nodes: Collection[KubernetesNode], pods: Mapping[str, Pod]) -> None:
        offers = {each.metadata.name: each.status.allocatable for each in nodes}
        if offers != self._offers or time.monotonic() > self._relearn_s:
            self._offers, self._relearn_s = offers, time.monotonic() + _RELEARN_S
            # In a thread, so that the scheduler is answered meanwhile.
            self._placed = await asyncio.to_thread(self._build, nodes, pods)
        elif self._placed:
            self._placed.follow(pods)

    def costs(self, task: Task, names: Sequence[str]) -> F64:
        """A node that is not known, or does not seem to have room, costs as much as the dearest."""
        costs = np.full(len(names), np.inf)
        if placed := self._placed:
            at = np.array([placed.index.get(name, -1) for name in names], np.int64)
            costs[at >= 0] = placed.policy.costs(task, at[at >= 0])
        known = np.isfinite(costs)
        return np.where(known, costs, costs[known].max() if known.any() else 0)

    def _build(self, nodes: Collection[KubernetesNode], pods: Mapping[str, Pod]) -> _Placed | None:
        every = (placement_node(each, self._gpu_watts(each.metadata.name)) for each in nodes)
        with_gpus = [each for each in every if each.gpus]
        return _Placed(with_gpus, pods, self._weights) if with_gpus else None
