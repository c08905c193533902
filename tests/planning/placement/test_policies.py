"""The policies against plain loops that follow the papers' words, on random clusters."""

import math
from bisect import bisect_right
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattkeep import Choice, Cluster, InputError, Node, Task, placement_policy
from wattkeep.planning.placement.policies import POLICIES
from wattkeep.planning.placement.synthetic import synthetic_nodes, synthetic_tasks

WATTS = {"T4": (10, 70), "V100M32": (30, 300)}
NODES = st.lists(
    st.tuples(
        st.sampled_from([16_000, 70_000]),
        st.just(100),
        st.sampled_from([0, 1, 2, 8]),
        st.sampled_from([*WATTS]),
    ),
    min_size=1,
    max_size=24,
).map(lambda rows: [Node(f"n{i}", *row) for i, row in enumerate([(96_000, 100, 4, "T4"), *rows])])
GPUS = st.sampled_from([(0, 0), (1, 200), (1, 450), (1, 810), (1, 1000), (2, 1000), (8, 1000)])
TASKS = st.lists(
    st.builds(
        lambda cpu, memory, gpus, models: Task(cpu, memory, *gpus, models),
        st.sampled_from([0, 4000, 15_000, 40_000]),
        st.sampled_from([1, 30]),
        GPUS,
        st.sampled_from([frozenset(), frozenset({"T4"}), frozenset({"V100M32", "A10"})]),
    ),
    min_size=1,
    max_size=60,
)


def ways(node_state, task):
    """The GPUs that the task could take on this node."""
    if node_state.cpu < task.cpu_milli or node_state.memory < task.memory_mib:
        return []
    if task.models and node_state.node.model not in task.models:
        return []
    roomy = [gpu for gpu, free in enumerate(node_state.free) if free >= task.gpu_milli]
    if task.gpus == 1:
        return [(gpu,) for gpu in roomy]
    return [tuple(roomy[: task.gpus])] if len(roomy) >= task.gpus else []


def fragmentation(tasks, model, cpu, free):
    common = []
    for shape, count in Counter(
        (t.cpu_milli, t.gpus, t.gpu_milli, t.models) for t in tasks
    ).most_common():
        if len(common) < 0.95 * len(tasks):
            common += [shape] * count
    lost = 0
    for needs_cpu, gpus, milli, models in common:
        fits = (
            cpu >= needs_cpu
            and sum(f >= milli for f in free) >= gpus
            and (not models or model in models)
        )
        lost += sum(f for f in free if f < milli) if fits and gpus else sum(free)
    return lost / len(common)


def power_w(node, cpu, free):
    idle_w, full_w = WATTS[node.model]
    busy, sockets = math.ceil((node.cpu_milli - cpu) / 32_000), math.ceil(node.cpu_milli / 32_000)
    return sum(idle_w if f == 1000 else full_w for f in free) + 120 * busy + 15 * (sockets - busy)


def badness(name, tasks, node_state, task, gpus):
    cpu, node = node_state.cpu - task.cpu_milli, node_state.node
    free = [f - task.gpu_milli * (gpu in gpus) for gpu, f in enumerate(node_state.free)]
    if name == "best-fit":
        return round(cpu / 128 + sum(free) / 8, 6)
    if name == "pwr":
        return power_w(node, cpu, free) - power_w(node, node_state.cpu, node_state.free)
    rise = fragmentation(tasks, node.model, cpu, free) - fragmentation(
        tasks, node.model, node_state.cpu, node_state.free
    )
    return -100 / (1 + math.exp(rise / 1000))


