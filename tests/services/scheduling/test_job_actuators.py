"""One round of the job agent at a time, on a real Slurm and a real Kubernetes control plane."""

import asyncio
import logging
import math
import time

import pytest

from tests.servers.programs import wait_for
from tests.servers.slurm import NODES
from tests.support.scheduling import GPU, add_batch_job, job_command, lab
from wattkeep import Settings
from wattkeep.agent.actuators.jobs.kubernetes import TAINT, KubernetesActuator
from wattkeep.agent.actuators.jobs.slurm import SlurmActuator
from wattkeep.agent.job_controller import Authority, JobController, JobSummary
from wattkeep.ingest.sources.job_commands import JobCommands
from wattkeep.schema.deployment.gateway import KubernetesConfig

SETTINGS = Settings().with_overrides(["scheduling.urgent_notice_s=0"])
BOTH = ("p1", "p2")


class Rounds:
    def __init__(self, actuator):
        self.controller = JobController(actuator, JobSummary())

    def follow(self, command, scope=NODES):
        """Until it has nothing more to write. Gives its failures."""

        def is_done():
            asyncio.run(self.controller.follow(command, Authority(lab(), SETTINGS, scope)))
            return not self.controller.is_busy

        wait_for(is_done, "the agent to rest", 30)
        return self.controller.failures

    def release(self, lapsed_by):
        asyncio.run(self.controller.release(lapsed_by))
        assert self.controller.failures == []


@pytest.fixture
def on_slurm(slurm, tmp_path):
    yield (rounds := Rounds(SlurmActuator(JobCommands(tmp_path, 20), "URG")))
    rounds.release(math.inf)


@pytest.fixture(scope="module")
def controllers(control_plane, tmp_path_factory):
    with control_plane.controllers(tmp_path_factory.mktemp("controllers")):
        yield


@pytest.fixture
def on_kubernetes(api, controllers, tmp_path):
    for node in (*NODES, "storage"):
        api.add_node(node)
    return Rounds(KubernetesActuator(KubernetesConfig(**api.access(tmp_path, "job-agent")), "jobs"))


def test_no_slurm_job_starts_under_a_full_panel_and_an_operators_drain_stays(slurm, on_slurm):
    slurm.ask("scontrol", "update", "NodeName=gpu02", "State=DRAIN", "Reason=fan")
    assert on_slurm.follow(job_command(closed=BOTH)) == []
    assert slurm.reserved() == {"wattkeep": "gpu[01-02]"}
    job = slurm.submit("--gpus=1", "-wgpu01")
    reason = lambda: slurm.ask("squeue", "--noheader", "--format=%r")  # noqa: E731
    wait_for(lambda: "None" not in reason(), "Slurm to consider the job")
    assert slurm.states() == {job: "PENDING"}

    assert on_slurm.follow(job_command(closed=["p2"])) == []
    wait_for(lambda: slurm.states() == {job: "RUNNING"}, "the job to start")
    assert on_slurm.follow(job_command()) == []

    assert slurm.reserved() == {}
    assert slurm.ask("sinfo", "-R", "--noheader", "--format=%N %E").split() == ["gpu02", "fan"]
    slurm.ask("scontrol", "update", "NodeName=gpu02", "State=RESUME")


def test_slurm_undoes_a_reservation_and_a_requeue_by_itself(slurm, on_slurm):
    job = slurm.start("-Jtune", "--gpus=2", "-wgpu01")

    on_slurm.follow(job_command(closed=BOTH, hold_s=10, shed={f"tune#{job}": "requeue"}))

    assert slurm.reserved() and slurm.states()[job] != "RUNNING"
    wait_for(lambda: slurm.states() == {job: "RUNNING"}, "the job to start again")
    wait_for(lambda: not slurm.reserved(), "the reservation to end")
    on_slurm.follow(None)
    assert "wattkeep" not in slurm.comment(job)
    assert on_slurm.follow(job_command(closed=["p1"])) == []
    assert slurm.reserved() == {"wattkeep": "gpu01"}


def test_a_slurm_job_is_warned_and_then_suspended_and_comes_back_as_it_was(
    slurm, on_slurm, tmp_path
):
    script = (
        f"trap 'date +%s > {tmp_path}/saved' URG; touch {tmp_path}/ready; while :; do sleep 1; done"
    )
    array = slurm.start("-Jsweep", "--array=1-2", "--gpus=1", "-wgpu01", script=script)
    job, sibling = f"{array}_2", f"{array}_1"
    slurm.ask("scontrol", "update", f"JobId={job}", "AdminComment=ticket=7; watch it")
    wait_for((tmp_path / "ready").exists, "the script")
    command = job_command(closed=BOTH, due_s=4, shed={f"sweep#{job}": "suspend"})

    assert on_slurm.follow(command) == []

    assert int((tmp_path / "saved").read_text()) < command.shed[0].at <= time.time()
    assert slurm.states() == {job: "SUSPENDED", sibling: "RUNNING"}
    on_slurm.follow(None)
    assert slurm.states()[job] == "SUSPENDED"
    assert on_slurm.follow(job_command()) == []
    assert set(slurm.states().values()) == {"RUNNING"}
    assert slurm.comment(job) == "ticket=7; watch it"


