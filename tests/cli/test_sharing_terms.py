"""Weights, slowdown bounds and speed curves, from where people write them to what they read."""

import json

import pytest

from tests.support.hard_cases import STEPS
from tests.support.outside import wattkeep, wattkeep_json
from wattkeep import InputError, load_site
from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.inventory.jobs import place_jobs, read_job_file
from wattkeep.ingest.sources.live.control_metrics import read_job
from wattkeep.model.jobs import Sharing
from wattkeep.model.speed_curves import SPEED_CURVES

SITE = """
name: lab
platform: h100
devices:
  - {name: main, level: msb, rating: 80kW}
  - {name: r1, level: rack, parent: main, hosts: "a[1-4]", gpus: 32, load: 20kW}
  - {name: r2, level: rack, parent: main, hosts: "b[1-4]", gpus: 32, load: 20kW}
job_classes:
  - {qos: high, priority: 9, weight: 2, max_slowdown: 5%, speed_curve: pretraining}
  - {}
"""


def placed(folder, table):
    (folder / "site.yaml").write_text(SITE)
    (folder / "jobs.csv").write_text(table)
    (placement,) = place_jobs(
        load_site(folder / "site.yaml"), read_job_file(folder / "jobs.csv"), 0, print
    )
    return {job.name: job.terms for job in placement.jobs}


def test_a_jobs_own_terms_go_before_those_of_its_class(tmp_path):
    table = "Job;Hosts;QOS;Weight;Max slowdown;Speed curve\n"
    table += "x;a[1-4];high;1,5;;\ny;b[1-4];;;10 %;Inference\n"

    assert placed(tmp_path, table) == {
        "x": Sharing(1.5, 0.05, SPEED_CURVES["pretraining"]),
        "y": Sharing(1, 0.1, SPEED_CURVES["inference"]),
    }


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("weight", "0", "not between 0.01 and 100"),
        ("max_slowdown", "10", "not between 0 and 1"),
        ("speed_curve", "training", "pretraining"),
        ("max_slowdwon", "0.1", "did you mean"),
    ],
)
def test_a_term_that_cannot_be_meant_is_refused(tmp_path, column, cell, cause):
    with pytest.raises(InputError, match=cause):
        placed(tmp_path, f"job,hosts,{column}\nx,a1,{cell}\n")


def test_a_writer_of_samples_can_give_them():
    tree = load_site("row").tree
    tags = {"rack": tree.names[tree.racks[0]], "job": "x", "speed_curve": "0.5:0.7"}
    fields = {"gpus": 4, "job_gpus": 4, "weight": 2}

    _, job, _ = read_job(Metric("wattkeep_job", tags, fields, 0), tree)

    assert job.terms == Sharing(2, 1, ((0.5, 0.7), (1, 1)))
    with pytest.raises(ValueError, match="wattkeep_job: weight is"):
        read_job(Metric("wattkeep_job", tags, fields | {"weight": -1}, 0), tree)


def test_check_says_what_the_tiers_cost(tmp_path):
    (tmp_path / "site.yaml").write_text(SITE)

    said = " ".join(wattkeep("check", "site.yaml", cwd=tmp_path).stdout.split())

    assert "and the highest at 100.0% of its speed. Weights in one priority keep" in said


def test_compare_shows_that_tiers_buy_the_top_jobs_speed_with_work(tmp_path):
    flags = "--site", "row", "--runs", "1", "--policy", "dimmer", "--policy", "weights"

    tiers = wattkeep_json("compare", "steady", *flags, cwd=tmp_path)["tiers"]

    assert tiers["work_by_weights"] > tiers["work_by_tiers"] + 0.02
    assert tiers["top_speed_by_tiers"] > tiers["top_speed_by_weights"] + 0.02


def test_explain_and_the_totals_give_a_measured_slowdown_beside_the_modelled(tmp_path):
    scenario = {"name": "timed", "site": "row"} | STEPS["steps of 7 s"]
    (tmp_path / "timed.yaml").write_text(json.dumps(scenario))
    summary = wattkeep_json("simulate", "timed.yaml", "--out", "run", cwd=tmp_path)
    asked = "explain", "run", "--job", "train", "--at", "20m"

    answer = wattkeep_json(*asked, cwd=tmp_path)

    cap, totals = answer["cap"], {each["job"]: each["slowdown"] for each in summary["jobs"]}
    assert 0.03 < cap["measured_slowdown"] == pytest.approx(cap["modelled_slowdown"], abs=0.03)
    assert totals["other"] is None
    assert (
        0.02 < totals["train"]["measured"] == pytest.approx(totals["train"]["modelled"], abs=0.02)
    )
    said = " ".join(wattkeep(*asked, cwd=tmp_path).stdout.split())
    assert f"Measured from its step: {cap['measured_slowdown']:.1%} slower. Modelled:" in said