@pytest.mark.parametrize("name", POLICIES)
@given(nodes=NODES, tasks=TASKS, leaving=st.randoms(use_true_random=False))
def test_a_policy_finds_room_whenever_there_is_any_and_takes_the_best(name, nodes, tasks, leaving):
    cluster, running = Cluster(nodes, tasks), []
    policy = placement_policy(name, cluster)
    for task in tasks * 2:
        options = [
            (node_state, gpus)
            for node_state in cluster.node_states
            for gpus in ways(node_state, task)
        ]
        choice = policy.choose(task)
        assert (choice is None) == (not options)
        if choice and name in ("best-fit", "pwr", "fgd"):
            scores = [badness(name, tasks, node_state, task, gpus) for node_state, gpus in options]
            own = badness(name, tasks, cluster.by_name[choice.node], task, choice.gpus)
            # FGD's score is whole, so all that share the best one's whole part are equal.
            assert own <= (math.ceil(min(scores) + 1e-9) if name == "fgd" else min(scores)) + 1e-9
        if choice:
            assert "{" not in choice.reason
            cluster.place(task, choice)
            running.append((task, choice))
        if running and leaving.random() < 0.3:
            cluster.release(*running.pop(leaving.randrange(len(running))))
    node_states = cluster.node_states
    assert cluster.allocated == sum(task.gpus * task.gpu_milli for task, _ in running)
    assert cluster.power_w == pytest.approx(
        sum(power_w(s.node, s.cpu, s.free) for s in node_states)
    )
    expected = sum(fragmentation(tasks, s.node.model, s.cpu, s.free) for s in node_states)
    assert cluster.fragmented == pytest.approx(expected, abs=1e-6)


def test_gfgd_misses_no_room_in_a_large_full_cluster_that_churns():
    tasks = synthetic_tasks(3000)
    cluster, running, refused = Cluster(synthetic_nodes(700), tasks), [], 0
    policy = placement_policy("gfgd", cluster)
    for i, task in enumerate(tasks * 4):
        if choice := policy.choose(task):
            cluster.place(task, choice)
            running.append((task, choice))
        else:
            refused += 1
            assert not len(cluster.fitting(task))
        for _ in range(300 * (i == 9000) + (i > 6000 and i % 3 == 0)):
            cluster.release(*running.pop(i * 7919 % len(running)))
    assert refused > 1000


def test_a_wrong_call_changes_nothing_and_a_failed_node_takes_no_task():
    task = Task(1000, 1, 1, 600)
    cluster = Cluster([Node("a", 8000, 8, 1, "T4")], [task])
    policy = placement_policy("gfgd", cluster)
    cluster.place(task, choice := policy.choose(task))
    for call, arguments in [
        (cluster.place, (task, choice)),
        (cluster.place, (Task(1, 1, 1, 100), Choice("a", (5,), ""))),
        (cluster.release, (Task(1000, 1, 1, 700), choice)),
        (cluster.release, (task, choice._replace(node="b"))),
        (cluster.fail, ("a",)),
    ]:
        with pytest.raises(InputError):
            call(*arguments)
    cluster.release(task, choice)
    cluster.fail("a")
    assert (cluster.allocated, policy.choose(task), policy.choose(Task(0, 0))) == (0, None, None)
    cluster.repair("a")
    assert policy.choose(task).node == "a"


@pytest.mark.parametrize("placed", [0, 150, 400])
def test_gfgds_costs_for_every_node_are_those_that_it_chooses_by(placed):
    tasks = synthetic_tasks(placed + 40, seed=1)
    cluster = Cluster(synthetic_nodes(60, seed=1), tasks)
    policy, nodes = placement_policy("gfgd", cluster), np.arange(60)
    for task in tasks[:placed]:
        if choice := policy.choose(task):
            cluster.place(task, choice)
    whole = [task for task in tasks[placed:] if task.gpus and task.gpu_milli == 1000]

    for task in whole:
        pool = policy._new_pool(task)
        pool.level = bisect_right(policy._bounds, cluster.load)
        for node_state in cluster.node_states:
            policy._consider(node_state, task, pool)
        one_by_one = [pool.offers.get(i, [math.inf])[0] for i in nodes]
        assert policy.costs(task, nodes).tolist() == pytest.approx(one_by_one)
    assert whole
