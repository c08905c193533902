"""`wattkeep run` and `wattkeep init` on a GPU host, with a stand-in for its driver."""

import json
import os
import re
import signal
import socket
import stat
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager
from functools import partial

import pytest
import yaml

from tests.agent.nvml_stand_in import DRIVER, StandIn
from tests.servers.programs import find_program, running
from tests.support.halls import HALL
from tests.support.outside import wattkeep, wattkeep_json
from wattkeep import load_site, open_run
from wattkeep.schema.host_ranges import expand_hosts

HOST = socket.gethostname().partition(".")[0]
TOKEN = "a-token-of-some-length"


@pytest.fixture
def driver(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return StandIn.create(tmp_path / "nvml", gpus=8, power_mw=690_000, max_mw=800_000)


def on_gpus(driver, *arguments):
    folder = driver.folder.parent
    return subprocess.run(
        driver.command(*arguments), cwd=folder, capture_output=True, text=True, timeout=120
    )


@contextmanager
def started(driver, *flags, **options):
    folder = driver.folder.parent
    with running(
        driver.command("run", "--listen", 0, *flags), folder / "run.log", cwd=folder, **options
    ) as run:
        run.url = run.wait_for(lambda: re.search(r"Dashboard: (\S+)\n", run.output), "a URL")[1]
        yield run
    assert "Traceback" not in run.output


def get(url, **headers):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers)) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""


def test_one_line_watches_a_host_says_what_it_assumed_and_writes_to_no_gpu(driver, tmp_path):
    done = on_gpus(driver, "run", "--limit", "5kW", "--duration", "15s", "--json")
    summary = json.loads(done.stdout)

    assert done.returncode == 0, done.stderr
    assert (summary["origin"], summary["shadow"], summary["interrupted"]) == ("live", True, False)
    assert summary["power"]["peak_7s_w"] == pytest.approx(8 * 690)
    assert 550 < summary["dimmer"]["min_cap_w"] < 5000 / 8
    assert (
        "8 × NVIDIA H100 80GB HBM3 through NVML, to be held between 200 W and 700 W" in done.stderr
    )
    assert "for the GPUs alone" in done.stderr
    assert driver.writes() == []
    assert (
        "would have been capped"
        in wattkeep("explain", summary["run"], "--job", f"unknown@{HOST}", cwd=tmp_path).stdout
    )
    refusal = wattkeep("simulate", "steady", "--out", summary["run"], cwd=tmp_path)
    assert "holds a live site's history" in refusal.stderr


def test_it_enforces_takes_orders_refuses_a_twin_and_is_safe_after_a_hangup(driver, tmp_path):
    (tmp_path / "d.yaml").write_text("agent: {lock_folder: locks}")
    deep = tmp_path / ("folder-" * 15)
    flags = (
        "--config",
        "d.yaml",
        "--limit",
        "4800W",
        "--out",
        deep,
        "--enforce",
        "all",
        "--max-gpus",
        8,
    )
    for index in range(8):
        driver.set(index, power_mw=300_000)

    # The tests may run under nohup, which wattkeep would obey.
    hears_hangups = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    with started(driver, *flags, preexec_fn=hears_hangups) as run:
        run.wait_for_output("8 of 8 GPUs hold a lease")
        twin = on_gpus(driver, "run", *flags)
        answer = wattkeep_json("control", "freeze", "--config", tmp_path / "d.yaml", cwd="/")
        run.wait_for_output("Caps are frozen")
        assert stat.S_IMODE((deep / "control.sock").stat().st_mode) == 0o600
        assert "wattkeep_command_latency_seconds_count" in get(f"{run.url}/metrics")[1]
        assert json.loads(get(f"{run.url}/api/overview")[1])["status"]["origin"] == "live"
        assert driver.writes() == []
        run.process.send_signal(signal.SIGHUP)
        assert run.process.wait(60) == 0, run.output

    assert (twin.returncode, "running there already" in twin.stderr) == (2, True)
    assert answer["ok"]
    (safe_mw,) = {driver.get(index, "limit_mw") for index in range(8)}
    assert 0.9 * 600_000 < safe_mw <= 600_000
    late = wattkeep("control", "resume", "--run", deep, cwd=tmp_path)
    assert (late.returncode, "is not running there" in late.stderr) == (1, True)


def test_fall_back_lowers_the_gpus_and_needs_no_folder(driver, tmp_path):
    (tmp_path / "d.yaml").write_text("agent: {lock_folder: locks}\nrun: {token_env: UNSET_HERE}")
    flags = "--config", "d.yaml", "--limit", "4kW", "--enforce", "all", "--max-gpus", 8

    assert on_gpus(driver, "run", *flags, "--fall-back").returncode == 0
    assert {driver.get(index, "limit_mw") for index in range(8)} == {500_000}
    assert not (tmp_path / "runs").exists()


