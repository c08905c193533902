import pytest

from tests.support.outside import wattkeep, wattkeep_json

ASK = "plan", "spares", "faults.csv", "--checkpoint", "30m", "--restart", "10m"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "faults.csv").write_text("node,start,end\na,40m,60m\nb,45m,50m\n")
    return tmp_path


def test_it_compares_spares_with_none_and_leaves_a_plot(folder):
    answer = wattkeep_json(*ASK, "--nodes", 4, "--spares", 5, "--duration", "100m", cwd=folder)

    shares = {each["spares"]: each["effective_share"] for each in answer["options"]}
    assert shares == pytest.approx({0: 0.6, 1: 0.7, 2: 0.75, 5: 0.75})
    assert answer["effective_node_share"] == pytest.approx(0.75 * 4 / 9)
    assert (answer["spares"], answer["best_spares"]) == (5, 0)
    assert "spare nodes" in (folder / answer["plot"]).read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(("--nodes", 1), "names 2 nodes"), (("--nodes", 4, "--duration", "50m"), "at least 60 min")],
    ids=["nodes", "duration"],
)
def test_a_job_that_the_log_does_not_fit_is_refused(folder, flags, cause):
    done = wattkeep(*ASK, *flags, cwd=folder)
    assert (done.returncode, cause in done.stderr) == (2, True)
    assert not (folder / "runs").exists()
