"""Floors and ramps in the closed loop on `hall`, under limits scaled down to its size.

Swings and ramps are taken from the simulator's truth with plain maxima and minima.
"""

from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.support.invariants import trial
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.results import Alert, CapChange, FloorChange
from wattkeep_generators.experiments.trial_runs import run_trial
from wattkeep_generators.scenario import DemandChange, JobPlan

LIMIT_W = 420_000
SWING = f"swings: [{{peak_to_peak: {LIMIT_W}, within: 5s, band_hz: [0.1, 55]}}]"
RAMP = "ramps: [{change: 400kW, within: 1m}]"


class Run:
    """The scenario `oscillation`, whose job has 1,728 GPUs here and swings by 581 kW."""

    def __init__(self, tmp_path, *overrides, limits=SWING, others=(), events=(), seed=0, **job):
        (tmp_path / "grid.yaml").write_text(f"name: small\n{limits}")
        profile = f"grid.profile={tmp_path / 'grid.yaml'}"
        given = trial("oscillation", seed, profile, "dimmer.gpu_limit_w=960", *overrides)
        jobs = (given.scenario.jobs[0].model_copy(update={"until": 480} | job), *others)
        self.outputs, samples_w, self.floors_w, self.caps_w = [], [], [], []

        def watch(simulator, outputs):
            samples_w.append(simulator.plant.msb_samples_w(20).sum(axis=0))
            (command,) = (each for each in outputs if isinstance(each, CapCommand))
            assert (command.floor_w <= np.minimum(command.cap_w, 800)).all()
            for series, of_jobs in (self.floors_w, command.floor_w), (self.caps_w, command.cap_w):
                series.append(dict(zip(command.jobs, of_jobs, strict=True)).get("pretrain", 0))
            self.outputs += outputs

        scenario = replace(given.scenario, jobs=jobs, events=tuple(events))
        self.score = run_trial(replace(given, scenario=scenario), watch).score()
        self.samples_w = np.array(samples_w)

    def swing_w(self, start=0, stop=None):
        return np.ptp(sliding_window_view(self.samples_w[start:stop].ravel(), 100), axis=1).max()

    def ramp_w(self):
        return np.ptp(sliding_window_view(self.samples_w.mean(axis=1), 61), axis=1).max()

    def of(self, kind, **fields):
        found = (each for each in self.outputs if isinstance(each, kind))
        return [each for each in found if all(getattr(each, k) == v for k, v in fields.items())]


@pytest.mark.parametrize("seed", range(2))
def test_a_new_job_starts_under_a_floor_and_keeps_nearly_the_lowest_that_holds(tmp_path, seed):
    run = Run(tmp_path, seed=seed)

    assert run.swing_w() <= LIMIT_W
    assert run.of(FloorChange)[0].cause == "start"
    assert run.caps_w[470] == 960
    # 960 W less 420 kW over 1,728 GPUs is 717 W; the aim and the meters' noise add to that.
    assert 717 < run.floors_w[470] < 775
    assert not run.of(Alert, rule="swing-limit")


def test_the_extra_energy_is_the_gaps_filled_up_to_the_floor(tmp_path):
    run = Run(tmp_path, "grid.stage_ramps=false")

    filled_j = 1728 * 0.3 * np.maximum(np.array(run.floors_w) - 624, 0).sum()
    assert run.score["smoothing_kwh"] == pytest.approx(filled_j / 3.6e6, rel=0.03)
    assert run.score["throughput"] == pytest.approx(0.98, abs=0.001)


def test_without_the_smoother_the_swing_stands_and_raises_an_alert(tmp_path):
    run = Run(tmp_path, "smoother.enabled=false")

    assert run.swing_w(400, 470) == pytest.approx(1728 * 960 * 0.35, rel=0.01)
    assert run.score["smoothing_kwh"] == max(run.floors_w) == 0
    assert run.of(Alert, rule="swing-limit")


def test_a_job_that_was_already_running_is_found_and_only_it_gets_a_floor(tmp_path):
    quiet = JobPlan(name="quiet", share=0.4, demand=0.7, communication=0)
    run = Run(tmp_path, at=0, until=None, others=[quiet])

    assert run.swing_w(0, 10) > LIMIT_W >= run.swing_w(90)
    assert {change.job for change in run.of(FloorChange)} == {"pretrain"}
    assert run.of(FloorChange)[0].cause == "swing"
    assert not run.of(CapChange)


def test_the_floor_of_a_job_that_does_not_swing_is_released(tmp_path):
    run = Run(tmp_path, communication=0, until=None)

    assert run.floors_w[200] > 700
    assert run.floors_w[-1] == 0


def test_a_floor_outlasts_a_checkpoint(tmp_path):
    run = Run(tmp_path, checkpoint_every=380, checkpoint_for=70, until=None)

    assert run.swing_w() <= LIMIT_W


def test_for_a_job_on_the_whole_site_it_names_the_cap_that_would_be_enough(tmp_path):
    answer = Run(tmp_path, share=1, until=None).of(Alert, rule="smoothing-insufficient")[0]

    # 800 W, and 90% of 420 kW over 3,456 GPUs.
    assert "No allowed floor is enough" in answer.summary
    assert "A cap of 909 W" in answer.summary
    assert Run(tmp_path, "dimmer.gpu_limit_w=909", share=1, until=None).swing_w() <= LIMIT_W


def test_a_floor_is_shed_when_dimmer_needs_the_power(tmp_path):
    other = JobPlan(name="other", share=0.5, demand=0.3, communication=0)
    surge = DemandChange(event="demand", job="other", demand=1, at=300)
    overrides = "dimmer.gpu_limit_w=1200", "grid.stage_ramps=false"
    run = Run(tmp_path, *overrides, others=[other], events=[surge], until=None)

    (shed,) = run.of(FloorChange, cause="shed")
    assert shed.tick == run.of(CapChange)[0].tick
    assert run.floors_w[299] > 0 == max(run.floors_w[310:])
    assert run.of(Alert, rule="smoothing-shed")
    assert run.score["breaker_trips"] == 0


def test_a_start_and_a_crash_are_both_staged_to_the_ramp_limit(tmp_path):
    job = {"limits": RAMP, "communication": 0, "demand": 0.65, "until": 360}
    staged, free = Run(tmp_path, **job), Run(tmp_path, "grid.stage_ramps=false", **job)

    assert staged.ramp_w() <= 400_000 < 1728 * (780 - 140) == pytest.approx(free.ramp_w())
    assert staged.samples_w[355].mean() == pytest.approx(free.samples_w[355].mean())
    assert staged.samples_w[-1].mean() == pytest.approx(free.samples_w[-1].mean())
    assert staged.of(CapChange)[0].cause == "ramp"
    assert free.of(Alert, rule="ramp-limit")
    assert not staged.of(Alert, rule="ramp-limit")
