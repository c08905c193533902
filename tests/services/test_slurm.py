"""Jobs from a real Slurm with its default accounting, which does not count GPUs."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.servers.slurm import NODES, slurm_cluster
from wattkeep import CapCommand, Origin, Pipeline, Settings, load_site
from wattkeep.ingest.framing.gpu_jobs import JobList
from wattkeep.ingest.inventory.jobs import SQUEUE_COMMAND, read_jobs
from wattkeep.ingest.sources.live.intake import Intake
from wattkeep.schema.deployment.file import GatewayConfig, load_deployment
from wattkeep.services.gateway.jobs import JobSource

T0 = 1_800_000_000
SITE = """
name: lab
platform: h100
devices:
  - {name: main, level: msb, rating: 9kW, meter: false}
  - {name: r1, level: rack, parent: main, hosts: "gpu[01-02]", gpus: 16, psus: 0, meter: false,
     load: 1kW}
job_classes: [{partition: train, priority: 9}, {priority: -1}]
"""


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster() as slurm:
        yield slurm


@pytest.fixture
def slurm(cluster, monkeypatch):
    monkeypatch.setenv(*cluster.variables.popitem())
    yield cluster
    cluster.cancel_all()


def listed(folder):
    (folder / "deployment.yaml").write_text("gateway: {jobs: {scheduler: slurm}}")
    intake = SimpleNamespace(jobs=JobList())
    asyncio.run(JobSource(load_deployment(folder / "deployment.yaml")).start(intake))
    assert intake.jobs.trouble == ()
    return intake.jobs


def test_every_kind_of_request_gives_the_gpus_that_slurm_tells_the_job(slurm, tmp_path):
    slurm.start("-Jcpu")
    assert listed(tmp_path).records == []

    small = slurm.start("-Jsmall", "--gpus=2", "-wgpu01")
    wide = slurm.start("-Jtwo\nlines|x", "--gres=gpu:1", "-N2")
    sweep = slurm.start("-Jsweep", "--array=3", "--gpus-per-task=1", "-n2", "-wgpu01")
    shard = slurm.start("-Jshard", "--gres=shard:3", "-wgpu02")
    het = slurm.start("-Jhet", "--gpus=1", "-wgpu01", ":", "--gpus=2", "-wgpu02")

    records = listed(tmp_path).records
    assert {job.name.rpartition("#")[2]: job.gpu_indices for job in records} == {
        small: {"gpu01": (0, 1)},
        wide: {"gpu01": (2,), "gpu02": (0,)},
        f"{sweep}_3": {"gpu01": (3, 4)},
        shard: {"gpu02": (1,)},
        het: {"gpu01": (5,), "gpu02": (2, 3)},
    }
    table = read_jobs(slurm.ask(*SQUEUE_COMMAND), "squeue")
    by_id = [{x.name.rpartition("#")[2]: x.hosts for x in each} for each in (records, table)]
    assert by_id[0] == by_id[1]


def test_jobs_that_share_a_host_get_their_own_caps(slurm, tmp_path):
    top = "top#" + slurm.start("-Jtop", "--gpus=4", "-wgpu01")
    low = "low#" + slurm.start("-Jlow", "--gres=gpu:4", "-N2", "-pscavenge")
    (tmp_path / "site.yaml").write_text(SITE)
    site = load_site(tmp_path / "site.yaml")
    intake, pipeline = Intake(site, GatewayConfig(), Settings().sensors), Pipeline(site)
    intake.jobs, outputs = listed(tmp_path), []

    for now in range(T0, T0 + 10):
        lines = (
            f"gpu,host={host},gpu={i} power_w={100 if host == 'gpu02' and i > 3 else 700},"
            f"power_limit_w=700 {now}000000000"
            for host in NODES
            for i in range(8)
        )
        intake.take("\n".join(lines).encode(), Origin.LIVE, now * 1000, now)
        for (frame,) in intake.seal(now):
            outputs += pipeline.step(frame.tick, [frame])

    command = [each for each in outputs if isinstance(each, CapCommand)][-1]
    caps_w = dict(zip(command.jobs, command.cap_w.tolist(), strict=True))
    members = dict(zip((job.name for job in frame.placement.jobs), frame.members, strict=True))
    assert caps_w[low] < 600 < caps_w[top] == 700
    assert members[top] == tuple(f"gpu01/{i}" for i in range(4))
    assert members[low] == (*(f"gpu01/{i}" for i in range(4, 8)), *(f"gpu02/{i}" for i in range(4)))
