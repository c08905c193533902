"""Jobs' totals in a closed loop: against the simulator's truth, and wherever they are shown."""

from collections import Counter

import numpy as np
import pytest

from tests.support.outside import wattkeep, wattkeep_json
from wattkeep.model.messages.results import JobTotals
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.store.reading import open_run
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.experiments.trial_runs import run_trial
from wattkeep_generators.scenario import load_scenario
from wattkeep_sinks.summary.job_totals import LatestJobTotals
from wattkeep_sinks.views.dashboard.jobs import job_view, jobs_view
from wattkeep_sinks.views.dashboard.moment import Moment, recorded_ticks
from wattkeep_sinks.views.dashboard.power_tree import PowerTree
from wattkeep_sinks.views.report.page import views

SCENARIO = """
name: job-faults
site: row
duration: 400s
settings: {jobs: {checkpoint_s: 60s, restart_s: 20s, stall_s: 25s, spares: 8/72}}
jobs:
  - {name: hangs, share: 0.34}
  - {name: requeued, share: 0.33}
  - {name: saves, share: 0.33, checkpoint_every: 60s, checkpoint_for: 30s}
events:
  - {event: job-stall, job: hangs, at: 150s, until: 200s}
  - {event: job-requeue, job: requeued, at: 220s, until: 260s}
"""
# Hosts are polled, so each edge may be seen this much later.
POLL_S = 3


def run(folder, seed, more=""):
    (path := folder / "scenario.yaml").write_text(SCENARIO + more)
    scenario, latest = load_scenario(path), LatestJobTotals()
    energy_kwh, down_s = Counter(), Counter()

    def score(simulator, outputs):
        plant, work = simulator.plant, simulator.plant.workload
        power_w = np.bincount(work.job, plant.draw.mean_w * work.rack_gpus, work.idle + 1)
        for job, name in enumerate(work.names):
            energy_kwh[name] += power_w[job] / 3.6e6
            down_s[name] += not (work.running[job] and work.speed[job])
        for each in outputs:
            if isinstance(each, JobTotals):
                latest.add(each)

    run_trial(Trial(load_site("row"), scenario, scenario.over(Settings()), seed), score)
    return {each["job"]: each for each in latest.figures()}, energy_kwh, down_s


@pytest.mark.parametrize("seed", [0, 1])
def test_energy_interruptions_and_time_match_the_truth(tmp_path, seed):
    jobs, energy_kwh, down_s = run(tmp_path, seed)

    assert {name: job["energy_kwh"] for name, job in jobs.items()} == pytest.approx(
        energy_kwh, rel=0.01
    )
    # A stall holds its restart, and a requeue is followed by one.
    costs_s = {"hangs": 150 % 60, "requeued": 220 % 60 + 20, "saves": 0}
    for name, job in jobs.items():
        assert job["interruptions"] == (down_s[name] > 0)
        expected_s = 400 - down_s[name] - costs_s[name]
        assert job["effective_s"] == pytest.approx(expected_s, abs=2 * POLL_S)


def test_worst_cases_that_stand_in_for_readings_are_no_energy(tmp_path):
    outage = "  - {event: sensors-out, hosts: 1, psus: 1, at: 300s}\n"
    jobs, energy_kwh, _ = run(tmp_path, 0, outage)

    job = jobs["saves"]
    assert 0.75 <= job["energy_coverage"] <= job["time_coverage"] < 0.8
    assert job["energy_kwh"] == pytest.approx(energy_kwh["saves"] * job["energy_coverage"], 0.06)


def test_the_summary_the_report_the_dashboard_and_explain_agree(tmp_path):
    (tmp_path / "scenario.yaml").write_text(SCENARIO)
    summary = wattkeep_json("simulate", "scenario.yaml", "--out", "run", cwd=tmp_path)
    stored = open_run(tmp_path / "run")
    ticks = recorded_ticks(stored)
    moment = Moment(stored, PowerTree(stored), ticks, ticks[-1], False)

    (job,) = (each for each in summary["jobs"] if each["job"] == "requeued")
    assert (job["effective_s"], job["effective_share"]) == (300, 0.75)
    assert stored.table("job_total", job="requeued")["effective_s"].iloc[-1] == 300
    (reported,) = (each for each in views(stored)["listings"] if "Effective" in each["columns"])
    for rows in (reported["rows"], jobs_view(moment, "")["listings"][1].rows):
        assert ("40 s", "20 s", "40 s", "75.0%", "66.7%") in [tuple(row[-5:]) for row in rows]
    said = "75.0% of that time was effective, with 1 interruption"
    assert said in dict(job_view(moment, "requeued")["lines"])["Training"]
    printed = wattkeep("explain", "run", "--job", "requeued", cwd=tmp_path).stdout
    assert said in " ".join(printed.split())