def test_a_page_with_a_token_answers_only_to_it(driver):
    with started(driver, "--limit", "5kW", env=os.environ | {"WATTKEEP_PAGE_TOKEN": TOKEN}) as run:
        for path in ("/", "/api/overview", "/metrics", "/readyz"):
            assert (
                get(run.url + path)[0] == get(run.url + path, Authorization="Bearer no")[0] == 401
            )
        assert (
            get(f"{run.url}/", Authorization=f"Bearer {TOKEN}")[0]
            == get(f"{run.url}/healthz")[0]
            == 200
        )
    assert TOKEN not in run.output


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "--limit: give one"),
        ("--limit 5kW --listen 0.0.0.0:8750", "beyond loopback it needs a token"),
        ("--limit 5kW --enforce all", "give --max-gpus too"),
        ("--limit 5kW --enforce all --max-gpus 4", "holds 8 GPUs"),
        ("--limit 5kW --enforce all --max-gpus 8 --set lease.fallback=false", "turn it on"),
        ("--limit 5kW --out nvml", "not a live site's"),
        ("--site hall", "there is nothing to read"),
        ("--site hall --enforce all --max-gpus 8", "no GPU can be capped from here"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_touched(driver, tmp_path, flags, words):
    done = on_gpus(driver, "run", *flags.split())

    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert driver.writes() == []
    assert not (tmp_path / "runs").exists()


def test_a_host_with_no_driver_says_so_and_what_else_to_do(driver):
    driver.set(DRIVER, loaded=False)
    done = on_gpus(driver, "run", "--limit", "5kW")

    assert done.returncode == 2
    assert re.search("driver is not loaded.*wattkeep init --hosts", done.stderr)


def test_init_writes_files_for_this_host_that_check_and_run_take(driver, tmp_path):
    assert on_gpus(driver, "init", "--limit", "5kW", "--out", "lab").returncode == 0
    config = "--config", "lab/deployment.yaml"

    assert wattkeep_json("check", *config, cwd=tmp_path)["ok"]
    assert on_gpus(driver, "run", *config, "--duration", "6s").returncode == 0
    assert open_run(tmp_path / "lab/state").summary["power"]["mean_w"] == pytest.approx(8 * 690)
    again = on_gpus(driver, "init", "--limit", "9kW", "--out", "lab")
    assert (again.returncode, "--force" in again.stderr) == (2, True)
    assert load_site(tmp_path / "lab/site.yaml").tree.rating_w[0] == 5000


def test_init_writes_a_list_of_hosts_and_a_unit_that_systemd_accepts(tmp_path):
    folder = tmp_path / "50% of $HOME"
    flags = "--hosts", "gpu[01-03],007", "--platform", "h100", "--limit", "32kW", "--out", folder
    wattkeep_json("init", *flags, cwd=tmp_path)
    site, unit = load_site(folder / "site.yaml"), (folder / "wattkeep.service").read_text()

    assert (site.gpus, site.tree.load_w.sum()) == (32, 14_000)
    assert set(site.tree.names) == {"circuit", "gpu01", "gpu02", "gpu03", "007"}
    assert wattkeep_json("check", "--config", folder / "deployment.yaml", "--no-live", cwd="/")[
        "ok"
    ]
    assert f'--config "{tmp_path}/50%% of $$HOME/deployment.yaml" $FLAGS --fall-back' in unit
    if find_program("systemd-analyze"):
        verify = ["systemd-analyze", "verify", folder / "wattkeep.service"]
        assert subprocess.run(verify, capture_output=True, text=True).stderr == ""


def test_init_scrapes_each_host_of_a_mixed_site_through_its_makers_exporter(tmp_path):
    made = wattkeep_json("init", "--site", "mixed", cwd=tmp_path)
    scrapes = yaml.safe_load((tmp_path / "deployment.yaml").read_text())["gateway"]["scrape"]
    site = load_site("mixed")
    amd = {x for x, rack in site.hosts.items() if site.tree.max_cap_w[site.tree.index[rack]] == 750}

    assert {each["urls"][0]: set(expand_hosts(each["hosts"])) for each in scrapes} == {
        "http://{host}:9400/metrics": site.hosts.keys() - amd,
        "http://{host}:5000/metrics": amd,
    }
    assert any("AMD GPUs" in note for note in made["notes"])


def test_inits_examples_for_an_imported_site_work_once_they_are_uncommented(tmp_path):
    (tmp_path / "hall.yaml").write_text(HALL)
    wattkeep_json("init", "--site", "hall.yaml", "--out", "etc", cwd=tmp_path)
    text = (tmp_path / "etc/deployment.yaml").read_text()
    text = re.sub(r"(?m)^( *)# (?=[a-z_]+:| +(- |[a-z]+:))", r"\1", text)
    (tmp_path / "etc/deployment.yaml").write_text(text)
    file = yaml.safe_load(text)

    assert (
        wattkeep("check", "--config", "etc/deployment.yaml", "--no-live", cwd=tmp_path).returncode
        == 0
    )
    assert [each["device"] for each in file["gateway"]["snmp"]][:2] == ["ups-a", "ups-b"]
    assert file.keys() == {"version", "site", "run", "gateway", "agent", "receivers"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "--limit: say what"),
        ("--hosts a --limit 9kW", "--platform: say what"),
        ("--hosts a[1- --platform h100 --limit 9kW", "--hosts: the brackets"),
        ("--hosts a --platform h100 --limit 9", "at their lowest caps"),
        ("--site hall --limit 9kW", "give it alone"),
    ],
)
def test_init_refuses_a_mistake_and_writes_nothing(tmp_path, flags, words):
    done = wattkeep("init", *flags.split(), cwd=tmp_path)

    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert list(tmp_path.iterdir()) == []
