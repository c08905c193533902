"""Two tests of a policy: filling a cluster that nothing leaves, and a stretch of its daily life."""

import heapq
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from wattkeep.model.errors import InputError
from wattkeep.model.tasks import Node, Task
from wattkeep.planning.placement.cluster import Choice, Cluster, NodeState
from wattkeep.planning.placement.failures import Hazards, draw_frailty
from wattkeep.planning.placement.scans import Policy

_SHORTEST_S, _LONGEST_S, _USUAL_S = 60.0, 86_400.0, 3600.0
_REPAIR_S = _CHECKPOINT_S = 1800.0
_RESTART_S = 60.0
_POINTS = 200
_MAX_TASKS = 20_000_000


@dataclass(frozen=True)
class PlacementTrial:
    nodes: Sequence[Node]
    tasks: Sequence[Task]
    load: float
    """What is asked for, as a share of the GPUs."""
    seed: int = 0
    duration_s: float | None = None
    """With none, tasks come until they have asked for the load, and none leaves or fails."""
    mtbf_s: float = 10 * 86_400.0
    """Of an average node while it is idle. Far shorter than in life, so that hours show a rate."""


@dataclass
class PlacementOutcome:
    gpu_allocation: float = 0.0
    fragmentation: float = 0.0
    """The share of all GPUs that is free, and that the next task could not use."""
    power_w: float = 0.0
    failure_rate: float = 0.0
    """Interruptions for each start of a task."""
    expected_failure_rate: float = 0.0
    wait_s: float | None = None
    completion_s: float | None = None
    decision_us: float = 0.0
    tasks: int = 0
    unplaced: int = 0
    gpus_over_trigger: int | None = None
    """With a site: those in use, at the end, under a device that Dimmer would cap."""
    placed: list[tuple[Task, Choice]] = field(default_factory=list)
    """What runs at the end."""
    course: list[tuple[float, float, float, float]] = field(default_factory=list)
    """Load asked for, or time; then allocation, fragmentation and power."""


def simulate(trial: PlacementTrial, make_policy: Callable[[Cluster], Policy]) -> PlacementOutcome:
    """A seed gives every policy the same tasks, nodes and strikes. Raises InputError."""
    if not any(task.gpus for task in trial.tasks):
        raise InputError("no task asks for a GPU, so no load can be made of them")
    arrivals, luck = np.random.default_rng([trial.seed, 2]).spawn(2)
    frailty, faults = draw_frailty([node.faults for node in trial.nodes], luck)
    nodes = [replace(node, faults=own) for node, own in zip(trial.nodes, faults, strict=True)]
    cluster = Cluster(nodes, trial.tasks, trial.seed)
    policy = _Timed(make_policy(cluster))
    if trial.duration_s is None:
        outcome = _fill(trial, cluster, policy, arrivals)
    else:
        by_name = {node.name: own for node, own in zip(nodes, frailty, strict=True)}
        _bounded(8 * len(nodes) * trial.duration_s / trial.mtbf_s)
        in_order = [by_name[node_state.node.name] for node_state in cluster.node_states]
        hazards = Hazards(in_order, trial.mtbf_s, trial.duration_s, luck)
        outcome = _Life(cluster, policy, hazards).run(trial, trial.duration_s, arrivals)
    outcome.decision_us = 1e6 * policy.spent_s / max(policy.decisions, 1)
    return outcome


class _Timed:
    def __init__(self, policy: Policy) -> None:
        self._policy, self.spent_s, self.decisions = policy, 0.0, 0

    def choose(self, task: Task) -> Choice | None:
        began_s = time.perf_counter()
        choice = self._policy.choose(task)
        self.spent_s += time.perf_counter() - began_s
        self.decisions += 1
        return choice


def _state(cluster: Cluster) -> tuple[float, float, float]:
    return cluster.load, cluster.fragmented / cluster.capacity, cluster.power_w


def _bounded(tasks: float) -> int:
    if tasks > _MAX_TASKS:
        raise InputError(f"that makes {tasks:,.0f} events; lower --load or --duration")
    return int(tasks)


