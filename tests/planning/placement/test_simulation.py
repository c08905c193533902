from dataclasses import replace
from statistics import fmean

import pytest

from tests.planning.placement.dimmed import capped_gpu_hours, half_full, placed
from wattkeep import Node, Task, placement_policy
from wattkeep.ingest.inventory.cluster_lists import read_nodes, read_tasks
from wattkeep.planning.placement.inputs import site_state
from wattkeep.planning.placement.simulation import PlacementTrial, simulate


def mean(trial, name, key, seeds):
    outcomes = (
        simulate(replace(trial, seed=seed), lambda c, s=seed: placement_policy(name, c, seed=s))
        for seed in seeds
    )
    rows = [[getattr(outcome, each) for each in key.split()] for outcome in outcomes]
    return [fmean(column) for column in zip(*rows, strict=True)]


@pytest.fixture(scope="module")
def trace(data):
    nodes = read_nodes(data / "openb/openb_node_list_gpu_node.csv")
    return nodes, read_tasks(data / "openb/openb_pod_list_default.csv")


def test_the_published_test_gives_the_published_allocations(trace):
    """On three seeds. `benchmarks.placement fill` takes ten, and the other list."""
    assert (len(trace[0]), sum(node.gpus for node in trace[0]), len(trace[1])) == (1213, 6212, 8152)
    (random,), (best_fit,), (fgd,), (gfgd,) = (
        mean(PlacementTrial(*trace, 1.3), name, "gpu_allocation", range(3))
        for name in ("random", "best-fit", "fgd", "gfgd")
    )
    assert random == pytest.approx(0.8747, abs=0.015)
    assert (best_fit, fgd) == pytest.approx((0.9308, 0.9539), abs=0.005)
    assert gfgd >= fgd - 0.005


def test_gfgd_fails_less_and_draws_less_than_fgd_on_tasks_that_it_was_not_trained_on(trace):
    trial = PlacementTrial(*trace, 0.6, duration_s=2 * 3600)
    fgd, gfgd = (
        mean(trial, name, "failure_rate power_w gpu_allocation", [1]) for name in ("fgd", "gfgd")
    )
    assert gfgd[0] < 0.8 * fgd[0]
    assert gfgd[1] < 0.9 * fgd[1]
    assert (fgd[2], gfgd[2]) == pytest.approx((0.6, 0.6), abs=0.02)


def test_one_gpu_is_the_queue_of_the_textbook():
    # M/D/1 at a load of 0.7: the mean wait is 0.7 ÷ (2 × 0.3) of a task's length.
    trial = PlacementTrial(
        [Node("a", 1000, 1, 1)], [Task(1, 1, 1, duration_s=100)], 0.7, 0, 1e6, mtbf_s=1e18
    )
    busy, wait_s, completion_s = mean(trial, "fgd", "gpu_allocation wait_s completion_s", range(2))
    assert busy == pytest.approx(0.7, abs=0.06)
    assert (wait_s, completion_s) == pytest.approx((116.7, 216.7), rel=0.12)


def test_failures_come_at_the_stated_rate_and_cost_their_tasks_time():
    # Nodes with no GPU in use stay cool. A task of 20 min meets 1/24 of a failure every 8 h.
    nodes = [Node(f"n{i}", 1000, 1, 0, faults=1.46) for i in range(300)] + [Node("g", 0, 0, 100)]
    tasks = [Task(1000, 1, duration_s=1200)] * 9 + [Task(0, 0, 1, 1, duration_s=1200)]
    trial = PlacementTrial(nodes, tasks, 1e-4, 0, 40 * 3600, mtbf_s=8 * 3600)
    rate, expected, wait_s, completion_s = mean(
        trial, "random", "failure_rate expected_failure_rate wait_s completion_s", range(2)
    )
    assert rate == pytest.approx(expected, rel=0.1)
    assert rate == pytest.approx(1 / 24, rel=0.25)
    assert completion_s == pytest.approx(1200 + wait_s + rate * (600 + 60), rel=0.005)


def test_placement_that_knows_the_site_is_capped_less(tmp_path):
    """On three seeds. `benchmarks.placement site` takes twenty."""
    pairs = []
    for seed in range(3):
        (folder := tmp_path / str(seed)).mkdir()
        pairs.append(capped_gpu_hours(seed, folder, [0.7])[0])
    blind, aware = map(sum, zip(*pairs, strict=True))
    assert aware < blind


def test_placement_that_knows_the_run_keeps_off_hosts_with_a_dead_port(tmp_path):
    half_full(0, tmp_path)
    state = site_state(None, tmp_path)
    ports = (link.split("/") for link in state.incidents)
    sick = {f"{rack}/host{int(nic[3:]) // 4}" for rack, nic, _ in ports}
    blind, aware = (
        {c.node for t, c in placed(state, 0, 0.6, aware)} & sick for aware in (False, True)
    )
    assert (len(state.free_nodes()), len(blind) > 0, aware) == (432, True, set())
