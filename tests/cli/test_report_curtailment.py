import csv
import json
from pathlib import Path

import pytest

from tests.support.outside import DATA, require, wattkeep, wattkeep_json

EVENT = "--to", "70kW", "--at", "2027-01-15T02:00:00Z", "--until", "2027-01-15T02:30:00Z"


def replayed(folder, kilowatts):
    """One reading a minute from midnight. None is a gap."""
    rows = (f"2027-01-15T{i // 60:02}:{i % 60:02}:00Z,{x}000" for i, x in enumerate(kilowatts) if x)
    (folder / "meter.csv").write_text("time,power_w\n" + "\n".join(rows))
    wattkeep_json("replay", folder / "meter.csv", "--out", folder / "run", cwd=folder)
    return folder / "run"


def report(run, *flags):
    done = wattkeep(
        "report", "curtailment", run, *flags, "--out", run.parent / "proof", "--json", cwd=run
    )
    return done.returncode, json.loads(done.stdout)


def test_the_real_event_has_its_published_figures(tmp_path):
    require((trace := DATA / "emerald/SRP_total_power.csv").exists(), "set WATTKEEP_TEST_DATA")
    wattkeep_json("replay", trace, "--power-column", "total", "--out", "run", cwd=tmp_path)
    times = "--at", "2025-05-04T16:30:00-07:00", "--until", "2025-05-04T19:30:00-07:00"

    code, found = report(tmp_path / "run", "--to", "70kW", *times)

    assert (code, found["ok"], found["held_share"]) == (0, True, 1)
    assert (found["baseline_w"], found["mean_w"]) == pytest.approx((93_104, 63_880), abs=1)
    assert found["shed_kwh"] == pytest.approx(87.7, abs=0.05)


def test_a_late_start_fails_and_the_rows_add_up(tmp_path):
    run = replayed(tmp_path, [50] * 30 + [100] * 60 + [90] * 33 + [60] * 40)

    code, found = report(run, *EVENT, "--interval", "10m")

    assert (code, found["ok"], found["baseline_w"]) == (1, False, 100_000)
    assert found["reached_after_s"] == pytest.approx(180, abs=7)
    assert found["shed_kwh"] == pytest.approx((3 * 10 + 27 * 40) / 60)
    rows = [*csv.DictReader(Path(found["csv"]).read_text().splitlines())]
    assert [float(each["mean_w"]) for each in rows] == [69_000, 60_000, 60_000]
    assert report(run, *EVENT, "--min-held", "85%", "--baseline", "80kW")[1]["ok"]


def test_time_with_no_reading_is_not_held(tmp_path):
    run = replayed(tmp_path, [100] * 110 + [60] * 20 + [None] * 15 + [60] * 15)

    code, found = report(run, *EVENT)

    assert code == 1 and found["held_share"] == found["measured_share"] < 0.65


def test_a_runs_own_order_is_found_with_its_cost_to_each_job(tmp_path):
    summary = wattkeep_json(
        "simulate", "curtailment", "--site", "row", "--out", "run", cwd=tmp_path
    )

    code, found = report(tmp_path / "run")

    assert (code, found["held_share"]) == (0, 1)
    assert found["target_w"] == summary["power"]["limit_w"]
    assert found["baseline"]["method"] == "before" and found["baseline_w"] > found["target_w"]
    assert 0.97 * found["target_w"] < found["mean_w"] <= found["target_w"]
    assert found["jobs"] and all(each["gpu_hours_lost"] > 0 for each in found["jobs"])
    # The 7 s mean lags a little behind a line that is falling.
    assert summary["power"]["peak_7s_share"] < 1.05 < found["baseline_w"] / found["target_w"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "holds no curtailment"),
        (EVENT[:4], "give all three"),
        ((*EVENT[:5], "2027-01-15T01:00:00Z"), "is not after"),
        (EVENT, "no second of that time has a reading"),
    ],
)
def test_what_cannot_be_reported_is_refused(tmp_path, flags, cause):
    done = wattkeep("report", "curtailment", replayed(tmp_path, [100] * 10), *flags, cwd=tmp_path)

    assert done.returncode == 2 and cause in done.stderr
