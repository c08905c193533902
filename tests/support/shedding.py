"""Simulated runs in which jobs are admitted and shed, with the truth of each second."""

from dataclasses import dataclass, field, replace

import numpy as np

from wattkeep import JobCommand, Settings, load_site
from wattkeep.model.messages.results import Alert, JobShed
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.experiments.trial_runs import run_trial
from wattkeep_generators.scenario import CurtailOrder, load_scenario

ORDER_S = 180


@dataclass
class Watched:
    """Times are seconds from the start."""

    power_w: list = field(default_factory=list)
    running: list = field(default_factory=list)
    weighted_speed: list = field(default_factory=list)
    outputs: list = field(default_factory=list)

    def __call__(self, simulator, outputs):
        workload = simulator.plant.workload
        self.simulator = simulator
        self.power_w.append(simulator.plant.electrics.power_w[0])
        self.running.append(
            {x for x, runs in zip(workload.names, workload.running[:-1], strict=True) if runs}
        )
        speed = workload.speed * (workload.running & ~workload.scheduler.restarting)
        worth = workload.job_gpus[:-1] * [plan.weight for plan in workload.plans]
        self.weighted_speed.append(np.average(speed[:-1], weights=worth))
        self.outputs += [x for x in outputs if isinstance(x, JobShed | Alert | JobCommand)]

    def sheds(self, outcome):
        """Each job with the second in which it first had this outcome."""
        rows = [x for x in self.outputs if isinstance(x, JobShed) and x.outcome == outcome]
        return {each.job: each.tick - self.simulator.start for each in reversed(rows)}

    def rules(self):
        return {each.rule for each in self.outputs if isinstance(each, Alert)}


def watch(trial):
    run_trial(trial, watched := Watched())
    return watched


def curtailed(seed, cut, lasts_s, *overrides, plant=(), ramp_per_min=10, notice=0, after_s=0):
    """`shedding`, ordered down by this share of what that seed draws. Gives it and the watts."""
    site, scenario = load_site("mixed"), load_scenario("shedding")
    scenario = replace(scenario, plant=scenario.plant.model_copy(update=dict(plant)))
    settings = scenario.over(Settings()).with_overrides(overrides)
    before = Trial(site, replace(scenario, events=()), settings, seed, ORDER_S)
    ordered_w = (1 - cut) * np.mean(watch(before).power_w[-60:])
    times = {"at": ORDER_S + notice, "until": ORDER_S + notice + lasts_s, "notice": notice}
    share = ordered_w / site.tree.domain_rating_w.sum()
    order = CurtailOrder(event="curtail", to=share, ramp_per_min=ramp_per_min, **times)
    scenario = replace(scenario, events=(order,))
    return Trial(site, scenario, settings, seed, order.until + after_s), ordered_w


def met_after_s(watched, ordered_w, lasts_s, start_s=ORDER_S):
    """From when the true power stays at or under the order, to its end."""
    over = np.flatnonzero(np.array(watched.power_w[start_s : start_s + lasts_s]) > ordered_w)
    return int(over.max(initial=-1)) + 1
