"""Real PyTorch on CPU, in two ranks: the waits of DDP and FSDP are found."""

import json
import os
import subprocess

import pytest

from tests.servers.programs import find_program
from tests.support.outside import ROOT, require

pytestmark = pytest.mark.servers
ENVIRONMENT = ROOT / ".cache" / "torch"
_PACKAGES = ("python=3.11", "pytorch-cpu=*=cpu_generic*", "numpy")
LATE_S = 0.3


@pytest.fixture(scope="module")
def python():
    """PyPI's build of PyTorch brings gigabytes of CUDA, so conda-forge's is kept apart."""
    if not (complete := ENVIRONMENT / "complete").exists():
        require(find_program("micromamba"), "PyTorch for the CPU comes through micromamba")
        command = ["micromamba", "create", "-qy", "-p", ENVIRONMENT, "-c", "conda-forge"]
        done = subprocess.run([*command, *_PACKAGES], capture_output=True, text=True, timeout=900)
        require(done.returncode == 0, f"micromamba could not fetch PyTorch:\n{done.stderr[-2000:]}")
        complete.touch()
    return ENVIRONMENT / "bin" / "python"


@pytest.fixture(scope="module")
def seen(python, tmp_path_factory):
    """What rank 0 saw while it waited for rank 1."""
    meeting = tmp_path_factory.mktemp("ranks") / "rendezvous"
    paths = os.pathsep.join(map(str, (ROOT, ROOT / "pipeline")))
    environment = os.environ | {"PYTHONPATH": paths, "GLOO_SOCKET_IFNAME": "lo"}
    command = [python, "-m", "tests.training.parallel_job"]
    options = {"env": environment, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "1", meeting], **options) as late:
        try:
            done = subprocess.run([*command, "0", meeting], check=True, timeout=300, **options)
        finally:
            late.kill()
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize(
    "wait",
    [
        "DDP's gradients",
        "DDP's buffers",
        "compiled DDP's gradients",
        "FSDP's weights going forward",
        "FSDP's weights going backward",
        "FSDP's gradients",
    ],
)
def test_the_wait_is_marked_with_no_work_in_it_and_no_weight_changes(seen, wait):
    found = dict(seen[wait])

    assert found.pop("longest_wait_s") > LATE_S / 3
    assert found == {
        "open_after_step": False,
        "work_within_waits": 0,
        "fault": None,
        "same_weights": True,
    }


def test_batches_that_are_only_accumulated_have_no_wait(seen):
    assert seen["accumulated"] == 1


def test_a_copy_or_a_saved_model_marks_nothing(seen):
    assert seen["copies"] == {"own": 2, "others": 0}
