"""A real PyTorch job on CPU beside `wattkeep run`, which has a stand-in for the GPU's driver."""

import re
import signal
import socket
import time
from contextlib import ExitStack

import pytest

from tests.agent.nvml_stand_in import StandIn
from tests.cli.test_run import started
from tests.servers.programs import running
from tests.training.pytorch import ENVIRONMENT, script
from wattkeep import open_run
from wattkeep.model.job_socket import FloorOrder, JobNote
from wattkeep.training.agent_link import ask_agent

pytestmark = pytest.mark.servers
UUID = "5ca1ab1e-0000-4000-8000-000000000000"
HOST = socket.gethostname().partition(".")[0]
SITE = f"""
version: 2
name: lab
platform: h100
devices:
  - {{name: board, level: msb, rating: 20kW}}
  - {{name: rack, level: rack, parent: board, gpus: 1, psus: 0, meter: false,
     hosts: "{HOST}"}}
"""
DEPLOYMENT = """
site: site.yaml
agent: {lock_folder: locks, job_socket: jobs/agent.sock}
gateway: {jobs: {file: jobs.csv, refresh_s: 1}}
settings:
  grid: {profile: grid.yaml}
  lease: {lease_s: 8, ramp_s: 4, actuation_s: 1}
  smoother: {settle_s: 600}
"""
GRID = "name: tight\nswings: [{band_hz: [0.1, 0.4], peak_to_peak: 300W}]"


@pytest.fixture
def driver(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name, text in {"site": SITE, "d": DEPLOYMENT, "grid": GRID}.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    (tmp_path / "jobs.csv").write_text("job,racks\nearlier,rack\n")
    return StandIn.create(tmp_path / "nvml", gpus=1, power_mw=600_000)


def floors_w(job):
    return [int(each) for each in re.findall(r"floor (\d+)\n", job.output)]


def test_a_floor_reaches_the_job_and_lapses_with_its_lease(driver, tmp_path):
    command = [*script("attached_job"), "jobs/agent.sock", UUID, tmp_path / "rendezvous"]
    flags = "--config", "d.yaml", "--out", "run", "--enforce", "all", "--max-gpus", 1
    with ExitStack() as stack:
        job = stack.enter_context(running(command, tmp_path / "job.log", env=ENVIRONMENT))
        job.wait_for(lambda: floors_w(job) == [111], "the script's own floor")
        run = stack.enter_context(started(driver, *flags))
        # Only a job that is seen to start gets a floor before it has swung.
        run.wait_for(lambda: steps_s(tmp_path / "run"), "the job's step")
        (tmp_path / "new.csv").write_text("job,racks\ntrain,rack\n")
        (tmp_path / "new.csv").replace(tmp_path / "jobs.csv")
        job.wait_for(lambda: floors_w(job)[-1] > 200, "a commanded floor")
        commanded_w = floors_w(job)[-1]
        time.sleep(2)
        assert "floor-unsupported" not in run.output

        run.process.send_signal(signal.SIGSTOP)
        stack.callback(run.process.send_signal, signal.SIGCONT)
        stopped, told = time.monotonic(), len(floors_w(job))
        job.wait_for(lambda: floors_w(job)[-1] == 0, "the floor to lapse")

        assert time.monotonic() - stopped > 4
        assert len(fall := floors_w(job)[told:]) > 1
        assert fall == sorted(fall, reverse=True) and fall[0] < commanded_w <= 700 * 2 / 3
        assert all(0.25 <= each < 1 for each in steps_s(tmp_path / "run"))


def steps_s(folder):
    if not (folder / "run.db").exists():
        return []
    run = open_run(folder)
    return run.table("job_step").step_s.tolist() if run.has_table("job_step") else []


def test_in_shadow_the_agent_gives_no_floor_and_outlasts_nonsense(driver):
    with started(driver, "--config", "d.yaml") as run:
        run.wait_for(lambda: ask_agent("jobs/agent.sock", JobNote("another")), "the socket")
        for nonsense in (b"\xff\n", b'{"gpu": 1}\n', b"[" * 4000 + b"\n", b"x" * 5000):
            with socket.socket(socket.AF_UNIX) as link:
                link.connect("jobs/agent.sock")
                link.sendall(nonsense)
                assert link.recv(1) == b""

        run.wait_for(
            lambda: ask_agent("jobs/agent.sock", JobNote(UUID)) and "has attached" in run.output,
            "the job to be known",
        )
        assert ask_agent("jobs/agent.sock", JobNote(UUID)) == FloorOrder()
