"""Jobs from a real Kubernetes API, and a real Slurm whose accounting does not count GPUs."""

import asyncio
import json
from types import SimpleNamespace

from tests.servers.slurm import NODES
from tests.support.outside import wattkeep_json
from wattkeep import CapCommand, Origin, Pipeline, Settings, load_site
from wattkeep.ingest.inventory.jobs import SQUEUE_COMMAND, read_jobs
from wattkeep.ingest.sources.kubernetes import api as kubernetes
from wattkeep.ingest.sources.kubernetes.jobs import KubernetesJobs
from wattkeep.ingest.sources.live.intake import Intake
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.deployment.gateway import KubernetesConfig
from wattkeep.schema.deployment.loading import load_deployment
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


def follower(folder, **jobs):
    """Each call refreshes the list of jobs, and gives it."""
    (folder / "deployment.yaml").write_text(json.dumps({"gateway": {"jobs": jobs}}))
    source, intake = JobSource(load_deployment(folder / "deployment.yaml")), SimpleNamespace()

    def refreshed():
        asyncio.run(source.refresh(intake))
        return intake.jobs

    return refreshed


def listed(folder, **more):
    jobs = follower(folder, scheduler="slurm", **more)()
    assert jobs.trouble == ()
    return jobs


def capped(folder, jobs, fields):
    """Each job's cap and GPUs, where `fields` gives a GPU's further tags and its watts."""
    (folder / "site.yaml").write_text(SITE)
    site = load_site(folder / "site.yaml")
    intake, pipeline = Intake(site, GatewayConfig(), Settings().sensors), Pipeline(site)
    intake.jobs, outputs = jobs, []
    for now in range(T0, T0 + 10):
        lines = (
            f"gpu,host={host},gpu={i}{fields(host, i)},power_limit_w=700 {now}000000000"
            for host in NODES
            for i in range(8)
        )
        intake.take("\n".join(lines).encode(), Origin.LIVE, now * 1000, now)
        for (frame,) in intake.seal(now):
            outputs += pipeline.step(frame.tick, [frame])
    command = [each for each in outputs if isinstance(each, CapCommand)][-1]
    members = dict(zip((job.name for job in frame.placement.jobs), frame.members, strict=True))
    return dict(zip(command.jobs, command.cap_w.tolist(), strict=True)), members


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

    caps_w, members = capped(
        tmp_path, listed(tmp_path), lambda *gpu: f" power_w={100 if gpu > ('gpu02', 3) else 700}"
    )

    assert caps_w[low] < 600 < caps_w[top] == 700
    assert members[top] == tuple(f"gpu01/{i}" for i in range(4))
    assert members[low] == (*(f"gpu01/{i}" for i in range(4, 8)), *(f"gpu02/{i}" for i in range(4)))


def test_a_protected_pod_is_untouched_while_a_slurm_scavenger_on_its_host_is_cut(
    slurm, api, tmp_path
):
    low = "low#" + slurm.start("-Jlow", "--gres=gpu:5", "-N2", "-pscavenge")
    api.run_pod("serve", "gpu01", {"nvidia.com/gpu": "2"}, {"priorityClassName": "protected"})

    def fields(host, i):
        is_pods = host == "gpu01" and i > 5
        return f"{',pod=serve' * is_pods} power_w={700 if is_pods or i < 5 else 100}"

    caps_w, members = capped(tmp_path, listed(tmp_path, kubernetes=api.access(tmp_path)), fields)

    assert caps_w[low] < 600 < caps_w["default/serve"] == 700
    assert members["default/serve"] == ("gpu01/6", "gpu01/7")
    assert members[low] == tuple(f"{host}/{i}" for host in NODES for i in range(5))
    assert members["unknown@r1"] == ("gpu01/5", "gpu02/5", "gpu02/6", "gpu02/7")


