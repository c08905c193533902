import pandas as pd
import pytest

import wattkeep as api
from tests.support.outside import wattkeep, wattkeep_json


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("simulate")


@pytest.fixture(scope="module")
def demo(folder):
    return wattkeep_json("simulate", "demo", "--out", "demo", cwd=folder)


def test_the_demo_holds_an_overload_sees_the_swing_and_routes_around_faults(demo):
    assert demo["score"]["over_limit_s"] > 0
    assert demo["score"]["breaker_trips"] == 0
    assert demo["dimmer"]["episodes"] > 0
    assert [each["frequency_hz"] for each in demo["oscillations"]] == pytest.approx([1 / 9.5], 0.05)
    assert {each["kind"] for each in demo["link_faults"]} == {"down", "flapping"}
    assert {each["action"] for each in demo["link_faults"]} == {"rerouted"}
    assert demo["score"]["link_precision"] == demo["score"]["link_recall"] == 1


def test_the_same_seed_gives_the_same_run_twice(folder, demo):
    again = wattkeep_json("simulate", "demo", "--out", "again", cwd=folder)

    varying = {"timing": None, "run": None}
    assert again | varying == demo | varying
    for table in ("power", "p70", "cap", "oscillation", "link_fault", "alert"):
        first, second = (api.open_run(folder / run).table(table) for run in ("demo", "again"))
        assert len(first)
        pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dmeo"], 'scenario "dmeo" is unknown; did you mean "demo"?'),
        (["--site", "nowhere.yaml"], "nowhere.yaml: no such file"),
        (["--duration", "soon"], '--duration: "soon" is not a duration'),
        (["--policy", "dimer"], 'did you mean "dimmer"?'),
        (["--set", "dimmer.x=1"], 'key "dimmer.x" is unknown'),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_leaves_no_run(tmp_path, arguments, message):
    done = wattkeep("simulate", *arguments, cwd=tmp_path)

    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert not list(tmp_path.iterdir())
