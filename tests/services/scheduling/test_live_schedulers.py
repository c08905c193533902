"""`wattkeep run`, the job agent and the extender as processes, on a real Slurm and Kubernetes.

No GPU is real: a thread posts what the jobs that the schedulers run would draw.
"""

import json
import re
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress

import pytest
import yaml

from tests.servers.kubernetes import MANIFESTS
from tests.servers.programs import HOST, free_ports, running, wait_for
from tests.servers.slurm import NODES
from tests.support.outside import WATTKEEP, wattkeep, wattkeep_json
from tests.support.scheduling import GPU, LAB, add_batch_job

TOKEN = "a-token-of-some-length"
ENFORCE = "--enforce", "all", "--max-gpus", 16


def started(folder, name, *arguments):
    command = *WATTKEEP, *arguments, "--config", f"{name}.yaml"
    return running(command, folder / f"{name}.log", cwd=folder)


@contextmanager
def live_site(folder, api, site, readings, jobs, **scheduling):
    """Each account gets a deployment file of its name. `readings` gives one second's lines."""
    (port,) = free_ports(1)
    (folder / "site.yaml").write_text(site)
    for account in ("gateway", "job-agent", "extender"):
        sources = jobs | {"kubernetes": api.access(folder, account), "refresh_s": 1}
        gateway = {"listen": {"address": f"{HOST}:{port}"}, "jobs": sources}
        settings = {"scheduling": {"enabled": True} | scheduling}
        file = {"site": "site.yaml", "gateway": gateway, "settings": settings}
        (folder / f"{account}.yaml").write_text(json.dumps(file))
    done = threading.Event()

    def post():
        while not done.wait(0.5):
            with suppress(OSError):
                lines = "\n".join(f"{line} {time.time_ns()}" for line in readings()).encode()
                urllib.request.urlopen(f"http://{HOST}:{port}/write", lines, timeout=5).close()

    (poster := threading.Thread(target=post)).start()
    try:
        with started(folder, "gateway", "run", "--listen", 0) as run:
            run.wait_for_output("Dashboard")
            yield run
    finally:
        done.set()
        poster.join()
    assert "Traceback" not in run.output


def gpu_line(host, index, is_busy, pod=None):
    label = f",pod={pod}" if pod else ""
    return f"gpu,host={host},gpu={index}{label} power_w={700 if is_busy else 80}"


