"""GFGD online: the weights for the present load, over a few candidates.

Each request keeps a pool of 16 nodes that have room for it. A cursor goes round the nodes to refill
it, sifting each stretch for cheap GPUs, and the worst few make way after each decision. A cost is
kept until its node changes. Once a lap has found nothing more, only nodes that have been freed
since are looked at. So a decision's time does not grow with the cluster, but for one lap when a
request first finds it full.
"""

from bisect import bisect_right
from collections.abc import Callable
from itertools import islice
from typing import TypeAlias

import numpy as np

from wattkeep.model.arrays import F64, I64
from wattkeep.model.tasks import WHOLE, Task
from wattkeep.planning.placement.cluster import (
    SOCKET_FULL_W,
    SOCKET_IDLE_W,
    SOCKET_MILLI,
    Choice,
    Cluster,
    NodeState,
)
from wattkeep.planning.placement.scans import tightest_gpus
from wattkeep.planning.placement.weights import Weights

Caution: TypeAlias = Callable[[NodeState, float], float]
"""What else it costs to add so many watts to a node, in the weights' units."""
_Offer: TypeAlias = tuple[float, int, int, int, float, float, float]
"""Cost, node, its version, the GPU; then the rise in fragmentation, watts and risk."""

_POOL = 16
_SIFTED = 32
_FIRST_STRETCH = 256
_MAX_POOLS = 4096
_SOCKET_W = SOCKET_FULL_W - SOCKET_IDLE_W
_WHY = (
    "the cheapest of {} candidates at {:.0%} load: fragmentation changes by {:+.2f} GPUs, power by "
    "{:+.0f} W and risk by {:+.1f}"
)


class _Pool:
    __slots__ = ("ahead", "cursor", "level", "offers", "seen_releases", "unsearched")

    def __init__(self, nodes: int, releases: int) -> None:
        self.offers: dict[int, _Offer] = {}
        self.ahead: list[int] = []
        """Nodes that had room when the cursor passed them, the next one last."""
        self.cursor = self.level = 0
        self.unsearched = nodes
        """How far the cursor must go before it can be said that no other node has room."""
        self.seen_releases = releases


