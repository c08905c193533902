"""What `plan headroom` allows, against a search in the simulator: python -m benchmarks.headroom

The plan sees one run. The racks that it allows are then added, and run on other seeds. The search
knows nothing of the plan: it adds racks where the site file has most room, and simulates each
count on the run's own seed.
"""

import sys
import tempfile
from bisect import bisect_left
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from tests.support.trials import record_run
from wattkeep import Settings, load_site, open_run
from wattkeep.model.topology.tree import build_tree
from wattkeep.planning.growth.figures import growth_figures
from wattkeep.planning.headroom import Headroom
from wattkeep.planning.measurements import read_measured
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.experiments.trial_runs import run_trial
from wattkeep_generators.scenario import load_scenario

LOADS = {
    "steady": ("steady", 1.0),
    "steady at 80%": ("steady", 0.8),
    "mixed": (Path(__file__).with_name("mixed.yaml"), 1.0),
    "demo": ("demo", 1.0),
}
TRIGGER, MOST_ADDED = 0.97, 128


def half_empty(name):
    """A built-in site with one rack in two taken out, and with its power alone."""
    site = load_site(name)
    gone = set(site.tree.racks[1::2].tolist())
    return _with(site, [d for i, d in enumerate(site.tree.devices) if i not in gone])


def _with(site, devices):
    return replace(site, tree=build_tree(devices), networks=(), cooling=None, hosts={})


def grown(site, beside):
    """With a copy of each named rack on the same feeds, next to it in the site's order."""
    devices = []
    for device in site.tree.devices:
        copies = (f"{device.name}-new{i}" for i in range(beside.count(device.name)))
        devices += [device, *(replace(device, name=name) for name in copies)]
    return _with(site, devices)


def trial_of(site, load, duration_s=300):
    name, demand = LOADS[load]
    plan = load_scenario(name)
    jobs = tuple(job.model_copy(update={"demand": job.demand * demand}) for job in plan.jobs)
    return Trial(site, replace(plan, jobs=jobs, events=()), Settings(), 0, duration_s)


def planned(trial, folder, max_loss):
    record_run(trial, None, folder)
    measured, _ = read_measured(open_run(folder), None, None, None)
    return growth_figures(Headroom(measured, TRIGGER), trial.settings, max_loss)


def as_planned(trial, fit):
    beside = [each["beside"] for each in fit["places"] for _ in range(each["racks"])]
    return replace(trial, site=grown(trial.site, beside))


def score(trial, with_dimmer):
    if with_dimmer:
        return run_trial(trial).score()
    simulator = trial.under("none").simulator()
    while simulator.elapsed_s < simulator.duration_s:
        simulator.run_second()
    return simulator.score()


def searched(trial, max_loss):
    """The most racks that can be added. With no `max_loss`, there is no controller."""
    order = _roomiest_first(trial.site)

    def fails(count):
        found = score(replace(trial, site=grown(trial.site, order[:count])), max_loss is not None)
        if max_loss is None:
            return found["peak_7s_load"] > TRIGGER
        return found["breaker_trips"] > 0 or found["throughput"] < 1 - max_loss

    return bisect_left(range(1, len(order) + 1), True, key=fails)


@cache
def _roomiest_first(site):
    """Each next rack goes where its boards are emptiest at full draw, the fullest judged first."""
    tree = site.tree
    full_w = tree.load_w + tree.gpus * np.where(tree.is_rack, tree.max_cap_w, 0)
    one_w = [tree.sum_up(full_w * (np.arange(len(tree)) == r)) * ~tree.is_rack for r in tree.racks]
    load_w, order = tree.sum_up(full_w), []
    for _ in range(min(MOST_ADDED, 2 * len(tree.racks))):
        loads = [sorted(((load_w + w) / tree.rating_w)[w > 0], reverse=True) for w in one_w]
        best = loads.index(min(loads))
        load_w = load_w + one_w[best]
        order.append(tree.names[tree.racks[best]])
    return order


def main(seeds=10):
    print("load | with | standing | plan | search | on other seeds: trips, highest 7 s, work lost")
    for load in LOADS:
        trial = trial_of(half_empty("hall"), load)
        for max_loss in (None, 0.01, 0.05):
            with tempfile.TemporaryDirectory() as folder:
                plan = planned(trial, Path(folder), max_loss or 0)
            fit = plan["with_dimmer"] if max_loss else plan
            larger = as_planned(trial, fit)
            scores = [score(replace(larger, seed=1 + i), bool(max_loss)) for i in range(seeds)]
            print(
                f"{load} | {f'Dimmer, {max_loss:.0%}' if max_loss else 'no controller'} | "
                f"{len(trial.site.tree.racks)} | {fit['more_racks']} | "
                f"{searched(trial, max_loss)} | {sum(x['breaker_trips'] for x in scores)}, "
                f"{max(x['peak_7s_load'] for x in scores):.1%}, "
                f"{1 - min(x['throughput'] for x in scores):.2%}",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
