"""The placement policies on Alibaba's trace, their speed, and what knowing a site is worth.

python -m benchmarks.placement fill | life | speed | site
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

import numpy as np

from tests.planning.placement.dimmed import capped_gpu_hours
from tests.support.outside import DATA
from wattkeep.ingest.inventory.cluster_lists import read_nodes, read_tasks
from wattkeep.planning.placement.cluster import Cluster
from wattkeep.planning.placement.policies import POLICIES, placement_policy
from wattkeep.planning.placement.simulation import PlacementTrial, simulate

PUBLISHED = {
    "default": {"random": 87.47, "best-fit": 93.08, "fgd": 95.39},
    "gpuspec33": {"random": 86.46, "best-fit": 93.09, "fgd": 94.55},
}


def trace(name: str = "default") -> tuple[list, list]:
    nodes = read_nodes(DATA / "openb/openb_node_list_gpu_node.csv")
    return nodes, read_tasks(DATA / f"openb/openb_pod_list_{name}.csv")


def outcomes(trial: PlacementTrial, name: str, seeds: range) -> list:
    return [
        simulate(replace(trial, seed=seed), lambda c, s=seed: placement_policy(name, c, seed=s))
        for seed in seeds
    ]


def fill() -> None:
    for listed, published in PUBLISHED.items():
        for name in POLICIES:
            own = [
                100 * o.gpu_allocation
                for o in outcomes(PlacementTrial(*trace(listed), 1.3), name, range(10))
            ]
            print(
                f"{listed:<10} {name:<9} {fmean(own):.2f} ± {np.std(own):.2f}",
                published.get(name, ""),
            )


def life() -> None:
    """Seeds from 1, since the shipped weights were trained with seed 0."""
    for load in (0.3, 0.6, 0.9):
        trial, fgd = PlacementTrial(*trace(), load, duration_s=6 * 3600), []
        for name in ("fgd", "pwr", "gfgd"):
            own = outcomes(trial, name, range(1, 6))
            fgd = fgd or own
            rate, power_w = (
                fmean(getattr(o, key) for o in own) for key in ("failure_rate", "power_w")
            )
            ratios = [a.failure_rate / b.failure_rate for a, b in zip(own, fgd, strict=True)]
            print(
                f"load {load} {name:<5} {power_w / 1e3:.0f} kW "
                f"({power_w / fmean(o.power_w for o in fgd) - 1:+.1%}); failures {rate:.2%} "
                f"({rate / fmean(o.failure_rate for o in fgd):.2f}x, seeds {min(ratios):.2f} to "
                f"{max(ratios):.2f}); wait {fmean(o.wait_s for o in own):.1f} s",
                flush=True,
            )


def _decision_us(cluster: Cluster, policy, tasks, running: list, rng, count: int) -> float:
    """Each task that comes takes the turn of one that leaves, so the load stays."""
    spent_s = 0.0
    for task in (tasks[i] for i in rng.integers(0, len(tasks), count)):
        began_s = time.perf_counter()
        choice = policy.choose(task)
        spent_s += time.perf_counter() - began_s
        if choice:
            cluster.place(task, choice)
            leaving = rng.integers(len(running))
            cluster.release(*running[leaving])
            running[leaving] = task, choice
    return 1e6 * spent_s / count


def speed() -> None:
    nodes, tasks = trace()
    rng, clusters = np.random.default_rng(0), []
    for times in (1, 100):
        many = [replace(node, name=f"{node.name}-{i}") for i in range(times) for node in nodes]
        cluster = Cluster(many, tasks)
        policies = [placement_policy(name, cluster) for name in ("fgd", "gfgd")]
        clusters.append((cluster, *policies, []))
    for load in (0.3, 0.6, 0.9):
        for cluster, _, gfgd, running in clusters:
            while cluster.load < load:
                if choice := gfgd.choose(task := tasks[rng.integers(len(tasks))]):
                    cluster.place(task, choice)
                    running.append((task, choice))
        # In turns, so that a noisy machine slows all four alike.
        rounds = np.array(
            [
                [
                    _decision_us(cluster, policy, tasks, running, rng, count)
                    for cluster, fgd, gfgd, running in clusters
                    for policy, count in ((fgd, 100), (gfgd, 4000))
                ]
                for _ in range(7)
            ]
        )
        ratios = rounds[:, [0, 2, 3]] / rounds[:, [1, 3, 1]]
        told = [f"{median(each):.2f} ({min(each):.2f} to {max(each):.2f})" for each in ratios.T]
        print(
            f"load {load}: fgd, gfgd, and both at 100 times: {np.median(rounds, axis=0).round()} µs"
        )
        print(
            "  gfgd is faster by {}, at 100 times by {}; it slows by {}".format(*told), flush=True
        )


def site() -> None:
    pairs, loads = [], (0.6, 0.7, 0.8)
    for seed in range(20):
        with tempfile.TemporaryDirectory() as folder:
            pairs.append(capped_gpu_hours(seed, Path(folder), loads))
    for load, (blind, aware) in zip(loads, np.transpose(pairs, (1, 2, 0)), strict=True):
        print(
            f"load {load}: {blind.sum():.0f} capped GPU-hours blind, {aware.sum():.0f} "
            f"aware; fewer in {(aware < blind).sum()} seeds, more in {(aware > blind).sum()}"
        )


if __name__ == "__main__":
    {"fill": fill, "life": life, "speed": speed, "site": site}[sys.argv[1]]()
