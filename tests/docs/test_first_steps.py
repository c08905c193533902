"""The README and the tutorial, run as they are written, in a new copy with its own `.venv`."""

import os
import re
import sys
import sysconfig
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.agent import nvml_stand_in
from tests.agent.nvml_stand_in import StandIn
from tests.docs.manual import DOCS, README, blocks, blocks_in
from tests.docs.terminal import copy_checkout, shows, steps, terminal
from tests.servers.programs import running
from tests.support.outside import ROOT

EXAMPLES = DOCS / "examples"
WITHOUT_SERVERS, ON_KAFKA = (DOCS / "tutorial.md").read_text().split("## 7. Run it on Kafka")
NVIDIA_SMI = f"""\
#!/bin/sh
[ "$*" = "--query-gpu=timestamp,index,power.draw --format=csv -l 1" ] &&
cat '{EXAMPLES / "nvidia-smi.csv"}'
"""


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    """pip finds the dependencies installed, so it fetches nothing. The GPUs are stand-ins."""
    borrowed, programs = tmp_path_factory.mktemp("borrowed"), tmp_path_factory.mktemp("programs")
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if "wattkeep" not in each.name:
            (borrowed / each.name).symlink_to(each)
    driver = StandIn.create(programs / "nvml", gpus=8)
    (borrowed / "nvml_stand_in.py").symlink_to(nvml_stand_in.__file__)
    (borrowed / "sitecustomize.py").write_text(
        f"import nvml_stand_in; nvml_stand_in.StandIn({str(driver.folder)!r}).install()"
    )
    (programs / "nvidia-smi").write_text(NVIDIA_SMI)
    (programs / "nvidia-smi").chmod(0o755)
    return {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "PYTHON": sys.executable,
        "PYTHONPATH": str(borrowed),
        # Or another test's `wattkeep control` would find the README's `wattkeep run`.
        "TMPDIR": str(tmp_path_factory.mktemp("tmp")),
        "PIP_NO_INDEX": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        # pip reads this one backwards: 0 turns the isolation off.
        "PIP_NO_BUILD_ISOLATION": "0",
    }


@pytest.fixture(scope="module", params=["make demo", "a git URL", "a wheel"])
def clone(request, tmp_path_factory, variables):
    """After the README's commands, but for `make test`, which is what runs this."""
    folder, source = tmp_path_factory.mktemp("clone"), tmp_path_factory.mktemp("source")
    with terminal(folder, folder / "readme.log", CHECKOUT=str(source), **variables) as shell:
        if request.param == "make demo":
            copy_checkout(folder)
        else:
            copy_checkout(source)
            shell.run(installing(request.param))
        for block, excerpt in steps(blocks_in(README.read_text())):
            assert block.language == "sh"
            code = re.sub(r"(?m)^make test\b.*$", "", block.code)
            if request.param != "make demo":
                code = code.replace("make demo", ".venv/bin/wattkeep simulate demo")
            shell.run(code.replace("wattkeep run", "wattkeep run --duration 6s"), excerpt)
    return folder


def installing(origin):
    """By the README's table. The source is then removed, so nothing can lean on it."""
    (row,) = re.findall(rf"(?m)^\| {origin}.*", README.read_text())
    *building, install = re.findall(r"`(pip .*?)`", row)
    commands = [
        '"$PYTHON" -m venv .venv; . .venv/bin/activate; URL="file://localhost$CHECKOUT"',
        '(cd "$CHECKOUT"; git init -q; git add .)',
        'git -C "$CHECKOUT" -c user.name=a -c user.email=a@example.org commit -qm all',
        *(f"{each}; WHEEL=$(ls *.whl)" for each in building),
        install,
        'rm -rf "$CHECKOUT"',
    ]
    return "\n".join(commands)


