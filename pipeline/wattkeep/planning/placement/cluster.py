"""What is free on each node. Policies read it, and only `place` and `release` change it.

Each node is kept twice: as an object, for policies that look at a few, and as a row of arrays, for
those that scan them all. Nodes stand in one seeded random order, in which ties are broken.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wattkeep.model.arrays import I64, Bools
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.tasks import UNKNOWN_GPU_WATTS, WHOLE, Node, Task, known_watts
from wattkeep.planning.placement.fragmentation import Fragmentation

# A CPU has 16 cores of two threads, and draws all its power once any of them is allocated.
SOCKET_MILLI = 32 * WHOLE
SOCKET_IDLE_W, SOCKET_FULL_W = 15, 120
_DOWN = -1
_RELEASES_KEPT = 256


class Choice(NamedTuple):
    node: str
    gpus: tuple[int, ...]
    why: str
    """A format for `figures`, so that a choice that nobody asks about costs no text."""
    figures: tuple[float, ...] = ()

    @property
    def reason(self) -> str:
        return self.why.format(*self.figures)


@dataclass(slots=True, eq=False)
class NodeState:
    """One node as it is now."""

    index: int
    node: Node
    model: int
    busy_gpu_w: float
    """What a GPU draws above idle once any of it is allocated."""
    cpu: int
    memory: int
    free: list[int]
    whole: int
    faults: float
    fragmented: float = 0.0
    tasks: int = 0
    version: int = 0
    """Rises with every change, so that what was worked out for it can be kept until then."""

    @property
    def added_w(self) -> float:
        """Above its idle power."""
        sockets = -((self.cpu - self.node.cpu_milli) // SOCKET_MILLI) if self.tasks else 0
        busy = len(self.free) - self.whole
        return busy * self.busy_gpu_w + sockets * (SOCKET_FULL_W - SOCKET_IDLE_W)


class Cluster:
    def __init__(self, nodes: Sequence[Node], typical: Iterable[Task], seed: int = 0) -> None:
        """`typical` are tasks like those to come. Fragmentation is measured against them."""
        if not any(node.gpus for node in nodes):
            raise InputError("the cluster has no GPU")
        self.models = sorted({node.model for node in nodes})
        most = max(node.gpus for node in nodes)
        self.fragmentation = Fragmentation(typical, self.models, most)
        self.node_states: list[NodeState] = []
        self.power_w = 0.0
        for index, at in enumerate(np.random.default_rng(seed).permutation(len(nodes)).tolist()):
            node = nodes[at]
            idle_w, full_w = node.gpu_watts or known_watts(node.model) or UNKNOWN_GPU_WATTS
            own = node.cpu_milli, node.memory_mib, [WHOLE] * node.gpus, node.gpus, node.faults or 0
            self.node_states.append(
                NodeState(index, node, self.models.index(node.model), full_w - idle_w, *own)
            )
            self.power_w += node.gpus * idle_w - SOCKET_IDLE_W * (-node.cpu_milli // SOCKET_MILLI)
        self.by_name = {node_state.node.name: node_state for node_state in self.node_states}
        if len(self.by_name) < len(nodes):
            raise InputError("two nodes have the same name")
        self.capacity = WHOLE * sum(node.gpus for node in nodes)
        self.allocated, self.fragmented = 0, 0.0
        self.watchers: list[Callable[[NodeState, float], None]] = []
        """Each is told of every change in a node's power."""
        self.releases = 0
        self.released: deque[NodeState] = deque(maxlen=_RELEASES_KEPT)
        """The nodes of the latest releases and repairs, of which there have been `releases`."""
        self.model: I64 = np.array([node_state.model for node_state in self.node_states])
        self.gpus: I64 = np.array([each.node.gpus for each in self.node_states])
        self.cpu_milli: I64 = np.array([each.node.cpu_milli for each in self.node_states])
        self.cpu, self.memory, self.whole, self.roomiest, self.free_total = np.zeros(
            (5, len(nodes)), np.int64
        )
        self.free: I64 = np.zeros((len(nodes), most), np.int64)
        self.fragments, self.faults = np.zeros((2, len(nodes)))
        self.busy_gpu_w = np.array([node_state.busy_gpu_w for node_state in self.node_states])
        self.shareable: I64 = np.zeros(len(nodes), np.int64)
        """The most that is free on a GPU which is in use."""
        self._allowed: dict[frozenset[str], Bools] = {}
        for node_state in self.node_states:
            self._changed(node_state)

    @property
    def load(self) -> float:
        return self.allocated / self.capacity

    def fits(self, seat: NodeState, task: Task) -> bool:
        """Whether a node has room for the task. `seat` keeps its released name."""
        return (
            seat.cpu >= task.cpu_milli
            and seat.memory >= task.memory_mib
            and (
                seat.whole >= task.gpus
                or (task.gpus == 1 and max(seat.free, default=0) >= task.gpu_milli)
            )
            and (not task.models or seat.node.model in task.models)
        )

    def fitting(self, task: Task, start: int = 0, stop: int | None = None) -> I64:
        """Of the nodes from `start` to `stop`."""
        span = slice(start, stop)
        fit = (self.cpu[span] >= task.cpu_milli) & (self.memory[span] >= task.memory_mib)
        if task.gpus == 1:
            fit &= self.roomiest[span] >= task.gpu_milli
        elif task.gpus:
            fit &= self.whole[span] >= task.gpus
        if task.models:
            if task.models not in self._allowed:
                self._allowed[task.models] = np.array([each in task.models for each in self.models])
            fit &= self._allowed[task.models][self.model[span]]
        return fit.nonzero()[0] + start

    def place(self, task: Task, choice: Choice) -> None:
        """Raises InputError, with nothing changed, if the task does not fit there."""
        node_state = self._seat(choice.node)
        room = [node_state.free[gpu] for gpu in set(choice.gpus) if 0 <= gpu < len(node_state.free)]
        enough = (
            len(room) == len(choice.gpus) == task.gpus and min(room, default=0) >= task.gpu_milli
        )
        if not (enough and self.fits(node_state, task)):
            raise InputError(f"{choice.node} has no room for the task there; choose again")
        self._move(node_state, task, choice.gpus, -1)

    def release(self, task: Task, choice: Choice) -> None:
        """Raises InputError, with nothing changed, if the node cannot be holding it."""
        node_state = self._seat(choice.node)
        held = [
            WHOLE - node_state.free[gpu]
            for gpu in set(choice.gpus)
            if 0 <= gpu < len(node_state.free)
        ]
        holds = len(held) == task.gpus and min(held, default=0) >= task.gpu_milli
        if not (
            holds
            and node_state.tasks
            and node_state.cpu + task.cpu_milli <= node_state.node.cpu_milli
        ):
            raise InputError(f"{choice.node} does not hold such a task")
        self._move(node_state, task, choice.gpus, +1)
        self._freed(node_state)

    def fail(self, name: str) -> None:
        """Release its tasks first. It takes none until `repair`, and counts as less reliable."""
        node_state = self._seat(name)
        if node_state.tasks:
            raise InputError(f"{name} still holds tasks; release them first")
        node_state.cpu, node_state.faults = _DOWN, node_state.faults + 1
        self._changed(node_state)

    def repair(self, name: str) -> None:
        node_state = self._seat(name)
        if node_state.cpu == _DOWN:
            node_state.cpu = node_state.node.cpu_milli
            self._changed(node_state)
            self._freed(node_state)

    def _seat(self, name: str) -> NodeState:
        if name not in self.by_name:
            raise InputError(unknown("node", name, self.by_name))
        return self.by_name[name]

    def _freed(self, node_state: NodeState) -> None:
        self.releases += 1
        self.released.append(node_state)

    def _move(self, node_state: NodeState, task: Task, gpus: Sequence[int], sign: int) -> None:
        before_w = node_state.added_w
        node_state.cpu += sign * task.cpu_milli
        node_state.memory += sign * task.memory_mib
        for gpu in gpus:
            node_state.free[gpu] += sign * task.gpu_milli
        node_state.whole, node_state.tasks = node_state.free.count(WHOLE), node_state.tasks - sign
        change_w = node_state.added_w - before_w
        self.power_w += change_w
        for watch in self.watchers:
            watch(node_state, change_w)
        self.allocated -= sign * task.gpus * task.gpu_milli
        self._changed(node_state)

    def _changed(self, node_state: NodeState) -> None:
        i, before = node_state.index, node_state.fragmented
        node_state.version += 1
        self.fragments[i] = node_state.fragmented = self.fragmentation.of(
            node_state.model, node_state.cpu, node_state.free
        )
        self.fragmented += node_state.fragmented - before
        self.cpu[i], self.memory[i], self.whole[i] = (
            node_state.cpu,
            node_state.memory,
            node_state.whole,
        )
        self.roomiest[i], self.free_total[i] = max(node_state.free, default=0), sum(node_state.free)
        self.shareable[i] = max([each for each in node_state.free if each < WHOLE], default=0)
        self.faults[i] = node_state.faults
        self.free[i, : len(node_state.free)] = node_state.free
