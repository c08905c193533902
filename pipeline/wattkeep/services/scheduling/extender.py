"""Answers a Kubernetes scheduler: which nodes have power for a pod, and which is best.

With no fresh word from the site it refuses nothing, so pods are still scheduled. It refuses nothing
to a pod that asks for no GPU, nor a node that the site lacks.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence

import numpy as np

from wattkeep.ingest.inventory.jobs.pods import Pod
from wattkeep.ingest.sources.kubernetes.api import KubernetesApi, Watched
from wattkeep.ingest.sources.kubernetes.nodes import placement_task, watched_nodes
from wattkeep.model.arrays import I64
from wattkeep.model.messages.commands import OPEN
from wattkeep.model.topology.room_layout import RoomLayout
from wattkeep.planning.placement.weights import Weights
from wattkeep.schema.settings import Settings
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.scheduling.feed import JobFeed
from wattkeep.services.scheduling.headroom import Headroom
from wattkeep.services.scheduling.live_cluster import LiveCluster
from wattkeep.system.retry import reconnect_forever
from wattkeep.system.tasks import all_to_their_end

BEST_SCORE = 10
_NO_RACK = -1
_BOUND_PODS = {"fieldSelector": "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"}
_GUESS_S = 10.0
"""A pod counts on the node that was scored best until the API says where it went, or this long."""
_PREEMPTION_S, _MOST_PREEMPTORS = 600.0, 256
_PAUSE_S = 0.1


class Extender:
    def __init__(
        self, layout: RoomLayout, settings: Settings, weights: Weights, feed: JobFeed
    ) -> None:
        self._layout, self._settings, self._feed = layout, settings, feed
        self._headroom = Headroom(layout, settings)
        self.cluster = LiveCluster(weights, self._gpu_watts)
        self._bound: Mapping[str, Pod] | None = None
        self._cleared: dict[str, tuple[float, frozenset[str]]] = {}
        """For each pod that others may be evicted for: until when, and on which nodes."""

    def refusals(self, pod: Pod, nodes: Sequence[str]) -> dict[str, str]:
        """Why each refused node is."""
        gpus, racks = placement_task(pod).gpus, self._racks(nodes)
        self._headroom.forget(pod.metadata.uid)
        limits = self._refusing(racks, gpus) if gpus else np.full(len(nodes), OPEN)
        until_s, cleared = self._cleared.get(pod.metadata.uid, (0, frozenset()))
        if time.monotonic() < until_s:
            limits[[name in cleared for name in nodes]] = OPEN
        # The scheduler asks for no score when one node is left.
        if len(passed := np.flatnonzero(limits == OPEN)) == 1:
            self._expect(pod, racks.item(passed[0]), _GUESS_S)
        names, pairs = self._layout.names, zip(nodes, limits.tolist(), strict=True)
        return {node: f"wattkeep: {names[at]} has no room" for node, at in pairs if at != OPEN}

    def scores(self, pod: Pod, nodes: Sequence[str]) -> list[int]:
        """By the rank of their costs. Only one node has the best, so that its room is kept."""
        task, racks = placement_task(pod), self._racks(nodes)
        if not (task.gpus and nodes):
            return [0] * len(nodes)
        self._headroom.forget(pod.metadata.uid)
        costs = self.cluster.costs(task, nodes)
        if command := self._feed.fresh(self._settings.lease.lease_s):
            rack_costs = self._headroom.costs(command, task.gpus)
            costs += np.append(rack_costs, rack_costs.max(initial=0))[racks]
        levels, rank = np.unique(costs.round(6), return_inverse=True)
        scores = np.round((BEST_SCORE - 1) * (1 - rank / max(len(levels) - 1, 1))).astype(np.int64)
        scores[best := rank.argmin()] = BEST_SCORE
        self._expect(pod, racks.item(best), _GUESS_S)
        return [*scores.tolist()]

    def worth_preempting(self, pod: Pod, victims: Mapping[str, Sequence[str]]) -> list[str]:
        """The nodes that would have room once their victims, given by id, are gone.

        The pod is never refused these later, whatever the readings do meanwhile.
        """
        gpus, nodes = placement_task(pod).gpus, list(victims)
        if not gpus:
            return nodes
        self._headroom.forget(pod.metadata.uid)
        freed = [sum(map(self._gpus_of, victims[node])) for node in nodes]
        added, racks = np.maximum(gpus - np.array(freed, np.int64), 0), self._racks(nodes)
        limits = np.full(len(nodes), OPEN)
        for count in np.unique(added).tolist():
            limits[added == count] = self._refusing(racks[added == count], count)
        kept = [node for node, limit in zip(nodes, limits.tolist(), strict=True) if limit == OPEN]
        _, before = self._cleared.pop(pod.metadata.uid, (0, frozenset[str]()))
        self._cleared[pod.metadata.uid] = time.monotonic() + _PREEMPTION_S, before.union(kept)
        if len(self._cleared) > _MOST_PREEMPTORS:
            del self._cleared[next(iter(self._cleared))]
        return kept

    async def watch(self, api: KubernetesApi, metrics: ServiceMetrics) -> None:
        """Follow the cluster until cancelled."""
        nodes, pods = watched_nodes(api.place), Watched(Pod, "/api/v1/pods", _BOUND_PODS, api.place)

        async def session() -> None:
            while True:
                async with api.connected() as client:
                    await all_to_their_end(nodes.refresh(client), pods.refresh(client))
                self.see_bound(dict(pods.by_id))
                await self.cluster.follow(nodes.by_id.values(), pods.by_id)
                metrics.trouble("kubernetes", None)
                await asyncio.sleep(_PAUSE_S)

        metrics.trouble("kubernetes", "it has not been read yet")
        await reconnect_forever("kubernetes", session, metrics.trouble, longest_s=8)

    def see_bound(self, pods: Mapping[str, Pod]) -> None:
        """Those of the first list are drawing already."""
        before, self._bound = pods if self._bound is None else self._bound, pods
        for gone in before.keys() - pods.keys():
            self._headroom.forget(gone)
        for pod in (pods[new] for new in pods.keys() - before.keys()):
            self._cleared.pop(pod.metadata.uid, None)
            rack = self._racks([pod.spec.node_name]).item()
            self._expect(pod, rack, self._settings.scheduling.warm_up_s)

    def _gpus_of(self, uid: str) -> int:
        """A pod that was placed a moment ago is known only from its score."""
        pod = (self._bound or {}).get(uid)
        return placement_task(pod).gpus if pod else self._headroom.promised_gpus(uid)

    def _refusing(self, racks: I64, gpus: int) -> I64:
        if (command := self._feed.fresh(self._settings.lease.lease_s)) is None:
            return np.full(len(racks), OPEN)
        return np.append(self._headroom.refusing_limits(command, gpus), OPEN)[racks]

    def _expect(self, pod: Pod, rack: int, lasts_s: float) -> None:
        self._headroom.forget(pod.metadata.uid)
        if rack != _NO_RACK and (gpus := placement_task(pod).gpus):
            self._headroom.promise(pod.metadata.uid, rack, gpus, lasts_s)

    def _racks(self, nodes: Sequence[str]) -> I64:
        found = map(self._layout.find_rack, nodes)
        return np.array([_NO_RACK if each is None else each for each in found], np.int64)

    def _gpu_watts(self, node: str) -> tuple[float, float] | None:
        rack, headroom = self._layout.find_rack(node), self._headroom
        if rack is None or not headroom.full_w[rack]:
            return None
        return headroom.idle_w.item(rack), headroom.full_w.item(rack)
