import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.outside import WATTKEEP, wattkeep, wattkeep_json

# Uncapped, the MSB carries about 120% and trips within a minute.
SITE = """\
name: tight
platform: catalina
counts:
  msb: {count: 1, rating: 200kW}
  sb: {count: 1, rating: 1MW}
  rpp: {count: 1, rating: 1MW}
  rack: {count: 4}
"""
TRIAL = ("steady", "--site", "tight.yaml", "--duration", "90s")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    (folder / "tight.yaml").write_text(SITE)
    return folder


@pytest.fixture(scope="module")
def comparison(folder):
    return wattkeep_json("compare", *TRIAL, "--seed", 4, "--runs", 2, cwd=folder)


def test_trips_are_summed_and_the_rest_averaged(comparison):
    policies = comparison["policies"]
    first, second = (run["throughput"] for run in comparison["scores"]["dimmer"])

    assert list(policies) == ["none", "static", "per-rack", "dimmer", "weights", "oracle"]
    assert (policies["none"]["breaker_trips"], policies["none"]["runs_with_a_trip"]) == (2, 2)
    assert policies["dimmer"]["breaker_trips"] == policies["static"]["breaker_trips"] == 0
    assert first != second
    assert policies["dimmer"]["throughput"] == pytest.approx((first + second) / 2)
    assert policies["dimmer"]["min_throughput"] == min(first, second)
    assert policies["static"]["gain_over_static"] == 0
    assert policies["oracle"]["share_of_oracle"] == 1
    assert policies["static"]["static_cap_w"] == pytest.approx((194_000 - 68_000) / 144, rel=0.04)


def test_a_run_is_the_one_that_simulate_gives_for_its_seed(folder, comparison):
    alone = wattkeep_json("simulate", *TRIAL, "--seed", 5, "--policy", "per-rack", cwd=folder)

    assert comparison["scores"]["per-rack"][1] == {"seed": 5, **alone["score"]}


def test_the_plot_and_the_figures_are_kept_under_runs(folder, comparison):
    page = folder / comparison["plot"]

    assert page.parent.parent == folder / "runs"
    assert json.loads(page.with_suffix(".json").read_text()) == comparison
    views = json.loads(page.read_text().partition('id="views">')[2].partition("</script>")[0])
    none, score = views["policies"][0], comparison["scores"]["none"][0]
    assert max(none["load_7s"]["y"][6:]) == pytest.approx(score["peak_7s_load"], rel=1e-4)
    assert len(none["trips_s"]) == 1


def test_the_table_is_labelled_simulated_and_leaves_out_absent_baselines(folder):
    chosen = ("--policy", "dimmer", "--policy", "none", "--runs", 1)
    shown = wattkeep("compare", *TRIAL, *chosen, cwd=folder).stdout

    assert "Simulated data" in shown
    assert "Dimmer tripped no breaker" in shown
    assert "static" not in shown
    assert ["none", "1", "1/1", "100%"] in [line.split()[:4] for line in shown.splitlines()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--policy", "dimer"], 'did you mean "dimmer"?'),
        (["--runs", "0"], "--runs"),
        (["--out", "."], "the folder is not empty"),
        (["--out", "compare.html"], "give a folder"),
    ],
)
def test_bad_input_exits_2_and_harms_no_file(tmp_path, arguments, message):
    (tmp_path / "compare.html").write_text("mine")

    done = wattkeep("compare", "steady", *arguments, cwd=tmp_path)

    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds workers through /proc")
@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)]
)
def test_a_signal_ends_the_workers_and_leaves_nothing(tmp_path, send, number):
    with subprocess.Popen(
        [*WATTKEEP, "compare", "steady", "--site", "row", "--duration", "1h", "--runs", "1"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        start_new_session=True,
        # A shell starts its background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        # The first child is the pool's resource tracker.
        while process.poll() is None and len(children.read_text().split()) < 2:
            time.sleep(0.02)
        send(process.pid, number)
        # The workers share the pipe, so it closes only once all of them have ended.
        _, stderr = process.communicate(timeout=60)

    assert (process.returncode, stderr) == (130, b"")
    assert not list(tmp_path.iterdir())