def test_what_an_operator_does_to_a_slurm_job_is_never_undone(slurm, on_slurm):
    resumed, paused, held = (slurm.start("-Jx", "--gpus=1") for _ in range(3))
    slurm.ask("scontrol", "suspend", paused)
    methods = {f"x#{resumed}": "suspend", f"x#{paused}": "suspend", f"x#{held}": "requeue"}
    on_slurm.follow(command := job_command(closed=BOTH, shed=methods))
    wait_for(lambda: slurm.states()[held] == "PENDING", "the requeue")

    slurm.ask("scontrol", "resume", resumed)
    slurm.ask("scontrol", "hold", held)
    for each in (job_command(closed=BOTH, shed={f"x#{held}": "requeue"}), command, job_command()):
        assert on_slurm.follow(each) == []
        assert slurm.states() == {resumed: "RUNNING", paused: "SUSPENDED", held: "PENDING"}
    assert "JobHeldAdmin" in slurm.ask("squeue", f"--job={held}", "--format=%r")


def test_an_operators_start_time_on_a_requeued_job_stands(slurm, on_slurm):
    job = slurm.start("-Jx", "--gpus=1")
    on_slurm.follow(job_command(closed=BOTH, hold_s=30, shed={f"x#{job}": "requeue"}))
    wait_for(lambda: slurm.states()[job] == "PENDING", "the requeue")
    slurm.ask("scontrol", "update", f"JobId={job}", "StartTime=2099-01-01")

    on_slurm.follow(job_command(closed=BOTH, shed={f"x#{job}": "requeue"}))
    assert on_slurm.follow(job_command()) == []

    assert "EligibleTime=2099-01-01" in slurm.ask("scontrol", "show", "job", job)


@pytest.mark.parametrize("name", ["x", "y"])
def test_a_heterogeneous_job_is_one_job_by_the_name_of_any_part(slurm, on_slurm, name):
    job = slurm.submit("-Jx", "--gpus=1", "-wgpu01", ":", "-Jy", "--gpus=1", "-wgpu02")
    wait_for(lambda: [*slurm.states().values()] == ["RUNNING"] * 2, "both parts")
    command = job_command(closed=BOTH, shed={f"{name}#{job}": "suspend"})

    on_slurm.follow(command, scope=["gpu01"])
    assert set(slurm.states().values()) == {"RUNNING"}
    assert on_slurm.follow(command) == []
    assert set(slurm.states().values()) == {"SUSPENDED"}
    assert on_slurm.follow(job_command()) == []
    assert set(slurm.states().values()) == {"RUNNING"}


def test_a_slurm_job_is_left_if_it_cannot_be_requeued_is_out_of_scope_or_the_command_is_old(
    slurm, on_slurm, caplog
):
    caplog.set_level(logging.INFO)
    once = slurm.start("-Jonce", "--gpus=1", "--no-requeue", "-wgpu01")
    wide = slurm.start("-Jwide", "--gres=gpu:1", "-N2")
    methods = {f"once#{once}": "requeue", f"wide#{wide}": "suspend"}

    on_slurm.follow(job_command(closed=BOTH, shed=methods), scope=())
    on_slurm.follow(job_command(closed=BOTH, shed=methods, age_s=60))
    assert slurm.reserved() == {}
    (failure,) = on_slurm.follow(job_command(closed=BOTH, shed=methods), scope=["gpu01"])

    assert "--no-requeue" in failure
    assert f"Would suspend wide#{wide} for p1" in caplog.text
    assert slurm.reserved() == {"wattkeep": "gpu01"}
    assert set(slurm.states().values()) == {"RUNNING"}
    assert "wattkeep" not in slurm.comment(once) + slurm.comment(wide)


def test_a_taint_stands_beside_an_operators_and_is_released_once_it_has_lapsed(api, on_kubernetes):
    own = {"key": "repair", "value": "fan", "effect": "NoSchedule"}
    api.call("PATCH", "/api/v1/nodes/gpu01", {"spec": {"taints": [own]}})

    command = job_command(closed=["main"])
    assert on_kubernetes.follow(command) == []
    on_kubernetes.release(command.expires - 1)
    assert api.taints() == {"gpu01": ["repair", TAINT], "gpu02": [TAINT]}
    on_kubernetes.follow(later := job_command(closed=["p2"], hold_s=900))
    on_kubernetes.release(command.expires)
    assert api.taints() == {"gpu01": ["repair"], "gpu02": [TAINT]}
    on_kubernetes.release(later.expires)

    assert api.taints() == {"gpu01": ["repair"]}
    assert api.call("GET", "/api/v1/nodes/gpu01")["spec"]["taints"] == [own]


