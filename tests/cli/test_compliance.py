import json

import numpy as np
import pytest

from tests.ingest.nvidia_logs import stamp
from tests.sinks.compliance.records import MW, job, recorded
from tests.support.outside import wattkeep, wattkeep_json

NAME = "[red]a[/red]\x1b[2J"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A job starts, and 6 MW come at once."""
    folder = tmp_path_factory.mktemp("compliance")
    jobs = job(NAME, range(50, 100, 10), 6 * MW)
    recorded(folder, np.repeat([50 * MW, 56 * MW], 50), extra=jobs)
    return folder


@pytest.mark.parametrize(
    ("flags", "verdict", "code"),
    [
        (["aeso", "--strict"], "pass", 0),
        (["ercot"], "not assessed", 0),
        (["ercot", "--strict"], "not assessed", 1),
        (["ieso"], "fail", 1),
    ],
)
def test_the_exit_code_follows_the_verdict(folder, tmp_path, flags, verdict, code):
    done = wattkeep("compliance", folder, "--json", "--out", "o", "--profile", *flags, cwd=tmp_path)

    assert (json.loads(done.stdout)["verdict"], done.returncode) == (verdict, code)
    written = sorted(path.name for path in (tmp_path / "o").iterdir())
    assert written == [f"compliance-{flags[0]}.csv", f"compliance-{flags[0]}.html"]


def test_a_job_name_stays_text(folder):
    done = wattkeep("compliance", ".", "--profile", "ieso", cwd=folder)

    assert r"job [red]a[/red]\x1b[2J" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "the run had no grid profile"),
        (["--profile", "ercto"], "ercot"),
        (["--profile", "aeso", "--out", "run.db"], "give --out a folder"),
    ],
)
def test_bad_input_exits_2_with_a_remedy(folder, flags, message):
    done = wattkeep("compliance", ".", *flags, cwd=folder)

    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_real_trace_is_not_assessed_above_what_its_sampling_sees(data, tmp_path):
    settings = "--set", "grid.profile=ercot"
    wattkeep_json("replay", data / "mlperf_gpt3", *settings, "--out", "run", cwd=tmp_path)

    (limit,) = wattkeep_json("compliance", "run", cwd=tmp_path)["limits"]

    assert [(part["low_hz"], part["high_hz"], part["verdict"]) for part in limit["parts"]] == [
        (0.1, 0.25, "pass"),
        (0.25, 55, "not assessed"),
    ]


@pytest.mark.parametrize(
    ("columns", "name", "verdict"),
    [
        (("power.draw", "power.draw.instant"), "NVIDIA H100", "fail"),
        (("power.draw",), "NVIDIA H100", "not assessed"),
        (("power.draw",), "NVIDIA A100-SXM4-80GB", "pass"),
    ],
)
def test_a_mean_over_one_second_never_passes_a_faster_swing(tmp_path, columns, name, verdict):
    """The GPU swings by 500 W each second, which its mean cannot show. An A100 gives no mean."""
    rows = [["timestamp", "index", "name", *(f"{each} [W]" for each in columns)]]
    for i in range(1200):
        watts = 400 + i % 3 / 100, (650 if i % 10 < 5 else 150) + i % 3 / 100
        rows.append(
            [stamp(i / 10), "0", name, *(f"{each:.2f} W" for each in watts[: len(columns)])]
        )
    (tmp_path / "gpu.csv").write_text("".join(", ".join(row) + "\n" for row in rows))
    (tmp_path / "grid.yaml").write_text(
        "name: tiny\nswings: [{peak_to_peak: 100W, band_hz: [0.6, 3]}]"
    )
    wattkeep_json("replay", "gpu.csv", "--out", "run", cwd=tmp_path)

    done = wattkeep("compliance", "run", "--profile", "grid.yaml", "--json", cwd=tmp_path)

    assert json.loads(done.stdout)["verdict"] == verdict
