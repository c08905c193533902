"""The commands over SASL with TLS, as a user runs them."""

import os
import re

import pytest

from tests.servers.deployment import publish, write_deployment
from tests.servers.kafka import PASSWORD
from tests.servers.kafka_access import VARIABLE, allow, login, secured
from tests.servers.programs import running
from tests.support.keys import Pair
from tests.support.outside import ROOT, WATTKEEP, wattkeep, wattkeep_json
from wattkeep import load_site
from wattkeep.bus.topics import Topics
from wattkeep.schema.deployment.file import KafkaConfig


def grant_as_the_manual_says(server, prefix, command):
    page = (ROOT / "docs/guides/secure.md").read_text()
    (row,) = re.findall(rf"^\| `{command}` \|(.*)\|$", page, re.MULTILINE)
    kinds = ("topic", "Read"), ("topic", "Write"), ("group", "Read")
    for (resource, operation), cell in zip(kinds, row.split("|"), strict=True):
        for name in re.findall(r"`(.+?)`", cell):
            allow(server, command, resource, f"{prefix}.{name}", operation)
    allow(server, command, "topic", f"{prefix}.", "Describe")


@pytest.mark.servers
def test_the_pipeline_runs_with_a_user_for_each_command_and_the_acls_of_the_manual(
    kafka_server, kafka, influx, tmp_path, monkeypatch
):
    monkeypatch.setenv(VARIABLE, PASSWORD)
    pair, files = Pair(), {}
    for user in ("worker", "gateway", "generate", "check"):
        (folder := tmp_path / user).mkdir()
        own = secured(kafka_server, kafka, sasl=login(user, "PLAIN"))
        files[user] = write_deployment(folder, own, influx, site="row", signing=pair.saved(folder))
        grant_as_the_manual_says(kafka_server, kafka.prefix, user)
    allow(kafka_server, "gateway", "topic", f"{kafka.prefix}.", "Create")
    allow(kafka_server, "check", "topic", f"{kafka.prefix}.", "DescribeConfigs")
    allow(kafka_server, "check", "group", f"{kafka.prefix}.", "Describe")
    publish(kafka, Topics(kafka, load_site("row")), [])

    def started(command):
        return running(
            [*WATTKEEP, command, "--config", files[command]], tmp_path / f"{command}.log"
        )

    with started("worker") as worker, started("gateway") as gateway:
        gateway.wait_for_output("Reading")
        worker.wait_for_output("Working on")
        flags = "--config", files["generate"], "--samples", "--duration", "10s", "--speed", "5"
        sent = wattkeep_json("generate", "steady", *flags, cwd=tmp_path)
        worker.wait_for(lambda: influx.query("SHOW MEASUREMENTS"), "points in InfluxDB")
        verdict = wattkeep_json("check", "--config", files["check"], cwd=tmp_path)

    assert (sent["commands"] > 0, sent["refused"]) == (True, 0)
    assert [each for each in verdict["findings"] if "frame is" not in each["message"]] == []
    seen = verdict["live"]["kafka"]
    assert (seen["protocol"], [each["members"] for each in seen["groups"]]) == (
        "SASL_SSL",
        [1, 1, 0],
    )
    denials = re.findall(r"User:(\w+) is Denied .*:(\S+) for request", kafka_server.program.output)
    assert [each for each in denials if each[1].startswith(f"{kafka.prefix}.")] == []
    for program in (worker, gateway):
        assert program.process.returncode == 0, program.output
        assert PASSWORD not in program.output


@pytest.mark.servers
@pytest.mark.parametrize("command", ["worker", "gateway", "generate", "record --out a.wkr"])
def test_a_wrong_password_gives_one_line(kafka_server, kafka, tmp_path, command):
    own = secured(kafka_server, kafka)
    config = write_deployment(tmp_path, own, site="row")
    environment = os.environ | {VARIABLE: "a-wrong-guess"}

    done = wattkeep(*command.split(), "--config", config, cwd=tmp_path, env=environment)

    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == (
        f'Kafka at {own.bootstrap[0]}: the SCRAM-SHA-512 login of "wattkeep" was refused; '
        f"check kafka.sasl.username and the password in {VARIABLE}\n"
    )


@pytest.mark.parametrize("command", ["worker", "agent"])
def test_a_missing_password_is_bad_input(tmp_path, command):
    config = write_deployment(tmp_path, KafkaConfig(sasl=login()), site="row")

    done = wattkeep(command, "--config", config, cwd=tmp_path)

    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert f"kafka.sasl.password_env: the environment variable {VARIABLE} holds no" in line


def test_a_command_that_does_not_reach_kafka_needs_none_of_its_secrets(tmp_path):
    kafka = KafkaConfig(sasl=login(), tls={"ca_file": "elsewhere.pem"})
    config = write_deployment(tmp_path, kafka, site="row")

    assert wattkeep_json("check", "--config", config, "--no-live", cwd=tmp_path)["live"] is None
