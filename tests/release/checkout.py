"""The released code, taken from git's history, to run beside today's."""

import os
import subprocess
from pathlib import Path

from tests.support.outside import ROOT, require

RELEASE = "866e8c4"
FIXTURES = Path(__file__).with_name("v1")
_SOURCE_ROOTS = ("pipeline", "generators", "sinks", "config", "cli")


def release_environment(folder):
    """Unpacks the release into `folder`. A process with this environment imports it from there."""
    command = ["git", "-C", ROOT, "archive", RELEASE, *_SOURCE_ROOTS]
    archive = subprocess.run(command, capture_output=True)
    require(archive.returncode == 0, f"commit {RELEASE} is missing; clone with the whole history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(str(folder / each) for each in _SOURCE_ROOTS)
    }
