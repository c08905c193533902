"""What is the same in every command: help, flags, and the way that bad input is refused."""

import json
import re
import shlex
from contextlib import chdir
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from tests.support.outside import wattkeep
from wattkeep.model.errors import InputError
from wattkeep_cli.main import app

NEVER_FINISH = {
    "wattkeep control openadr",
    "wattkeep dashboard",
    "wattkeep schedule serve",
    "wattkeep worker",
}
SERVICES = [
    "wattkeep agent",
    "wattkeep control openadr",
    "wattkeep gateway",
    "wattkeep worker",
    "wattkeep schedule agent",
    "wattkeep schedule serve",
]


def walk(name, command):
    yield name, command
    for word, each in getattr(command, "commands", {}).items():
        yield from walk(f"{name} {word}", each)


COMMANDS = dict(walk("wattkeep", typer.main.get_command(app)))
LEAVES = {name: each for name, each in COMMANDS.items() if not hasattr(each, "commands")}


def flags(command):
    return {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}


def run(line):
    """A refusal is raised as the InputError that the command would print."""
    done = CliRunner().invoke(app, [*shlex.split(line), "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    (folder / "power.csv").write_text("time,power_w\n1800000000,500\n1800000001,510\n")
    (folder / "deployment.yaml").write_text("site: row\nkafka: {prefix: a}\n")
    with chdir(folder):
        run("simulate steady --site row --duration 3m --out run")
    return folder


@pytest.fixture(autouse=True)
def _in_the_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_help_has_an_example_of_its_own_with_flags_that_exist(name):
    (example,) = re.findall(r"Example: (.*)", COMMANDS[name].help)
    (leaf,) = (each for each in LEAVES if f"{example} ".startswith(f"{each} "))

    assert example.startswith(name)
    assert set(re.findall(r"--[\w-]+", example)) <= flags(LEAVES[leaf])


@pytest.mark.parametrize("name", LEAVES)
def test_every_flag_is_explained_and_whatever_finishes_takes_json(name):
    assert [each.name for each in LEAVES[name].params if not each.help] == []
    assert ("--json" in flags(LEAVES[name])) == (name not in NEVER_FINISH)


@pytest.mark.parametrize("name", SERVICES)
def test_every_service_can_log_as_json(name):
    assert "--log-format" in flags(LEAVES[name])


REFUSALS = {
    "simulate row": '"row" is a site, not a scenario; give it as --site row',
    "simulate --site ''": 'site "" is unknown; choose from',
    "simulate --site racks.csv": "racks.csv: this is a sheet; make a site file of it",
    "simulate --site no.yaml": "no.yaml: no such file or directory; check the path",
    "simulate --config run": "run: is a directory; name a file",
    "simulate --duration ''": '--duration: "" is not a duration; write it like',
    "simulate --duration 1e30": '--duration: "1e30" is more than a century; check its unit',
    "check deployment.yaml": "deployment.yaml: this is a deployment file; give it as --config",
    "check row --jobs no.txt": "no.txt: no such file or directory; check the path",
    "replay run": "run: this is a finished run, not a trace; see",
    "replay power.csv --live": "--live: only standard input is followed; use",
    "replay power.csv --limit 1e300": '--limit: "1e300" is more than the world generates; check',
    "explain power.csv": "power.csv: this is not a folder; give",
    "plan headroom run --start soon": '--start: "soon" is not a time; write it like',
    "plan headroom run --start 2m --end 1m": "--end: 1m is not after --start 2m; give",
    "plan headroom run --start 9h": "run: no rack has a reading in that time; widen --start",
    "plan headroom run --measured-at 5MW": "--measured-at: a catalina GPU cannot be held at 5 MW",
    "plan gradients --size 1GB --link ''": '--link: "" is not an amount above zero; write',
    "plan provision --budget 1MW --draw '\x1b'": r'--draw: "\x1b" is not a share',
    "schedule run --load most": '--load: "most" is not a share of the GPUs',
    "schedule train --heat -1": '--heat: heat: "-1.0" should be greater than',
    "schedule train --out power.csv": "power.csv: file exists; choose another --out",
    "schedule train --out no/a.yaml": "no: no such folder; make it",
}


@pytest.mark.parametrize("line", REFUSALS)
def test_a_slip_is_refused_with_its_place_and_remedy(line):
    with pytest.raises(InputError) as refusal:
        run(line)

    assert str(refusal.value).startswith(REFUSALS[line])


@pytest.mark.parametrize(
    ("span", "minutes"),
    [
        ("--start 1m", 2),
        ("--start 00:01 --end 00:02", 1),
        ("--end 3m", 3),
        ("--start 2025-01-01 --end 2026-01-01T00:02:00Z", 2),
    ],
)
def test_headroom_reads_times_as_explain_does(span, minutes):
    assert run(f"plan headroom run {span}")["minutes"] == minutes


def test_an_answer_replaces_an_earlier_one_and_never_a_strangers_files():
    run("plan provision --budget 1MW --out answer")
    again = run("plan provision --budget 2MW --out answer")
    assert json.loads(Path("answer/plan.json").read_text()) == again

    for name in ("summary.json", "plan.json"):
        Path("answer", name).write_text('{"mine": 1}')
        with pytest.raises(InputError, match="answer: the folder is not empty"):
            run("replay power.csv --out answer")
        Path("answer", name).unlink()


def test_a_share_may_be_a_percentage_or_a_fraction():
    loads = [run(f"schedule run --duration 1s --load {each}")["load"] for each in ("1%", "1/100")]
    assert loads == [0.01, 0.01]


def test_compare_takes_all_as_a_policy_as_schedule_run_does():
    compared = run("compare steady --site row --duration 2s --runs 1 --policy all")
    assert list(compared["policies"]) == [
        "none",
        "static",
        "per-rack",
        "dimmer",
        "weights",
        "oracle",
    ]


def test_notify_with_no_hook_says_so(caplog):
    run("replay power.csv --notify")
    assert "--notify: there is no hook to call" in caplog.text


def test_one_reading_does_not_clear_a_site_of_oscillation(tmp_path):
    (tmp_path / "one.csv").write_text("time,device,power_w\n1800000000,a,100\n")
    printed = wattkeep("replay", "one.csv", cwd=tmp_path).stdout
    assert "not assessed" in printed and "none found" not in printed
