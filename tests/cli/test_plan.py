import json

import pytest
import yaml

from tests.sinks.report.test_page import browser, show  # noqa: F401
from tests.support.outside import wattkeep, wattkeep_json
from wattkeep.ingest.inventory.speed_curve import read_speed_curve
from wattkeep.model.errors import InputError

BUDGET = "plan", "provision", "--budget", "150MW"


def test_150_mw_of_catalina_is_about_83000_gpus_near_960_w(tmp_path, show):  # noqa: F811
    plan = wattkeep_json(*BUDGET, "--platform", "catalina", "--platform", "h100", cwd=tmp_path)
    assert 940 <= plan["best_cap_w"] <= 1020
    assert plan["gpus"] == pytest.approx(83_000, rel=0.02)
    assert 0.05 <= plan["gain"] <= 0.11
    assert 1 / plan["platforms"][1]["relative_throughput_uncapped"] == pytest.approx(1.9, abs=0.1)
    assert len({each["gpus"] for each in plan["sensitivity"]}) > 5
    assert "fitted" in plan["assumptions"][0]
    assert json.loads((tmp_path / plan["plot"]).with_suffix(".json").read_text()) == plan
    page = show(tmp_path / plan["plot"], width=390)
    assert (
        page.get_by_role("img", name="Work for the budget").locator(".scatterlayer .trace").count()
        == 2
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_measured_curve_and_spares_change_the_answer(tmp_path):
    (tmp_path / "c.csv").write_text("Power limit (W);tokens/s\n600;4000\n800;9900\n1200;10000\n")
    plan = wattkeep_json(*BUDGET, "--curve", "c.csv", "--spares", "8/72", cwd=tmp_path)
    assert plan["best_cap_w"] == pytest.approx(800, abs=2)
    assert plan["working_gpus"] == pytest.approx(plan["gpus"] * 64 / 72)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cap_w,speed\n600,1\n900,0.9\n", r":3: the speed falls from 1 at 600 W"),
        ("600,1\n900,2\n", ":1: there is no header"),
        ("cap_w,step time\n600,2\n900,1\n", "no header"),
        ("cap_w,speed\n600,fast\n", ':2: "fast" is not a number'),
        ("cap_w,speed\n600,1\n600,2\n", "two limits"),
        ("cap_w,speed\n600,0\n900,1\n", ":2: .* above zero"),
    ],
)
def test_a_bad_curve_is_refused_at_its_line(tmp_path, text, message):
    (tmp_path / "c.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_speed_curve(tmp_path / "c.csv")


def test_a_curve_takes_units_repeats_and_other_columns(tmp_path):
    (tmp_path / "c.csv").write_text(
        "power draw,limit (kW),perf/W,perf\n1,0.6,9,40%\n1,600W,9,60%\n1,1.2,9,1\n"
    )
    assert read_speed_curve(tmp_path / "c.csv") == ((600, 0.5), (1200, 1))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--budget", "20kW"], "20 kW is too little: one catalina rack needs"),
        (["--budget", "1MW", "--spares", "72/72"], "is not a share"),
        ([], "--budget: give the power"),
    ],
)
def test_an_impossible_plan_is_refused_and_leaves_no_folder(tmp_path, flags, message):
    done = wattkeep("plan", "provision", *flags, cwd=tmp_path)
    assert (done.returncode, message in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_headroom_of_the_mlperf_trace_says_what_it_cannot_know(tmp_path, data, show):  # noqa: F811
    node = {"level": "rack", "gpus": 8, "psus": 0, "load": "1.8kW"}
    devices = [{"name": "<b>main", "level": "msb", "rating": "450kW", "meter": False}]
    devices += [{"name": f"node_{i}", "parent": "<b>main", **node} for i in range(1, 65)]
    site = {"name": "smc", "platform": "h100", "devices": devices}
    (tmp_path / "site.yaml").write_text(yaml.safe_dump(site))
    wattkeep_json("replay", data / "mlperf_gpt3", "--site", "site.yaml", "--out", "r", cwd=tmp_path)
    found = wattkeep_json("plan", "headroom", "r", cwd=tmp_path)

    # The data's own notes give a peak of 453.6 kW. 97% of the rating leaves 628 W for each GPU.
    (main,) = found["devices"]
    assert main["power_w"] == pytest.approx(453_600, rel=0.005)
    assert found["safe_cap_w"] == pytest.approx((0.97 * 450_000 / 64 - 1800) / 8, abs=2)
    for words in ("Any other load", "no meter above them", "--measured-at"):
        assert any(words in each for each in found["unknowns"])
    page = show(tmp_path / found["plot"])
    assert "set by <b>main" in page.inner_text("h1")
    assert "What this cannot know" in page.inner_text("main")
    assert "Cannot know" in wattkeep("plan", "headroom", "r", cwd=tmp_path).stdout
    late = wattkeep("plan", "headroom", "r", "--start", "2030-01-01T00:00:00Z", cwd=tmp_path)
    assert (late.returncode, "no rack has a reading" in late.stderr) == (2, True)
