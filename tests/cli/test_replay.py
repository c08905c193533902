import json
import subprocess
import sys

import pytest

from tests.ingest.traces import save, table


def replay(folder, *arguments):
    command = [sys.executable, "-m", "wattkeep_cli", "replay", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def summary(folder, *arguments):
    done = replay(folder, *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_real_training_run_gives_its_power_and_its_step_frequency(tmp_path, data):
    found = summary(tmp_path, data / "mlperf_gpt3")
    assert (found["input"]["devices"], found["input"]["readings"]) == (64, 9600)
    assert found["power"]["mean_w"] == pytest.approx(435.4e3, rel=0.005)
    assert found["power"]["peak_7s_w"] == pytest.approx(453.6e3, rel=0.005)
    (oscillation,) = found["oscillations"]
    assert oscillation["frequency_hz"] == pytest.approx(0.0928, rel=0.05)
    assert found["dimmer"]["episodes"] == 0


@pytest.mark.parametrize(("limit", "acts"), [("440kW", True), ("600kW", False)])
def test_dimmer_acts_only_under_a_limit_that_the_run_reaches(tmp_path, data, limit, acts):
    dimmer = summary(tmp_path, data / "mlperf_gpt3", "--limit", limit)["dimmer"]
    assert (dimmer["episodes"] > 0, dimmer["min_cap_w"] is not None) == (acts, acts)


def test_a_table_needs_no_config_and_leaves_a_whole_run(tmp_path):
    rows = [(t, device, 100 if t < 20 else 400) for t in range(31) for device in "ab"]
    found = summary(tmp_path, save(tmp_path, table([*rows, (3.5, "a", "N/A")])), "--out", "run")
    assert found["power"]["mean_w"] == pytest.approx((20 * 200 + 10 * 800) / 30, rel=1e-3)
    assert found["power"]["peak_7s_w"] == pytest.approx(800)
    assert (found["input"]["readings"], found["input"]["skipped"]) == (62, 1)
    kept = {file.name for file in (tmp_path / "run").iterdir()}
    assert kept >= {"summary.json", "run.db", "report.html"}


def test_a_single_moment_gives_its_total(tmp_path):
    found = summary(tmp_path, save(tmp_path, table([(0, "a", 700), (0, "b", 300)])))
    assert found["power"]["mean_w"] == pytest.approx(1000)


def test_flags_settle_what_a_file_leaves_open(tmp_path):
    path = save(
        tmp_path, "at;x;y;load\n01/02/2026 13:00:00;p;q;1.500\n01/02/2026 13:00:05;p;q;1.500\n"
    )
    flags = "--time-column at --device-column y --power-column load --unit kW --tz Europe/Paris"
    found = summary(tmp_path, path, *flags.split(), "--date-order", "dmy", "--decimal", "point")
    assert found["input"]["start"] == "2026-02-01T12:00:00Z"
    assert found["input"]["assumed"]["device_column"] == "y"
    assert found["power"]["mean_w"] == pytest.approx(1500)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["empty.csv"], "empty.csv:1: the file is empty"),
        (["absent.csv"], "absent.csv: no such file"),
        (["power.csv", "--limit", "lots"], '--limit: "lots" is not a power'),
        (["power.csv", "--tz", "Europe/Pariss"], 'did you mean "Europe/Paris"?'),
        (["power.csv", "--power-column", "wats"], 'power.csv:1: --power-column: column "wats"'),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_leaves_no_run(tmp_path, arguments, message):
    files = {save(tmp_path, "", "empty.csv"), save(tmp_path, table([(0, "a", 700)]))}
    done = replay(tmp_path, *arguments)
    assert (done.returncode, done.stdout, set(tmp_path.iterdir())) == (2, "", files)
    assert message in done.stderr
    assert "Traceback" not in done.stderr
