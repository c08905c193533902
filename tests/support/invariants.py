"""What must hold at every tick of a simulated run under Dimmer, judged against the truth."""

from dataclasses import replace

import numpy as np

from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.results import Alert, CapChange
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.experiments.trial_runs import run_trial
from wattkeep_generators.scenario import load_scenario

SCENARIOS = ("steady", "surge", "feed-loss", "bad-sensors", "controller-loss", "curtailment")
SENSOR_RULES = (
    "sensor-missing",
    "sensor-frozen",
    "sensor-contradicted",
    "wrong-panel",
    "calibration-drift",
)
FLOOR_W, HIGHEST_W, STEP_W = 200, 1200, 48


def trial(scenario, seed, *overrides, site="hall"):
    return Trial(
        load_site(site), load_scenario(scenario), Settings().with_overrides(overrides), seed
    )


def run_checked(trial):
    """Run a trial with the invariants on. A failure says how to repeat it."""
    invariants = Invariants(trial)

    def watch(simulator, outputs):
        if broken := next(invariants.broken(simulator, outputs), None):
            raise AssertionError(
                f"{broken}, at {simulator.elapsed_s - 1} s. To repeat: wattkeep simulate "
                f"{trial.scenario.name} --site {trial.site.name} --seed {trial.seed}"
            )

    return run_trial(trial, watch)


class Invariants:
    def __init__(self, trial):
        self._tree = trial.site.tree
        self._sensors_fail = any("sensors" in each.event for each in trial.scenario.events)
        self._caps_w = {}

    def broken(self, simulator, outputs):
        plant = simulator.plant
        if plant.electrics.tripped.any():
            yield "a breaker tripped"
        for job in np.unique(plant.workload.job[plant.workload.job != plant.workload.idle]):
            if np.ptp(plant.applied_w[plant.workload.job == job]):
                yield f"the GPUs of {plant.workload.names[job]} have different caps"

        for alert in (each for each in outputs if isinstance(each, Alert)):
            if alert.rule in SENSOR_RULES and not self._sensors_fail:
                yield f"sound sensors raised {alert.rule} on {alert.subject}"

        (command,) = (each for each in outputs if isinstance(each, CapCommand))
        before_w = self._caps_w
        self._caps_w = dict(zip(command.jobs, command.cap_w.tolist(), strict=True))
        if len(self._caps_w) < len(command.jobs):
            yield "a job was commanded twice"
        for job, cap_w in self._caps_w.items():
            if not FLOOR_W <= cap_w <= min(HIGHEST_W, before_w.get(job, HIGHEST_W) + STEP_W):
                yield f"{job} went from {before_w.get(job)} W to {cap_w} W"
        for change in (each for each in outputs if isinstance(each, CapChange) and each.device):
            is_cut = change.cap_w < before_w.get(change.job, HIGHEST_W)
            if is_cut and change.cause not in ("fallback", "start"):
                yield from self._unfair(change, plant.workload)

    def _unfair(self, cut, workload):
        jobs = np.unique(workload.job[self._racks_under(cut.device)])
        priority = {
            workload.names[job]: workload.plans[job].priority
            for job in jobs
            if job != workload.idle
        }
        if cut.job not in priority:
            yield f"{cut.device} cut {cut.job}, which is not under it"
        elif cut.priority == max(priority.values()):
            for job in priority:
                if priority[job] < cut.priority and self._caps_w[job] > FLOOR_W:
                    yield f"{cut.device} cut {cut.job} while {job} had {self._caps_w[job]} W"

    def _racks_under(self, name):
        tree = self._tree

        def reaches(device):
            feeds = tree.devices[tree.index[device]].feeds
            return device == name or any(map(reaches, feeds))

        return [name not in tree.index or reaches(tree.names[rack]) for rack in tree.racks]


def settled_band_w(seed):
    """The widest range of any job's cap in `steady` after two minutes, at 6 s of delay."""
    steady = trial("steady", seed)
    plant = steady.scenario.plant.model_copy(update={"actuation": (6, 6)})
    caps_w = []

    def watch(simulator, outputs):
        caps_w.extend(each.cap_w for each in outputs if isinstance(each, CapCommand))

    run_trial(replace(steady, scenario=replace(steady.scenario, plant=plant)), watch)
    return int(np.ptp(caps_w[120:], axis=0).max())
