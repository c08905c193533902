"""The commands whose JSON is stored as it was at the release. They run in the fixtures' folder."""

import json
from contextlib import chdir

from typer.testing import CliRunner

from tests.release.checkout import FIXTURES
from wattkeep_cli.main import app

SCENARIOS = (
    *("bad-sensors", "controller-loss", "coolant-loss", "curtailment", "demo", "feed-loss"),
    *("link-faults", "oscillation", "steady", "surge"),
)
_OWN_FILES = "files/scenario.yaml --site files/site.yaml --set grid.profile=files/grid.yaml"
COMMANDS = {
    **{f"simulate-{name}": f"simulate {name} --site row" for name in SCENARIOS},
    **{
        f"replay-{trace.name}": f"replay traces/{trace.name} --limit 1.1kW"
        for trace in sorted((FIXTURES / "traces").iterdir())
    },
    "replay-ports.csv": "replay traces/ports.csv",
    "replay-recording": "replay recording.wkr",
    "simulate-own-files": f"simulate {_OWN_FILES}",
    "check": "check files/site.yaml",
    "compare": "compare surge --site row --runs 1 --duration 2m",
    "plan-provision": "plan provision --budget 1MW",
    "plan-gradients": "plan gradients --size 50MB",
    "schedule-run": "schedule run --policy gfgd --weights files/policy.yaml --duration 10m",
}
# These name the folder of one run, or say how fast its machine was.
_PASSING = {"run", "plot", "pipeline_s", "wall_s", "decision_us"}


def output_of(name, out):
    words = [*COMMANDS[name].split(), "--json", *(["--out", str(out)] if name != "check" else [])]
    with chdir(FIXTURES):
        done = CliRunner().invoke(app, words, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout, object_hook=_without_the_passing)


def _without_the_passing(values):
    return {key: None if key in _PASSING else value for key, value in values.items()}