def test_pods_are_listed_in_pages_and_then_followed_by_a_watch(api, tmp_path, monkeypatch):
    monkeypatch.setattr(kubernetes, "_PAGE", 2)
    gang = {"labels": {"batch.kubernetes.io/job-name": "train"}}
    paths = [
        api.run_pod(f"t{i}", NODES[i % 2], {"nvidia.com/gpu": "2"}, **gang)[0] for i in range(3)
    ]
    api.run_pod("web", "gpu01")
    refreshed = follower(tmp_path, kubernetes=api.access(tmp_path))
    assert [(x.name, x.hosts) for x in refreshed().records] == [
        ("default/train", {"gpu01": 4, "gpu02": 2})
    ]

    monkeypatch.setattr(kubernetes.Watched, "list_anew", None)
    api.call("PATCH", f"{paths[0]}/status", {"status": {"phase": "Succeeded"}})
    api.call("DELETE", paths[1], {"gracePeriodSeconds": 0})
    api.run_pod("new", "gpu02", {"amd.com/gpu": "1"}, annotations={"wattkeep/weight": "2"})

    assert {x.name: (x.hosts, x.sharing) for x in refreshed().records} == {
        "default/new": ({"gpu02": 1}, {"weight": 2}),
        "default/train": ({"gpu01": 2}, {}),
    }


def test_a_watch_from_a_version_that_is_gone_lists_anew(api, tmp_path):
    source = KubernetesJobs(KubernetesConfig(**api.access(tmp_path)), "jobs")
    api.run_pod("serve", "gpu01", {"nvidia.com/gpu": "1"})
    source.pods._version = "1"

    assert [job.name for job in asyncio.run(source.read())] == ["default/serve"]


def test_a_claim_gives_a_pod_its_gpus_by_index(api, tmp_path):
    asked = {"name": "gpus", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": 2}}
    path, _ = api.create(
        {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim"}
        | {"metadata": {"name": "two", "namespace": "default"}}
        | {"spec": {"devices": {"requests": [asked]}}}
    )
    _, pod = api.run_pod(
        "dra", "gpu02", spec={"resourceClaims": [{"name": "g", "resourceClaimName": "two"}]}
    )
    device = {"request": "gpus", "driver": "gpu.nvidia.com", "pool": "gpu02"}
    status = {
        "allocation": {"devices": {"results": [device | {"device": f"gpu-{i}"} for i in (6, 3)]}},
        "reservedFor": [{"resource": "pods", "name": "dra", "uid": pod["metadata"]["uid"]}],
    }
    api.call("PATCH", f"{path}/status", {"status": status})

    (job,) = follower(tmp_path, kubernetes=api.access(tmp_path))().records

    assert (job.hosts, job.gpu_indices) == ({"gpu02": 2}, {"gpu02": (3, 6)})


def test_a_source_that_refuses_keeps_its_last_jobs_and_holds_up_no_other(api, tmp_path):
    api.run_pod("serve", "gpu01", {"nvidia.com/gpu": "1"})
    (table := tmp_path / "jobs.csv").write_text("job,hosts\nfirst,gpu02\n")
    refreshed = follower(tmp_path, kubernetes=api.access(tmp_path), file="jobs.csv")
    refreshed()
    (tmp_path / "gateway").write_text("a-secret-that-has-lapsed")
    table.write_text("job,hosts\nsecond,gpu02\n")

    jobs = refreshed()

    assert [job.name for job in jobs.records] == ["second", "default/serve"]
    assert jobs.trouble[0].summary.endswith("the API answered 401; check the token")
    api.access(tmp_path)
    assert refreshed().trouble == ()


def test_check_asks_slurm_and_warns_that_it_keeps_jobs_private(slurm, tmp_path):
    slurm.start("--gpus=1")
    (tmp_path / "site.yaml").write_text(SITE.replace("9kW", "19kW"))
    (tmp_path / "live.yaml").write_text("site: site.yaml\ngateway: {jobs: {scheduler: slurm}}")

    verdict = wattkeep_json("check", "--config", "live.yaml", cwd=tmp_path)

    assert verdict["live"]["jobs"] == {"listed": 1}
    assert sum("PrivateData=jobs" in each["message"] for each in verdict["findings"]) == 1
