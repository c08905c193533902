"""The policies that look at every node: `random`, `best-fit`, `pwr` and `fgd`."""

from typing import Protocol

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


class Policy(Protocol):
    def choose(self, task: Task) -> Choice | None:
        """None only if no node has room. It changes nothing: `Cluster.place` does that."""


def tightest_gpus(node_state: NodeState, task: Task) -> tuple[int, ...]:
    roomy = sorted(
        (free, gpu) for gpu, free in enumerate(node_state.free) if free >= task.gpu_milli
    )
    return tuple(gpu for _, gpu in roomy[: task.gpus])


class Random:
    def __init__(self, cluster: Cluster, seed: int = 0) -> None:
        self._cluster, self._rng = cluster, np.random.default_rng([seed, 1])

    def choose(self, task: Task) -> Choice | None:
        if not len(fitting := self._cluster.fitting(task)):
            return None
        node_state = self._cluster.node_states[fitting[self._rng.integers(len(fitting))]]
        roomy = [gpu for gpu, free in enumerate(node_state.free) if free >= task.gpu_milli]
        self._rng.shuffle(roomy)
        why = "drawn from the {} nodes that have room"
        return Choice(node_state.node.name, tuple(roomy[: task.gpus]), why, (len(fitting),))


class BestFit:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def choose(self, task: Task) -> Choice | None:
        cluster = self._cluster
        if not len(fitting := cluster.fitting(task)):
            return None
        left = cluster.cpu[fitting] / 128 + cluster.free_total[fitting] / 8
        node_state = cluster.node_states[fitting[left.argmin()]]
        why = "the fullest of {} nodes with room: {:g} cores and {:g} GPUs are free"
        figures = len(fitting), node_state.cpu / WHOLE, sum(node_state.free) / WHOLE
        return Choice(node_state.node.name, tightest_gpus(node_state, task), why, figures)


class Pwr:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._cpu = np.array([node_state.node.cpu_milli for node_state in cluster.node_states])

    def choose(self, task: Task) -> Choice | None:
        cluster = self._cluster
        if not len(fitting := cluster.fitting(task)):
            return None
        woken = task.gpus * (cluster.shareable[fitting] < task.gpu_milli)
        unused = cluster.cpu[fitting] - self._cpu[fitting]
        sockets = unused // SOCKET_MILLI - (unused - task.cpu_milli) // SOCKET_MILLI
        added_w = woken * cluster.busy_gpu_w[fitting] + sockets * (SOCKET_FULL_W - SOCKET_IDLE_W)
        node_state = cluster.node_states[fitting[added_w.argmin()]]
        why = "it adds {:.0f} W, the least of {} nodes with room"
        return Choice(
            node_state.node.name,
            tightest_gpus(node_state, task),
            why,
            (added_w.min(), len(fitting)),
        )


def _coarse(rise: F64) -> F64:
    """FGD's score. Its many ties send tasks to the first nodes, which keeps the last ones empty."""
    return np.asarray(np.floor(100 / (1 + np.exp(rise / WHOLE))))


class Fgd:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._levels = np.array(cluster.fragmentation.cpu_levels)

    def choose(self, task: Task) -> Choice | None:
        cluster = self._cluster
        if not len(fitting := cluster.fitting(task)):
            return None
        rise = self._rises(task, fitting)
        best = int(_coarse(rise.min(axis=1)).argmax())
        node_state, gpu = cluster.node_states[fitting[best]], int(_coarse(rise[best]).argmax())
        gpus = (gpu,) if 0 < task.gpu_milli < WHOLE else tightest_gpus(node_state, task)
        why = "fragmentation changes by {:+.2f} GPUs, and by no less on the {} nodes with room"
        return Choice(node_state.node.name, gpus, why, (rise[best, gpu] / WHOLE, len(fitting)))

    def _rises(self, task: Task, nodes: I64) -> F64:
        """For each node: a column for each GPU if the task takes a part of one, or else one."""
        cluster, tables, milli = self._cluster, self._cluster.fragmentation, task.gpu_milli
        level = self._levels.searchsorted(cluster.cpu[nodes] - task.cpu_milli, "right")
        row, free, whole = (
            cluster.model[nodes] * tables.rows_per_model + level,
            cluster.free[nodes],
            cluster.whole[nodes],
        )
        cells = free + row[:, None] * (WHOLE + 1)
        usable = tables.by_free.take(cells)
        rise = cluster.free_total[nodes] - task.gpus * milli - cluster.fragments[nodes]
        rise -= usable @ np.ones(free.shape[1])
        if not 0 < milli < WHOLE:
            rise += task.gpus * tables.by_free[row, WHOLE] - tables.by_whole[row, whole - task.gpus]
            return np.asarray(rise[:, None])
        still_whole = (whole + row * tables.by_whole.shape[1])[:, None] - (free == WHOLE)
        usable -= tables.by_free.take(cells - milli) + tables.by_whole.take(still_whole)
        # Far above any real rise, and small enough for `_coarse`.
        return np.where(free >= milli, rise[:, None] + usable, 500.0 * WHOLE)
