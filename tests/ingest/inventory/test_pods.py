from dataclasses import replace

import msgspec
import pytest

from wattkeep import load_site
from wattkeep.ingest.inventory.jobs import JobRecord, place_jobs
from wattkeep.ingest.inventory.jobs.pods import Pod, ResourceClaim, pod_jobs
from wattkeep.model.topology.job_classes import JobClass

ROW = load_site("row")
RACK = ROW.tree.names[ROW.tree.racks[0]]
LWS = "leaderworkerset.sigs.k8s.io/"


def pod(name, limits=None, spec=(), **metadata):
    containers = [{"resources": {"limits": limits or {"nvidia.com/gpu": "2"}}}]
    spec = {"nodeName": RACK, "containers": containers, **dict(spec)}
    return msgspec.convert(
        {"metadata": {"name": name, "namespace": "ns"} | metadata, "spec": spec}, Pod
    )


def jobs(*pods, report=pytest.fail):
    return {job.name: job for job in pod_jobs(pods, [], report)}


@pytest.mark.parametrize(
    ("marks", "name"),
    [
        ({"labels": {"jobset.sigs.k8s.io/jobset-name": "set"}}, "set"),
        ({"labels": {f"{LWS}name": "llm", f"{LWS}group-index": "3"}}, "llm-3"),
        ({"labels": {"training.kubeflow.org/job-name": "bert"}}, "bert"),
        ({"labels": {"kueue.x-k8s.io/pod-group-name": "group"}}, "group"),
        ({"annotations": {"scheduling.k8s.io/group-name": "volcano"}}, "volcano"),
    ],
)
def test_a_gang_is_one_job_even_where_its_pods_belong_to_several_plain_jobs(marks, name):
    def member(i):
        labels = marks.get("labels", {}) | {"batch.kubernetes.io/job-name": f"part{i}"}
        return pod(f"p{i}", **marks | {"labels": labels})

    (job,) = jobs(member(0), member(1)).values()

    assert (job.name, job.hosts, job.labels) == (f"ns/{name}", {RACK: 4}, ("p0", "p1"))


def test_jobs_of_one_name_in_other_namespaces_or_of_other_kinds_stay_apart():
    member = pod("b", labels={"batch.kubernetes.io/job-name": "a"})

    assert jobs(pod("a"), pod("a", namespace="other"), member).keys() == {
        "ns/a",
        "ns/a.pod",
        "other/a",
    }


def test_seven_slices_are_one_gpu():
    assert jobs(pod("a", {"nvidia.com/mig-1g.10gb": "7"}))["ns/a"].hosts == {RACK: 1}


def test_a_bad_annotation_is_told_and_the_others_hold():
    said, terms = [], {"weight": "heavy", "max-slowdown": "5%", "min-cap": "400W"}
    annotations = {f"wattkeep/{key}": value for key, value in terms.items()}

    job = jobs(pod("a", annotations=annotations), report=said.append)["ns/a"]

    assert (job.sharing, job.min_cap_w) == ({"max_slowdown": 0.05}, 400)
    assert [each.partition(" is not used")[0] for each in said] == [
        "ns/a: its annotation wattkeep/weight"
    ]


def test_one_set_of_classes_serves_pods_slurm_jobs_and_unlisted_gpus():
    classes = (
        JobClass(unlisted=True, priority=7),
        JobClass(qos="high", priority=50),
        JobClass(namespace="batch", priority=-5),
        JobClass(priority=1, min_cap=300),
    )
    protected = {"priorityClassName": "protected", "priority": 1000}
    pods = pod("a", spec=protected), pod("b", spec=protected, namespace="batch"), pod("c")
    records = [*jobs(*pods).values(), JobRecord("slurm", racks={RACK: 2}, queue=("HIGH", "x"))]

    (placement,) = place_jobs(replace(ROW, job_classes=classes), records, 0)

    assert {job.name: (job.priority, job.min_cap_w) for job in placement.jobs[:5]} == {
        "ns/a": (1000, 300),
        "slurm": (50, 0),
        "ns/c": (1, 300),
        "batch/b": (-5, 0),
        f"unknown@{RACK}": (7, 0),
    }


def test_a_monitors_claim_takes_no_gpu():
    device = {"driver": "gpu.nvidia.com", "device": "gpu-0", "adminAccess": True}
    status = {"allocation": {"devices": {"results": [device]}}, "reservedFor": [{"uid": "m"}]}
    claim = msgspec.convert({"metadata": {}, "status": status}, ResourceClaim)

    assert pod_jobs([pod("monitor", {"cpu": "1"}, uid="m")], [claim], pytest.fail) == []


def test_pods_with_slices_take_only_what_whole_gpus_leave():
    slices = [pod(f"s{i}", {"nvidia.com/mig-1g.10gb": "1"}, {"priority": 9}) for i in range(7)]
    records = jobs(*slices, pod("whole", {"nvidia.com/gpu": "35"})).values()

    (placement,) = place_jobs(ROW, records, 0, pytest.fail)

    assert [(job.name, job.gpus) for job in placement.jobs[:2]] == [("ns/s0", 1), ("ns/whole", 35)]


def test_a_job_of_several_parts_takes_the_highest_of_their_classes():
    site = replace(ROW, job_classes=(JobClass(partition="train", priority=50), JobClass()))
    parts = JobRecord("het", racks={RACK: 2}, queue=("", "viz"), other_queues=(("", "train"),))

    assert place_jobs(site, [parts], 0)[0].jobs[0].priority == 50
