"""The terminal, the summary, the report and the live page give a run one verdict."""

import json
import re
from dataclasses import asdict

import pytest
from typer.testing import CliRunner

from tests.support.outside import wattkeep
from wattkeep import open_run
from wattkeep.model.units import format_watts
from wattkeep.schema.documents import builtin_names
from wattkeep_cli.main import app
from wattkeep_generators.experiments.policies import POLICIES
from wattkeep_sinks.views.dashboard.state import DashboardState
from wattkeep_sinks.views.report.devices import tightest_devices
from wattkeep_sinks.views.report.page import views

TONES = {"critical": {"critical"}, "watch": {"warning"}, "ok": {"good", "plain"}}
TONES["unknown"] = {"plain", "warning"}


def simulated(folder, scenario, policy):
    """In this process, which saves each of many runs the time to start."""
    flags = "--site", "row", "--policy", policy, "--out", str(folder)
    done = CliRunner().invoke(app, ["simulate", scenario, *flags], env={"COLUMNS": "300"})
    assert done.exit_code == 0, done.exception
    return json.loads((folder / "summary.json").read_text()), done.stdout


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("scenario", builtin_names("scenarios"))
def test_all_give_one_verdict_and_one_peak_and_no_harm_is_green(tmp_path, scenario, policy):
    summary, terminal = simulated(tmp_path, scenario, policy)

    (live := DashboardState()).show(run := open_run(tmp_path))
    page, report = live.answer("overview")["status"]["finished"], views(run)
    level, text = summary["verdict"]["level"], summary["verdict"]["text"]
    assert text in terminal.splitlines()
    assert report["verdict"] == asdict(page["verdict"])
    assert report["verdict"]["text"] == text and report["verdict"]["tone"] in TONES[level]
    assert report["story"] == [asdict(each) for each in page["story"]]

    peak = format_watts(summary["power"]["peak_7s_w"])
    assert re.search(rf"Peak power +{peak} ", terminal)
    assert report["findings"][0]["value"] == page["peak"].value == peak
    # The site's only MSB carries the same load, and its row must not give another peak.
    (msb,) = (each for each in tightest_devices(run) if each.level == "msb")
    if summary["power"]["coverage"] == 1:
        assert format_watts(msb.peak_7s_w) == peak

    harms = [x for x in summary["alerts"] if x["severity"] == "critical" or "-lost" in x["rule"]]
    if summary["score"]["breaker_trips"] or any(x["rule"] != "capacity-lost" for x in harms):
        assert level == "critical"


@pytest.mark.parametrize(
    ("scenario", "policy", "words", "dark"),
    [
        ("steady", "none", "1 breaker tripped: msb-1 at 20", ["power-lost"]),
        ("feed-loss", "dimmer", "was found dark at 20", ["feed-lost"]),
        ("surge", "dimmer", "no breaker tripped", []),
    ],
)
def test_a_dark_board_is_one_alert(tmp_path, scenario, policy, words, dark):
    summary, _ = simulated(tmp_path, scenario, policy)

    assert words in summary["verdict"]["text"]
    assert summary["verdict"]["level"] == ("critical" if dark else "ok")
    rules = [each["rule"] for each in summary["alerts"]]
    assert [each for each in rules if each in ("power-lost", "feed-lost")] == dark
    # In `feed-loss`, a rack under another panel loses PSUs of its own later.
    effects = [
        x
        for x in summary["alerts"]
        if x["rule"] in ("drain-rack", "capacity-lost", "sensor-missing")
    ]
    assert [each["subject"] for each in effects] == ["rack-1-1-2-2"] * (scenario == "feed-loss")


def test_the_time_under_caps_is_that_in_which_any_episode_was_open(tmp_path):
    summary, _ = simulated(tmp_path, "feed-loss", "dimmer")

    episodes = open_run(tmp_path).table("dimmer")
    seconds = {s for each in episodes.itertuples() for s in range(each.start, each.end)}
    assert len(episodes) > 1 and summary["dimmer"]["capping_s"] == len(seconds)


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
