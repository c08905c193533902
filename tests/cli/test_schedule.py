import pytest

from tests.docs.manual import blocks
from tests.sinks.report.test_page import browser, show  # noqa: F401
from tests.support.outside import wattkeep, wattkeep_json
from wattkeep import InputError
from wattkeep.ingest.inventory.cluster_lists import read_nodes, read_tasks
from wattkeep.planning.placement.weights import load_weights

PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time\n"
NODES = "sn,cpu_milli,memory_mib,gpu,model\n"


def test_the_trace_is_read_as_it_is_and_every_policy_is_plotted(tmp_path, data, show):  # noqa: F811
    files = (
        "--nodes",
        data / "openb/openb_node_list_gpu_node.csv",
        "--pods",
        data / "openb/openb_pod_list_gpuspec33.csv",
    )
    run = wattkeep_json("schedule", "run", *files, "--policy", "all", "--load", 1.3, cwd=tmp_path)
    assert run["policies"]["fgd"]["gpu_allocation"] == pytest.approx(0.9455, abs=0.01)
    assert (run["policy"], run["failure_rate"], run["decision_us"] > 0) == ("gfgd", 0, True)
    assert "candidates" in run["choices"][0]["reason"]
    chart = show(tmp_path / run["plot"]).get_by_role("img", name="Power")
    assert chart.locator(".scatterlayer .trace").count() == 5


def test_a_seeded_search_gives_one_file_which_a_run_can_use(tmp_path):
    (tmp_path / "n.csv").write_text(
        NODES + "".join(f"n{i},96000,400000,8,{'T4' if i % 2 else 'V100'}\n" for i in range(30))
    )
    flags = "schedule", "train", "--nodes", "n.csv", "--population", 3, "--generations", 2
    first = wattkeep_json(*flags, "--bound", 5, "--out", "a.yaml", cwd=tmp_path)
    wattkeep_json(*flags, "--bound", 5, "--out", "b.yaml", cwd=tmp_path)
    assert (tmp_path / "a.yaml").read_text() == (tmp_path / "b.yaml").read_text()
    assert load_weights(tmp_path / "a.yaml").model_dump(mode="json")["levels"] == first["levels"]
    done = wattkeep("schedule", "run", "--weights", "a.yaml", "--duration", "10m", cwd=tmp_path)
    assert "of starts fail" in done.stdout
    strict = wattkeep(*flags, "--bound", 0.01, "--out", "c.yaml", cwd=tmp_path)
    assert (strict.returncode, "no weights keep the bound" in strict.stderr) == (1, True)
    assert wattkeep(*flags, "--out", "a.yaml", cwd=tmp_path).returncode == 2


def test_on_a_site_gfgd_leaves_fewer_gpus_under_a_full_device(tmp_path):
    flags = "--site", "hall", "--policy", "best-fit", "--policy", "gfgd", "--no-departures"
    run = wattkeep_json("schedule", "run", *flags, "--load", 0.66, cwd=tmp_path)
    assert (run["gpus"], run["gpus_over_trigger"]) == (3456, 0)
    (tmp_path / "n.csv").write_text(NODES + "rack-1-1-1-9,1,1,1,T4\n")
    done = wattkeep("schedule", "run", *flags, "--nodes", "n.csv", cwd=tmp_path)
    assert (done.returncode, 'host "rack-1-1-1-9" is unknown' in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_tasks, PODS + "a,1,1,1,500,,0,9\nb,lots,1,1,500,,0,9\n", ':3: cpu_milli: "lots"'),
        (read_tasks, PODS + "a,1,1,1,1500,,0,9\n", ":2: gpu_milli is 1500"),
        (read_tasks, PODS + "a,1,1,2,500,,0,9\n", ":2: a task with 2 GPUs takes them whole"),
        (read_tasks, PODS + "a,1,1,1,500,,9,0\n", ":2: deletion_time is before"),
        (read_tasks, PODS + "a,1,1,0.5,500,,0,9\n", ":2: gpu: .* not a whole number"),
        (read_tasks, PODS, ":1: there is no row"),
        (read_nodes, NODES + "a,1,1,1,T4\na,1,1,1,T4\n", ':3: the name "a"'),
        (read_nodes, NODES + "a,-1,1,1,T4\n", ":2: cpu_milli"),
        (read_nodes, "sn,cpu_milli,gpu\na,1,1\n", ":1: the header needs memory_mib"),
        (load_weights, "version: 2\nlevels: []\n", ":1: version: .*upgrade"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(tmp_path, read, text, message):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(InputError, match=f"list.csv{message}"):
        read(tmp_path / "list.csv")


def test_the_manuals_example_runs(capsys):
    exec(*blocks("guides/plan.md#placement", "python"), {})
    assert capsys.readouterr().out.startswith("small (0,) the cheapest of 2 candidates")
