"""What tests need from outside the process: data, programs and the command itself."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.forked_command import run_forked

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("WATTKEEP_TEST_DATA", ROOT.parent / "shared" / "data"))
WATTKEEP = [sys.executable, "-m", "wattkeep_cli"]


def require(present, remedy):
    """Skip on a user's machine, but fail in CI, where nothing may be missing."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(remedy)


def wattkeep(*arguments, cwd, **options):
    if not options:
        return run_forked(list(map(str, arguments)), cwd, 300)
    command = [*WATTKEEP, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300, **options)


def wattkeep_json(*arguments, cwd, **options):
    done = wattkeep(*arguments, "--json", cwd=cwd, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