def fill_order(trial: PlacementTrial, capacity: int, rng: np.random.Generator) -> list[Task]:
    """Every task once in random order, and then draws from them, up to the load."""
    asked = np.array([task.gpus * task.gpu_milli for task in trial.tasks])
    wanted = trial.load * capacity
    more = rng.integers(0, len(asked), _bounded(1.2 * wanted / asked.mean() + 1000))
    order = np.concatenate([rng.permutation(len(asked)), more])
    enough = int(np.searchsorted(np.cumsum(asked[order]), wanted, "right"))
    return [trial.tasks[i] for i in order[:enough].tolist()]


def _fill(
    trial: PlacementTrial, cluster: Cluster, policy: Policy, rng: np.random.Generator
) -> PlacementOutcome:
    tasks, outcome, asked = fill_order(trial, cluster.capacity, rng), PlacementOutcome(), 0
    for i, task in enumerate(tasks):
        asked += task.gpus * task.gpu_milli
        if choice := policy.choose(task):
            cluster.place(task, choice)
            outcome.placed.append((task, choice))
        if i % (len(tasks) // _POINTS + 1) == 0:
            outcome.course.append((asked / cluster.capacity, *_state(cluster)))
    outcome.gpu_allocation, outcome.fragmentation, outcome.power_w = _state(cluster)
    outcome.tasks, outcome.unplaced = len(tasks), len(tasks) - len(outcome.placed)
    return outcome


@dataclass(slots=True, eq=False)
class _Stay:
    task: Task
    arrived_s: float
    left_s: float
    """The work that remains."""
    since_s: float = 0.0
    """When it last began to wait, or to run."""
    choice: Choice | None = None


class _Life:
    """Tasks wait in the order of their coming, and any that fits a freed node may pass the rest."""

    def __init__(self, cluster: Cluster, policy: Policy, hazards: Hazards) -> None:
        self._cluster, self._policy, self._hazards = cluster, policy, hazards
        self._events: list[tuple[float, int, Callable[..., None], tuple[object, ...]]] = []
        self._numbers = count()
        self._waiting: dict[object, deque[_Stay]] = {}
        self._running: dict[NodeState, list[_Stay]] = defaultdict(list)
        self._now_s = self._waited_s = self._completion_s = 0.0
        self._starts = self._interruptions = self._completed = 0

    def run(
        self, trial: PlacementTrial, duration_s: float, rng: np.random.Generator
    ) -> PlacementOutcome:
        cluster, outcome = self._cluster, PlacementOutcome()
        for stay in _stays(trial, cluster.capacity, duration_s, rng):
            self._at(stay.arrived_s, self._arrive, stay)
            outcome.tasks += 1
        for at_s, node, threshold in self._hazards.strikes:
            self._at(at_s, self._strike, cluster.node_states[node], threshold)
        for at_s in ((np.arange(_POINTS) + 0.5) * duration_s / _POINTS).tolist():
            self._at(at_s, lambda: outcome.course.append((self._now_s, *_state(cluster))))
        while self._events and self._events[0][0] <= duration_s:
            self._now_s, _, handle, arguments = heapq.heappop(self._events)
            handle(*arguments)

        self._now_s = duration_s
        for node_state in cluster.node_states:
            self._follow(node_state)
        waiting = [stay for queue in self._waiting.values() for stay in queue]
        self._waited_s += sum(duration_s - stay.since_s for stay in waiting)
        means = np.mean(outcome.course, axis=0)[1:].tolist()
        outcome.gpu_allocation, outcome.fragmentation, outcome.power_w = means
        outcome.failure_rate = self._interruptions / max(self._starts, 1)
        outcome.expected_failure_rate = self._hazards.expected / max(self._starts, 1)
        outcome.wait_s, outcome.unplaced = self._waited_s / max(outcome.tasks, 1), len(waiting)
        outcome.completion_s = self._completion_s / self._completed if self._completed else None
        stays = (stay for own in self._running.values() for stay in own)
        outcome.placed = [(stay.task, stay.choice) for stay in stays if stay.choice]
        return outcome

    def _at(self, at_s: float, handle: Callable[..., None], *arguments: object) -> None:
        heapq.heappush(self._events, (at_s, next(self._numbers), handle, arguments))

    def _follow(self, node_state: NodeState) -> float:
        busy = 1 - node_state.whole / len(node_state.free) if node_state.free else 0
        return self._hazards.follow(node_state.index, self._now_s, busy, node_state.tasks)

    def _arrive(self, stay: _Stay) -> None:
        stay.since_s, request = self._now_s, stay.task.request
        if request in self._waiting or not self._start(stay):
            self._waiting.setdefault(request, deque()).append(stay)

    def _start(self, stay: _Stay) -> bool:
        if (choice := self._policy.choose(stay.task)) is None:
            return False
        self._cluster.place(stay.task, choice)
        self._waited_s += self._now_s - stay.since_s
        stay.choice, stay.since_s, node_state = (
            choice,
            self._now_s,
            self._cluster.by_name[choice.node],
        )
        self._running[node_state].append(stay)
        self._starts += 1
        self._follow(node_state)
        self._at(self._now_s + stay.left_s, self._end, stay, choice)
        return True

    def _end(self, stay: _Stay, choice: Choice) -> None:
        if stay.choice is not choice:
            return
        node_state = self._cluster.by_name[choice.node]
        self._leave(stay, choice, node_state)
        # Those that were there from the start have run for an unknown time.
        if stay.arrived_s:
            self._completed += 1
            self._completion_s += self._now_s - stay.arrived_s
        self._offer(node_state)

    def _leave(self, stay: _Stay, choice: Choice, node_state: NodeState) -> None:
        self._cluster.release(stay.task, choice)
        self._running[node_state].remove(stay)
        stay.choice = None
        self._follow(node_state)

    def _offer(self, node_state: NodeState) -> None:
        while queues := [
            q for q in self._waiting.values() if self._cluster.fits(node_state, q[0].task)
        ]:
            queue = min(queues, key=lambda each: each[0].since_s)
            stay = queue.popleft()
            if not queue:
                del self._waiting[stay.task.request]
            started = self._start(stay)
            assert started, "the policy found no room, though a node has some"

    def _strike(self, node_state: NodeState, threshold: float) -> None:
        if self._follow(node_state) <= threshold or node_state.cpu < 0:
            return
        for stay in list(self._running[node_state]):
            assert stay.choice
            self._leave(stay, stay.choice, node_state)
            stay.left_s -= (self._now_s - stay.since_s) // _CHECKPOINT_S * _CHECKPOINT_S
            self._interruptions += 1
            self._at(self._now_s + _RESTART_S, self._arrive, stay)
        self._cluster.fail(node_state.node.name)
        self._at(self._now_s + _REPAIR_S, self._repair, node_state)

    def _repair(self, node_state: NodeState) -> None:
        self._cluster.repair(node_state.node.name)
        self._offer(node_state)


def _stays(
    trial: PlacementTrial, capacity: int, duration_s: float, rng: np.random.Generator
) -> list[_Stay]:
    """Poisson arrivals that hold the load, after those that a cluster at that load would hold."""
    tasks = trial.tasks
    given_s = [_USUAL_S if task.duration_s is None else task.duration_s for task in tasks]
    length_s = np.clip(given_s, _SHORTEST_S, _LONGEST_S)
    asked = np.array([task.gpus * task.gpu_milli for task in tasks])
    wanted = trial.load * capacity
    per_s = wanted / np.mean(asked * length_s)
    enough = _bounded(2 * per_s * length_s.mean() + 100)
    there = rng.choice(len(tasks), enough, p=length_s / length_s.sum())
    there = there[: np.searchsorted(np.cumsum(asked[there]), wanted, "right")]
    pending_config = rng.integers(0, len(tasks), rng.poisson(_bounded(per_s * duration_s)))
    arrived_s = np.append(np.zeros(len(there)), rng.random(len(pending_config)) * duration_s)
    left_s = np.append(length_s[there] * rng.random(len(there)), length_s[pending_config])
    rows = zip(
        np.append(there, pending_config).tolist(), arrived_s.tolist(), left_s.tolist(), strict=True
    )
    return [_Stay(tasks[i], at_s, work_s) for i, at_s, work_s in rows]