class Gfgd:
    def __init__(self, cluster: Cluster, weights: Weights, caution: Caution | None = None) -> None:
        self._cluster, self._caution = cluster, caution
        self._bounds = [level.below for level in weights.levels[:-1]]
        self._levels = [
            (
                each.fragmentation / WHOLE,
                each.stranding / WHOLE,
                each.power / 100,
                each.risk / 10,
                each.turnover,
            )
            for each in weights.levels
        ]
        self._heat, self._per_fault = weights.risk.heat, 1 / weights.risk.faults_to_double
        self._pools: dict[object, _Pool] = {}

    def choose(self, task: Task) -> Choice | None:
        cluster, node_states = self._cluster, self._cluster.node_states
        load = cluster.allocated / cluster.capacity
        level = bisect_right(self._bounds, load)
        pool = self._pools.get(task.request) or self._new_pool(task)
        offers, stale = pool.offers, level != pool.level
        pool.level = level
        for i in [i for i, offer in offers.items() if stale or offer[2] != node_states[i].version]:
            del offers[i]
            self._consider(node_states[i], task, pool)
        if len(offers) < _POOL:
            self._refill(pool, task)
        if not offers:
            return None

        turnover, caution = self._levels[level][-1], self._caution
        if caution:
            turnover = max(turnover, _POOL // 4)
            ranked = sorted(
                offers.values(), key=lambda o: (o[0] + caution(node_states[o[1]], o[5]), o[1])
            )
        else:
            ranked = sorted(offers.values())
        _, index, _, gpu, rise, added_w, risk = ranked[0]
        if turnover and len(ranked) == _POOL:
            for offer in ranked[-turnover:]:
                del offers[offer[1]]
            pool.unsearched = len(node_states)
        node_state, why = node_states[index], _WHY
        figures: tuple[float, ...] = len(ranked), load, rise / WHOLE, added_w, risk
        if caution:
            why, figures = (
                why + "; the site adds {:.2f} to its cost",
                (*figures, caution(node_state, added_w)),
            )
        gpus = (gpu,) if task.gpus == 1 else tightest_gpus(node_state, task) if task.gpus else ()
        return Choice(node_state.node.name, gpus, why, figures)

    def costs(self, task: Task, nodes: I64) -> F64:
        """What `_consider` would find on each of these nodes, for a task that takes whole GPUs.

        It is for a scheduler that has every node scored. A node with no room costs infinitely much.
        """
        cluster, tables = self._cluster, self._cluster.fragmentation
        cpu, gpus, taken = task.cpu_milli, task.gpus, task.gpus * WHOLE
        weights = self._levels[bisect_right(self._bounds, cluster.load)]
        free_cpu, whole, total = cluster.cpu[nodes], cluster.whole[nodes], cluster.free_total[nodes]
        row = cluster.model[nodes] * tables.rows_per_model
        row += np.searchsorted(tables.cpu_levels, free_cpu - cpu, "right")
        usable = tables.by_free[row[:, None], cluster.free[nodes]].sum(axis=1)
        usable += (
            tables.by_whole[row, np.maximum(whole - gpus, 0)] - gpus * tables.by_free[row, WHOLE]
        )
        rise = total - taken - usable - cluster.fragments[nodes]
        short = total - free_cpu * tables.gpu_per_cpu
        stranded = np.maximum(short - taken + cpu * tables.gpu_per_cpu, 0) - np.maximum(short, 0)

        states = map(cluster.node_states.__getitem__, nodes.tolist())
        tasks, count = np.array([each.tasks for each in states]), cluster.gpus[nodes]
        unused, busy = free_cpu - cluster.cpu_milli[nodes], count - whole
        added_w = (unused // SOCKET_MILLI - (unused - cpu) // SOCKET_MILLI) * _SOCKET_W
        added_w = added_w + gpus * cluster.busy_gpu_w[nodes]
        hotter = ((tasks + 1) * (busy + gpus) ** 2 - tasks * busy**2) / np.maximum(count, 1) ** 2
        risk = (1 + cluster.faults[nodes] * self._per_fault) * (1 + self._heat * hotter)
        cost = np.dot(weights[:4], [rise, stranded, added_w, risk])
        return np.where(np.isin(nodes, cluster.fitting(task)), cost, np.inf)

    def _new_pool(self, task: Task) -> _Pool:
        if len(self._pools) >= _MAX_POOLS:
            del self._pools[next(iter(self._pools))]
        pool = self._pools[task.request] = _Pool(
            len(self._cluster.node_states), self._cluster.releases
        )
        return pool

    def _refill(self, pool: _Pool, task: Task) -> None:
        cluster, offers, nodes = self._cluster, pool.offers, len(self._cluster.node_states)
        freed, pool.seen_releases = cluster.releases - pool.seen_releases, cluster.releases
        if freed and (pool.unsearched > 0 or freed > len(cluster.released)):
            pool.unsearched = nodes
        elif freed:
            pool.ahead += {
                node_state.index for node_state in islice(reversed(cluster.released), freed)
            }
        stretch = _FIRST_STRETCH
        while len(offers) < _POOL and (pool.ahead or pool.unsearched > 0):
            if not pool.ahead:
                start, stop = pool.cursor, min(pool.cursor + stretch, nodes)
                found = cluster.fitting(task, start, stop)
                pool.cursor, pool.unsearched = stop % nodes, pool.unsearched - (stop - start)
                if len(found) > _SIFTED and self._levels[pool.level][-1]:
                    found, pool.unsearched = self._sifted(found, task, pool.level), nodes
                pool.ahead = found[::-1].tolist()
                stretch *= 4
            elif (index := pool.ahead.pop()) not in offers:
                self._consider(cluster.node_states[index], task, pool)

    def _sifted(self, nodes: I64, task: Task, level: int) -> I64:
        """Those that look cheapest by their GPUs' power and their faults alone."""
        cluster, (_, _, for_power, for_risk, _) = self._cluster, self._levels[level]
        woken = task.gpus * (cluster.shareable[nodes] < task.gpu_milli)
        cost = for_power * woken * cluster.busy_gpu_w[nodes]
        cost += for_risk * self._per_fault * self._heat * cluster.faults[nodes]
        return np.asarray(nodes[cost.argsort(kind="stable")[:_SIFTED]])

    def _consider(self, node_state: NodeState, task: Task, pool: _Pool) -> None:
        """The one hot path, so the tables and the power model are read in place."""
        cpu, memory, gpus, milli, models = task.request
        left, free, whole = node_state.cpu - cpu, node_state.free, node_state.whole
        if (
            left < 0
            or node_state.memory < memory
            or (models and node_state.node.model not in models)
        ):
            return
        tables = self._cluster.fragmentation
        row = node_state.model * tables.rows_per_model + bisect_right(tables.cpu_levels, left)
        by_free, by_whole = tables.free_rows[row], tables.whole_rows[row]
        for_fragments, for_stranding, for_power, for_risk, _ = self._levels[pool.level]
        total = sum(free)
        base = total - gpus * milli - node_state.fragmented
        for each in free:
            base -= by_free[each]
        # FGD sees only the next task, so it lets CPU run out long before the last GPU is taken.
        short = total - node_state.cpu * tables.gpu_per_cpu
        shorter = short - gpus * milli + cpu * tables.gpu_per_cpu
        stranding = for_stranding * ((shorter if shorter > 0 else 0) - (short if short > 0 else 0))

        gpu_count, tasks = len(free) or 1, node_state.tasks
        busy, proneness = len(free) - whole, 1 + node_state.faults * self._per_fault
        heat = self._heat / (gpu_count * gpu_count)
        unused = node_state.cpu - node_state.node.cpu_milli
        cpu_w = (unused // SOCKET_MILLI - (unused - cpu) // SOCKET_MILLI) * _SOCKET_W
        best: _Offer | None = None
        for room in set(free) if gpus == 1 else (WHOLE,) if whole >= gpus else ():
            if room < milli:
                continue
            woken = gpus if room == WHOLE else 0
            rise = base + gpus * (by_free[room] - by_free[room - milli]) - by_whole[whole - woken]
            added_w = cpu_w + woken * node_state.busy_gpu_w
            hotter = (tasks + 1) * (busy + woken) ** 2 - tasks * busy * busy
            risk = proneness * (1 + heat * hotter)
            cost = stranding + for_fragments * rise + for_power * added_w + for_risk * risk
            if best is None or cost < best[0]:
                gpu = free.index(room) if gpus else 0
                best = cost, node_state.index, node_state.version, gpu, rise, added_w, risk
        if best:
            pool.offers[node_state.index] = best
