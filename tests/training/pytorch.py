"""Runs this folder's scripts under real PyTorch, on CPUs."""

import fcntl
import json
import os
import subprocess

from tests.servers.programs import find_program
from tests.support.outside import ROOT, require

_FOLDER = ROOT / ".cache" / "torch"
_PACKAGES = ("python=3.11", "pytorch-cpu=*=cpu_generic*", "numpy")
ENVIRONMENT = os.environ | {
    "PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "pipeline"))),
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
}


def script(name):
    """PyPI's build of PyTorch brings gigabytes of CUDA, so conda-forge's is kept apart."""
    _FOLDER.parent.mkdir(exist_ok=True)
    with _FOLDER.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (complete := _FOLDER / "complete").exists():
            require(find_program("micromamba"), "PyTorch for the CPU comes through micromamba")
            command = [
                "micromamba",
                "create",
                "-qy",
                "-p",
                _FOLDER,
                "-c",
                "conda-forge",
                *_PACKAGES,
            ]
            done = subprocess.run(command, capture_output=True, text=True, timeout=900)
            require(
                not done.returncode, f"micromamba could not fetch PyTorch: {done.stderr[-2000:]}"
            )
            complete.touch()
    return [_FOLDER / "bin" / "python", "-m", f"tests.training.{name}"]


def two_ranks(name, folder):
    """The last line that rank 0 prints, as JSON."""
    command, meeting = script(name), folder / "rendezvous"
    options = {"env": ENVIRONMENT, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "1", meeting], **options) as other:
        try:
            done = subprocess.run([*command, "0", meeting], check=True, timeout=300, **options)
        finally:
            other.kill()
    return json.loads(done.stdout.splitlines()[-1])
