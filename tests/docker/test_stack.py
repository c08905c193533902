"""`make stack`, as a user runs it."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.docker.services import DATABASE
from tests.servers.influx import Influx
from tests.servers.programs import find_program, running
from tests.support.outside import ROOT, require

STACK = [sys.executable, "-m", "tests.docker.stack"]


@pytest.mark.servers
def test_the_stack_runs_replays_its_scenario_and_leaves_nothing_behind(tmp_path):
    for name in ("java", "mvn", "influxd", "nginx"):
        require(find_program(name), "apt install default-jre-headless maven influxdb nginx-light")
    (temporary := tmp_path / "temporary").mkdir()
    options = {"cwd": ROOT, "env": os.environ | {"TMPDIR": str(temporary)}, "process_group": 0}

    with running(STACK, tmp_path / "stack.log", **options) as stack:
        try:
            stack.wait_for_output("Ctrl-C stops everything")
            influx = Influx(re.search(r"InfluxDB +(http://[\d.:]+)", stack.output)[1], DATABASE)
            stack.wait_for(lambda: influx.query("SELECT power_w FROM power"), "points were stored")
            os.kill(int(re.search(r"generator +process (\d+)", stack.output)[1]), signal.SIGTERM)
            stack.wait_for_output("generator ended with status 0, and was started again")

            stack.process.terminate()

            assert stack.process.wait(60) == 0, stack.output
            with pytest.raises(ProcessLookupError):
                os.killpg(stack.process.pid, 0)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(stack.process.pid, signal.SIGKILL)
    assert list(temporary.iterdir()) == []


def test_a_missing_program_is_named_with_what_to_install(tmp_path):
    environment = {"PATH": str(tmp_path), "TMPDIR": str(tmp_path)}

    done = subprocess.run(STACK, cwd=ROOT, env=environment, capture_output=True, text=True)

    assert done.returncode == 1
    assert re.fullmatch(r"The stack cannot start: .*: apt install .*\n", done.stderr)