@pytest.fixture(scope="module")
def tutorial(clone, variables):
    """The reader's shell, once the steps that need no server are done."""
    with terminal(clone, clone / "tutorial.log", **variables) as shell:
        shell.run(". .venv/bin/activate")
        for block, excerpt in steps(blocks_in(WITHOUT_SERVERS)):
            if block.language != "yaml":
                assert block.language == "sh"
                shell.run(block.code, excerpt)
        yield shell


def test_an_install_writes_out_every_file_that_is_shipped(clone, tutorial):
    tutorial.run("wattkeep examples --out ../all")
    shipped = {"tutorial": EXAMPLES, **{x: ROOT / "docker" / x for x in ("kubernetes", "grafana")}}
    expected = {f"systemd/{each.name}": each for each in (ROOT / "docker").glob("*.service")}
    for kind, folder in shipped.items():
        expected |= {f"{kind}/{each.relative_to(folder)}": each for each in folder.rglob("*.*")}

    written = clone / "runs/all"
    assert {str(each.relative_to(written)): each.read_bytes() for each in written.rglob("*.*")} == {
        name: each.read_bytes() for name, each in expected.items()
    }


def test_the_readme_installs_simulates_watches_a_host_and_replays_a_log(clone):
    printed = (clone / "readme.log").read_text()

    assert shows(
        printed, "Dimmer capped the load\nFound 8 × NVIDIA H100\nDimmer would have acted once"
    )
    assert len(list(clone.glob("runs/*/report.html"))) == 3


def test_ci_runs_the_readmes_make_test():
    assert re.search(r"(?m)^make test\b", README.read_text())
    assert "make test" in (ROOT / ".ci/run").read_text().splitlines()


def test_the_readmes_live_page_is_served(clone, variables):
    (command,) = re.findall(r"`(\.venv/bin/wattkeep [^`]*)`", README.read_text())
    options = {"cwd": clone, "env": os.environ | variables}

    with running([*command.split(), "--listen", "0"], clone / "page.log", **options) as page:
        page.wait_for_output("http://127.0.0.1:")
        with urlopen(re.search(r"http://127\.0\.0\.1:\d+", page.output)[0], timeout=60) as reply:
            assert reply.headers.get_content_type() == "text/html"
            assert b"wattkeep" in reply.read()


def test_the_tutorial_shows_the_example_files_as_they_are():
    files = [each.read_text() for each in EXAMPLES.glob("*.yaml")]

    assert sorted(blocks("tutorial.md", "yaml")) == sorted(files)


def test_the_tutorial_runs_up_to_kafka(clone, tutorial):
    assert "Kafka" not in WITHOUT_SERVERS
    for run in ("log", "host", "overload", "live"):
        assert (clone / "runs/tutorial" / run / "report.html").exists()


@pytest.mark.servers
def test_the_tutorial_runs_on_kafka_and_influxdb(clone, tutorial, broker, influx):
    prefix = f"lab-{clone.name}"
    config = clone / "runs/tutorial/deployment.yaml"
    text = config.read_text().replace("127.0.0.1:9092", broker)
    text = text.replace("http://127.0.0.1:8086", influx.url)
    text = text.replace("prefix: lab", f"prefix: {prefix}")
    config.write_text(text.replace("bucket: wattkeep", f"bucket: {influx.bucket}"))

    for block, excerpt in steps(blocks_in(ON_KAFKA)):
        if block.language == "sql":
            query = block.code.replace("'lab'", f"'{prefix}'")
            rows = tutorial.wait_for(lambda query=query: influx.query(query), "points")
            assert rows[0]["job"] == "batch"
        elif block.language != "yaml":
            assert block.language == "sh"
            tutorial.run(block.code, excerpt)


@pytest.mark.parametrize("excerpt", ["cap 600 W", "1 job\nDimmer", "obeyed … … commands"])
def test_an_excerpt_that_was_not_printed_is_noticed(excerpt):
    output = "Dimmer:  1 job, cap\n  601 W; obeyed 12 commands"

    assert shows(output, "Dimmer: 1 job, cap 601 W\nobeyed … commands")
    assert not shows(output, excerpt)
