"""Provisioning, validation and Dimmer on `150mw`, with each one's gain measured in the simulator.

python -m benchmarks.three_phases [SEEDS]
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from tests.support.outside import wattkeep_json
from tests.support.trials import record_run
from wattkeep import Settings, load_site
from wattkeep.model.topology.devices import Level
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import build_tree
from wattkeep.planning.filling import fill_tree, rack_groups
from wattkeep.planning.provision import ON_A_SITE, Loads, Question, provision, rack_power_w
from wattkeep.schema.platforms import load_platform
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.experiments.trial_runs import run_trial
from wattkeep_generators.scenario import Scenario, load_scenario

FULL = load_site("150mw")
# A plan has to stay under Dimmer's trigger, to be safe with no controller.
LOADS = replace(ON_A_SITE, reserve=1 - Settings().dimmer.trigger_share)
MIXED = Path(__file__).with_name("mixed.yaml")
PUBLISHED = {"provision": "10%, later 6.6%", "validate": "1-2%", "tiers": "2-4%", "weights": "2-4%"}


def built_for(cap_w: int) -> Site:
    """The tree of `150mw` with the racks that fit. Network and cooling shrink with their number."""
    share = 1.0
    for _ in range(8):
        devices = [
            each if each.level is Level.RACK else replace(each, load_w=each.load_w * share)
            for each in FULL.tree.devices
        ]
        site = replace(FULL, tree=build_tree(devices))
        rack_w = rack_power_w(Question(FULL.platform, LOADS), np.array([float(cap_w)]))
        rack_w = np.tile(rack_w, (len(rack_groups(site)), 1))
        counts = fill_tree(site, np.inf, LOADS.reserve, rack_w, rack_w)[:, 0]
        share = counts.sum() / len(FULL.tree.racks)
    groups = zip(rack_groups(site), counts, strict=True)
    empty = {site.tree.names[rack] for racks, count in groups for rack in racks[count:]}
    tree = build_tree([each for each in devices if each.name not in empty])
    return replace(site, tree=tree, networks=())


def work(site: Site, scenario: Scenario, seed: int, cap_w: int | str) -> tuple[float, int]:
    """In uncapped GPUs, with the breakers that tripped. `cap_w` may name a policy."""
    trial = Trial(site, scenario, Settings(), seed)
    score = run_trial(
        trial.under(cap_w) if isinstance(cap_w, str) else trial.fixed_at(cap_w)
    ).score()
    return site.gpus * score["throughput"], score["breaker_trips"]


def validated_cap_w(site: Site, scenario: Scenario, seed: int, cap_w: int) -> int:
    """What `plan headroom` makes of a run at the provisioned limit."""
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(site, scenario, Settings(), seed)
        record_run(trial, cap_w, Path(folder))
        return wattkeep_json("plan", "headroom", ".", cwd=folder)["safe_cap_w"]


def main(seeds: int = 3) -> None:
    planned_w = provision(Question(FULL.platform, LOADS, site=FULL)).best.cap_w
    before, after = built_for(1200), built_for(planned_w)
    print(f"{before.gpus:,} GPUs at 1200 W; {after.gpus:,} at {planned_w} W")
    for scenario in map(load_scenario, ("steady", "surge", MIXED)):
        # The cap is validated on one seed, and judged on others.
        safe_w = validated_cap_w(after, scenario, 0, planned_w)
        steps = [(before, 1200), (after, planned_w), (after, safe_w)]
        steps += [(after, "dimmer"), (after, "weights")]
        runs = np.array(
            [
                [work(site, scenario, seed, cap) for site, cap in steps]
                for seed in range(1, seeds + 1)
            ]
        )
        print(
            f"{scenario.name}: validated at {safe_w} W; {runs[..., 1].sum():.0f} breakers tripped"
        )
        gains = runs[:, 1:, 0] / runs[:, [0, 1, 2, 2], 0] - 1
        for (phase, published), own in zip(PUBLISHED.items(), gains.T, strict=True):
            spread = f"{own.min():+.1%} to {own.max():+.1%}"
            print(f"  {phase:<10} {fmean(own):+.1%} ({spread}); published {published}", flush=True)

    h100, gb200 = (
        provision(Question(load_platform(n), Loads(), 150e6)) for n in ("h100", "catalina")
    )
    ours = gb200.at(960).throughput * gb200.question.platform.relative_speed
    print(
        f"GB200 at 960 W, by the plan: {ours / h100.baseline.throughput:.2f} times H100 at "
        f"700 W, {ours / h100.best.throughput:.2f} times H100 at its best; published 1.9"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
