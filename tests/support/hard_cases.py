"""Loads and conditions that are hard on a power controller. All jobs have one priority."""

import json
from dataclasses import replace

import numpy as np

from tests.support.outside import DATA
from wattkeep import Settings, load_site
from wattkeep.model.messages.results import Alert, JobStep
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.experiments.trial_runs import run_trial
from wattkeep_generators.scenario import load_scenario

SETTLED_S = 300


def jobs(*own, **shared):
    """Four jobs that fill the site, each with its own keys and then the shared ones."""
    own = [*own, *[{}] * (4 - len(own))]
    steps = 0.9, 0.7, 0.5, 0.6
    return [
        {"name": f"job{i}", "share": 0.25, "step": steps[i]} | shared | own[i] for i in range(4)
    ]


def one_job(**keys):
    return [{"name": "train", "share": 1} | keys]


FLAT = jobs(swing=0)
# No controller can hold back a load that is there before its first command.
FLAT_FROM_A_MINUTE = jobs(swing=0, at=60)
LOADS = {
    "steady": {"jobs": jobs()},
    "mixed": {"jobs": jobs({"demand": 0.65}, {"demand": 0.9})},
    "surge": {"jobs": jobs({"at": 200, "until": 400}, {"at": 200, "until": 400})},
    "MLPerf's trace": {"jobs": one_job(trace=str(DATA / "mlperf_gpt3/node_1.txt"))},
    "an H100's trace": {"jobs": one_job(trace=str(DATA / "gpu/nvidia_smi_H100_all_fields_NA.csv"))},
    "checkpoints": {"jobs": one_job(checkpoint_every=180, checkpoint_for=60)},
    "a 20 s step": {"jobs": one_job(step=20, communication=0.2)},
    "bursts": {"jobs": jobs(swing=0, bursts={"busy": 8, "quiet": 6})},
    "churn": {"jobs": jobs(churn={"busy": 150, "quiet": 20})},
    "spanning jobs": {"site": "hall", "jobs": jobs({"per_msb": False}, per_msb=True)},
}
LOST_IN_A_LULL = {
    "jobs": one_job(swing=0),
    "events": [
        {"event": "demand", "job": "train", "demand": 0.5, "at": 120, "until": 440},
        {"event": "controller-loss", "at": 400},
    ],
    "duration": 1020,
}
CONDITIONS = {
    "one line 10% over the mean": {
        "site": "mixed",
        "jobs": one_job(swing=0, demand=0.8),
        "events": [{"event": "line-shift", "by": 0.1, "at": 60}],
    },
    **{
        f"limits reported {each} s early": {
            "plant": {"actuation": [each, each], "limits_reported_early": True},
            "jobs": FLAT_FROM_A_MINUTE,
        }
        for each in (10, 20, 40)
    },
    "the same 40 s, overloaded before the first command": {
        "plant": {"actuation": [40, 40], "limits_reported_early": True},
        "jobs": FLAT,
    },
    "meters 10 s late": {"plant": {"meter_delay": 10}, "jobs": FLAT},
    "meters with a 60 s mean": {"plant": {"meter_mean": 60}, "jobs": FLAT},
    "unlisted load, and no controller": {"plant": {"unlisted_load": 0.08}, **LOST_IN_A_LULL},
    "GPUs 10% over, and no controller": {"plant": {"overshoot": 0.1}, **LOST_IN_A_LULL},
    "a 7 s step": {"jobs": one_job(step=7, communication=2 / 7, swing=0.6), "duration": 1800},
    "a start with 40 s of actuation": {
        "plant": {"actuation": [40, 40], "unlisted_load": 0.08},
        "jobs": jobs({"at": 120}, {"at": 120}, swing=0),
    },
}


def timed_job(step):
    """One job swings the site. Another fills it later, so the first runs both free and capped."""
    return {
        "jobs": [
            {"name": "train", "share": 0.5, "step": step, "communication": 0.25, "swing": 0.4},
            {"name": "other", "share": 0.5, "swing": 0, "at": 600},
        ],
        "duration": 1500,
    }


STEPS = {f"steps of {each} s": timed_job(each) for each in (7, 10, 20)}


def hard_trial(folder, name, seed, *overrides, **changes):
    keys = (
        {"name": name, "site": "row", "duration": 600}
        | (LOADS | CONDITIONS | STEPS)[name]
        | changes
    )
    (path := folder / "scenario.yaml").write_text(json.dumps(keys))
    scenario = load_scenario(path)
    site = replace(load_site(scenario.site), networks=(), cooling=None)
    return Trial(site, scenario, Settings().with_overrides(overrides), seed)


def watched(trial):
    """The score, with the `swing` of the fullest breaker once it has settled, and the `alerts`."""
    loads, alerts = [], set()

    def watch(simulator, outputs):
        loads.append(simulator.plant.electrics.load[trial.site.tree.heads].max())
        alerts.update(each.rule for each in outputs if isinstance(each, Alert))

    score = run_trial(trial, watch).score()
    return score | {"swing": np.ptp(loads[SETTLED_S:]), "alerts": alerts, "loads": loads}


def slowdowns(trial):
    """For the job `train`, in each span that its step was read from: measured, and the truth."""
    speeds, steps = [], []

    def watch(simulator, outputs):
        speeds.append(simulator.plant.workload.speed[simulator.plant.workload.names.index("train")])
        read = (each for each in outputs if isinstance(each, JobStep) and each.free_step_s)
        steps.extend((each, np.mean(speeds[-round(each.span_s) :])) for each in read)

    run_trial(trial, watch)
    return np.array([(1 - x.free_step_s / x.step_s, 1 - speed) for x, speed in steps]).reshape(
        -1, 2
    )


def static_work(trial):
    simulator = trial.under("static").simulator()
    while simulator.elapsed_s < simulator.duration_s:
        simulator.run_second()
    return simulator.score()["throughput"]
