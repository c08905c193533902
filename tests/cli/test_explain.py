import pytest

from tests.support import runs
from tests.support.outside import wattkeep, wattkeep_json

NAME = "[red]a[/red]\x1b[2J'"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    seconds = [runs.power(second, 900) for second in range(20)]
    jobs = [runs.job_power(0, name, 900) for name in (NAME, "pretrain")]
    runs.make_run(folder, [*seconds, *jobs, runs.cap(5, NAME, 900)])
    return folder


@pytest.mark.parametrize("flags", [[], ["--job", NAME]])
def test_a_job_name_stays_text(folder, flags):
    done = wattkeep("explain", ".", *flags, cwd=folder)

    assert r"[red]a[/red]\x1b[2J'" in done.stdout, done.stderr
    assert "\x1b" not in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([".", "--job", "pretrian"], 'did you mean "pretrain"?'),
        ([".", "--job", "pretrain", "--at", "1h"], '--at: "1h" is outside the run'),
        (["nowhere"], "nowhere: no such folder"),
    ],
)
def test_bad_input_exits_2_with_a_remedy(folder, arguments, message):
    done = wattkeep("explain", *arguments, "--json", cwd=folder)

    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_replayed_trace_is_explained_as_an_open_loop(tmp_path):
    rows = [f"{runs.T0 + s},node,{500 if s < 20 else 1200}\n" for s in range(40)]
    (tmp_path / "power.csv").write_text("time,device,power_w\n" + "".join(rows))
    wattkeep_json("replay", "power.csv", "--limit", "1kW", "--out", "run", cwd=tmp_path)
    (job,) = wattkeep_json("explain", "run", cwd=tmp_path)["jobs"]

    answer = wattkeep_json("explain", "run", "--job", job["job"], "--at", "20s", cwd=tmp_path)

    cut = answer["cap"]["cut"]
    assert (cut["reading_w"], cut["threshold_w"]) == (1200, 1100)
    assert cut["confirmation"]["status"] == "open_loop"
    assert answer["modelled_gpu_hours_lost"] is None