def add_budget(api, selector, allowed, **terms):
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
    budget["metadata"] = {"name": "keep", "namespace": "default"}
    path, _ = api.create(budget | {"spec": {"selector": selector, **terms}})
    wait_for(lambda: api.call("GET", path)["status"]["disruptionsAllowed"] == allowed, "the budget")
    return path


def running_pods(api):
    api.act_as_kubelet()
    return sum(pod["status"]["phase"] == "Running" for pod in api.pods().values())


def test_a_gang_is_evicted_whole_with_its_notice_or_not_at_all(api, on_kubernetes):
    gang = {"kueue.x-k8s.io/pod-group-name": "gang", "tier": "low"}
    for i in range(3):
        api.run_pod(f"w{i}", "gpu01", {GPU: "1"}, labels=gang)
    selector = {"matchExpressions": [{"key": "tier", "operator": "In", "values": ["low"]}]}
    budget = add_budget(api, selector, 2, minAvailable=1)

    def graces_s():
        return [pod["metadata"].get("deletionGracePeriodSeconds") for pod in api.pods().values()]

    (failure,) = on_kubernetes.follow(job_command(closed=BOTH, shed={"default/gang": "evict"}))
    assert failure.endswith("the disruption budget keep lets 2 of its 3 pods go")
    (failure,) = on_kubernetes.follow(job_command(closed=BOTH, shed={"default/gang": "suspend"}))
    assert "only a batch Job can be suspended" in failure
    assert graces_s() == [None] * 3

    api.call("DELETE", budget)
    assert (
        on_kubernetes.follow(job_command(closed=BOTH, due_s=100, shed={"default/gang": "evict"}))
        == []
    )
    assert graces_s() == [pytest.approx(90, abs=10)] * 3


def test_jobs_are_suspended_within_one_budget_and_resumed_but_not_an_operators(api, on_kubernetes):
    paths = [add_batch_job(api, x, 2, 1, {"tier": "low"}, nodeName="gpu01") for x in "abc"]
    api.call("PATCH", paths[2], {"spec": {"suspend": True}})
    wait_for(lambda: running_pods(api) == 4 == len(api.pods()), "the pods")
    add_budget(api, {"matchLabels": {"tier": "low"}}, 3, minAvailable=1)
    suspended = lambda: [api.call("GET", path)["spec"]["suspend"] for path in paths]  # noqa: E731

    methods = {f"default/{name}": "requeue" for name in "abc"}
    (failure,) = on_kubernetes.follow(job_command(closed=BOTH, shed=methods))

    assert "default/b" in failure
    assert suspended() == [True, False, True]
    wait_for(lambda: running_pods(api) == 2 == len(api.pods()), "the pods to end")
    on_kubernetes.follow(job_command())
    assert suspended() == [False, False, True]
    wait_for(lambda: running_pods(api) == 4, "the pods to be back")
    assert "wattkeep/shed" not in api.call("GET", paths[0])["metadata"]["labels"]


def test_a_jobs_pods_are_evicted_only_if_that_cannot_fail_it(api, on_kubernetes):
    rule = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    add_batch_job(api, "plain", 1, 1, nodeName="gpu01")
    add_batch_job(
        api, "hardy", 1, 1, terms={"podFailurePolicy": {"rules": [rule]}}, nodeName="gpu01"
    )
    wait_for(lambda: running_pods(api) == 2, "the pods")

    methods = {"default/plain": "evict", "default/hardy": "evict"}
    (failure,) = on_kubernetes.follow(job_command(closed=BOTH, due_s=60, shed=methods))

    assert "default/plain" in failure and "podFailurePolicy" in failure
    leaving = [name for name, x in api.pods().items() if "deletionTimestamp" in x["metadata"]]
    assert [name.partition("-")[0] for name in leaving] == ["hardy"]


def test_a_protected_pod_that_has_taken_a_shed_jobs_name_is_left(api, on_kubernetes):
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 1000}
    api.create(kind | {"metadata": {"name": "vital"}})
    api.run_pod("llm", "gpu01", {GPU: "1"}, {"priorityClassName": "vital"})

    (failure,) = on_kubernetes.follow(job_command(closed=BOTH, shed={"default/llm": "evict"}))

    assert "no class lets" in failure
    assert "deletionTimestamp" not in api.pods()["llm"]["metadata"]
