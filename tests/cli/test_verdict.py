"""The terminal, the summary, the report and the live page give a run one verdict."""

import json

import pytest

from tests.support.outside import wattkeep
from wattkeep import open_run
from wattkeep_sinks.views.dashboard.state import DashboardState
from wattkeep_sinks.views.report.page import views


@pytest.mark.parametrize(
    ("scenario", "policy", "level", "words", "dark"),
    [
        ("steady", "none", "critical", "1 breaker tripped: msb-1 at 20", ["power-lost"]),
        ("feed-loss", "dimmer", "critical", "was found dark at 20", ["feed-lost"]),
        ("surge", "dimmer", "ok", "no breaker tripped", []),
    ],
)
def test_all_say_the_same_and_a_dark_board_is_one_alert(
    tmp_path, scenario, policy, level, words, dark
):
    said = wattkeep(
        "simulate", scenario, "--site", "row", "--policy", policy, "--out", tmp_path, cwd=tmp_path
    )

    summary, run = json.loads((tmp_path / "summary.json").read_text()), open_run(tmp_path)
    text = summary["verdict"]["text"]
    assert summary["verdict"]["level"] == level and words in text
    assert text in " ".join(said.stdout.split())
    (live := DashboardState()).show(run)
    status = live.answer("overview")["status"]
    assert views(run)["verdict"]["text"] == text == status["finished"]["verdict"].text
    assert (status["verdict"]["text"] == "Power lost: msb-1 is dark") == (policy == "none")
    rules = [each["rule"] for each in summary["alerts"]]
    assert [each for each in rules if each in ("power-lost", "feed-lost")] == dark
    # In `feed-loss`, a rack under another panel loses PSUs of its own later.
    effects = [
        x
        for x in summary["alerts"]
        if x["rule"] in ("drain-rack", "capacity-lost", "sensor-missing")
    ]
    assert [each["subject"] for each in effects] == ["rack-1-1-2-2"] * (scenario == "feed-loss")


def test_a_compliance_page_of_the_run_that_was_replaced_is_marked_stale(tmp_path):
    simulate = "simulate", "steady", "--site", "row", "--duration", "30s", "--out", tmp_path
    wattkeep(*simulate, cwd=tmp_path)
    wattkeep("compliance", tmp_path, "--profile", "ercot", cwd=tmp_path)

    wattkeep(*simulate, cwd=tmp_path)

    names = sorted(each.name for each in tmp_path.glob("*compliance*"))
    assert names == ["stale-compliance-ercot.csv", "stale-compliance-ercot.html"]


@pytest.mark.parametrize(
    ("scenario", "policy", "culprit"), [("demo", "dimmer", "batch"), ("steady", "none", None)]
)
def test_a_step_is_blamed_on_the_job_that_made_it_or_on_none(tmp_path, scenario, policy, culprit):
    wattkeep(
        "simulate", scenario, "--site", "row", "--policy", policy, "--out", "run", cwd=tmp_path
    )

    said = wattkeep("compliance", "run", "--profile", "ercot", "--json", cwd=tmp_path)

    worst = json.loads(said.stdout)["limits"][0]["parts"][0]
    assert (worst["job"] and worst["job"].partition("-")[0]) == culprit