def manifest_args(file, kind):
    things = yaml.safe_load_all((MANIFESTS / file).read_text())
    spec = next(each for each in things if each["kind"] == kind)["spec"]
    return spec["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["args"]


def test_a_deep_curtailment_sheds_the_right_jobs_of_both_and_nothing_outlasts_wattkeep(
    slurm, api, tmp_path
):
    for node in NODES:
        api.add_node(node, gpus=8 * (node == "gpu02"))
    top = slurm.start("-Jtop", "--gpus=2", "-wgpu01")
    small, big = (slurm.start("-Jlow", f"--gpus={n}", "-wgpu01", "-pscavenge") for n in (2, 4))
    api.run_pod("serve", "gpu02", {GPU: "4"}, {"priorityClassName": "protected"})
    tune = add_batch_job(api, "tune", 2, 2)

    def tune_pods():
        pods = api.pods().items()
        return [
            name for name, pod in pods if name != "serve" and pod["status"]["phase"] == "Running"
        ]

    def readings():
        api.act_as_kubelet()
        states, pods = slurm.states(), ["serve", "serve", *tune_pods(), None, None]
        for i, job in enumerate([top] * 2 + [small] * 2 + [big] * 4):
            yield gpu_line("gpu01", i, states.get(job) == "RUNNING")
            yield gpu_line("gpu02", i, pods[i // 2], pods[i // 2])

    def seen():
        stopped = {job for job, state in slurm.states().items() if state != "RUNNING"}
        stopped |= {"tune"} if api.call("GET", tune)["spec"]["suspend"] else set()
        return stopped, sorted(api.taints()), slurm.reserved(), len(tune_pods())

    def curtail(*flags):
        wattkeep_json("control", "curtail", *flags, "--config", "gateway.yaml", cwd=tmp_path)

    # At their floors the GPUs and racks draw 4.2 kW, and each GPU that stops frees 120 W. So eight
    # must stop, and the two scavengers together are too few.
    order = "--to", "3350W", "--duration", "1h", "--ramp", "1MW/min"
    calm, shed = (set(), [], {}, 2), ({big, "tune"}, [*NODES], {"wattkeep": "gpu[01-02]"}, 0)
    timing = {"urgent_notice_s": 2, "patience_s": 600, "stage_s": 2, "hold_s": 20}
    with (
        api.controllers(tmp_path),
        api.scheduler(tmp_path),
        live_site(tmp_path, api, LAB, readings, {"scheduler": "slurm"}, **timing) as run,
    ):
        wait_for(lambda: seen() == calm, "the pods")
        with started(tmp_path, "job-agent", "schedule", "agent") as shadow:
            wait_for(
                lambda: "default/tune" in wattkeep("explain", "runs/live-lab", cwd=tmp_path).stdout,
                "the jobs",
            )
            versions = [x["metadata"] for x in api.call("GET", "/api/v1/nodes")["items"]]
            curtail(*order)
            shadow.wait_for_output(f"Slurm: Would suspend low#{big} for site")
            shadow.wait_for_output("Kubernetes: Would requeue default/tune for site")
        assert versions == [x["metadata"] for x in api.call("GET", "/api/v1/nodes")["items"]]
        assert (seen(), "wattkeep" in slurm.comment(big)) == (calm, False)

        with started(tmp_path, "job-agent", "schedule", "agent", *ENFORCE) as agent:
            agent.wait_for(lambda: seen() == shed, "the jobs to stop")
            curtail("--end")
            agent.wait_for(lambda: seen() == calm, "the jobs to be back")
            run.wait_for_output("Resolved: jobs-shed")
            answer = wattkeep_json("explain", "runs/live-lab", "--job", big, cwd=tmp_path)
            assert [(x["device"], x["outcome"]) for x in answer["sheds"]] == [("site", "released")]

            curtail(*order)
            agent.wait_for(lambda: seen() == shed, "the jobs to stop again")
            run.process.kill()
            agent.process.kill()

        wait_for(lambda: not slurm.reserved(), "Slurm to end the reservation")
        release = [
            each.replace("/etc/wattkeep/deployment", "job-agent")
            for each in manifest_args("job-agent.yaml", "CronJob")
        ]
        wait_for(lambda: wattkeep_json(*release, cwd=tmp_path) and seen() == calm, "the release")
    assert "Cannot" not in agent.output.replace("Cannot close nodes: to PATCH", "")


HALL = """
name: hall
platform: h100
devices:
  - {name: main, level: msb, rating: 30kW, meter: false}
  - {name: full, level: rpp, parent: main, rating: 7kW, meter: false}
  - {name: roomy, level: rpp, parent: main, rating: 10kW, meter: false}
  - &rack {name: r1, level: rack, parent: full, hosts: "a[1-2]", gpus: 16, psus: 0, meter: false,
           load: 500W}
  - {<<: *rack, name: r2, parent: roomy, hosts: "b[1-2]"}
"""


def is_ready(port):
    request = urllib.request.Request(f"http://{HOST}:{port}/readyz")
    request.add_header("Authorization", f"Bearer {TOKEN}")
    with suppress(OSError), urllib.request.urlopen(request):
        return True


def test_the_real_scheduler_places_and_preempts_only_where_there_is_power(
    api, tmp_path, monkeypatch
):
    """a1 runs outside Kubernetes and fills its panel. The other has room for twelve more GPUs."""
    monkeypatch.setenv("WATTKEEP_EXTENDER_TOKEN", TOKEN)
    for node in ("a2", "b1", "b2"):
        api.add_node(node)
    api.run_pod("bystander", "a2", {GPU: "1"})
    (port,) = free_ports(1)

    def readings():
        api.act_as_kubelet()
        return (gpu_line(x, i, x == "a1") for x in ("a1", "a2", "b1", "b2") for i in range(8))

    def nodes():
        return {name: pod["spec"].get("nodeName") for name, pod in api.pods().items()}

    def refusal(name):
        conditions = api.pods()[name]["status"].get("conditions", ())
        return "".join(each.get("message", "") for each in conditions)

    with (
        live_site(tmp_path, api, HALL, readings, {}),
        api.scheduler(tmp_path, f"http://scheduler:{TOKEN}@{HOST}:{port}"),
    ):
        with started(tmp_path, "extender", "schedule", "serve", "--listen", port) as extender:
            extender.wait_for(lambda: is_ready(port), "the extender")
            *_, (waiting, _) = (api.add_pod(f"p{i}", {GPU: "4"}) for i in range(4))
            wait_for(lambda: "roomy has no room" in refusal("p3"), "the fourth pod to be refused")
            assert "full has no room" in refusal("p3")
            assert {nodes()[f"p{i}"] for i in range(3)} == {"b1", "b2"}

            # Alone, Kubernetes would evict the fewest pods, which is the bystander or the lone one.
            placed = [nodes()[f"p{i}"] for i in range(3)]
            shared, lone = (key(placed, key=placed.count) for key in (max, min))
            api.add_pod("urgent", {GPU: "8"}, {"priorityClassName": "protected"})
            wait_for(lambda: nodes()["urgent"], "the urgent pod to be bound")
            kept = {"bystander": "a2", f"p{placed.index(lone)}": lone, "urgent": shared}
            assert kept.items() <= nodes().items()
            # With no extender it would race the next pod for the same node.
            api.call("DELETE", waiting, {"gracePeriodSeconds": 0})
        assert not re.search("Traceback|answered 403", extender.output)

        api.add_pod("late", {GPU: "7"}, {"priorityClassName": "protected"})
        assert wait_for(lambda: nodes()["late"], "a pod to be bound with no extender") == "a2"


@pytest.mark.parametrize("file", ["extender.yaml", "job-agent.yaml", "gpu-agent.yaml"])
def test_the_api_takes_each_manifest_and_wattkeep_takes_its_arguments(
    control_plane, tmp_path, monkeypatch, file
):
    monkeypatch.setenv("WATTKEEP_EXTENDER_TOKEN", TOKEN)
    for thing in yaml.safe_load_all(text := (MANIFESTS / file).read_text()):
        control_plane.create(thing, "?dryRun=All&fieldValidation=Strict")
    for words in map(yaml.safe_load, re.findall(r"args: (\[.*\])", text)):
        said = wattkeep(*words, cwd=tmp_path).stderr
        assert said.startswith("/etc/wattkeep/deployment.yaml: "), said
