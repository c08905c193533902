"""The Compose file as Compose reads it. No container is started."""

import os
import subprocess
from pathlib import PurePosixPath

import pytest
import yaml

from tests.docker.services import DATABASE, DOCKER, SERVICES
from tests.servers.kafka import POM, _jars
from tests.servers.programs import HOST, find_program, free_ports, running
from tests.support.outside import require
from wattkeep.schema.deployment.loading import load_deployment


def compose_config(**variables):
    program = find_program("docker-compose")
    require(program, "needs Compose, but no Docker engine: apt install docker-compose")
    command = [program, "-f", DOCKER / "compose.yaml", "config"]
    environment = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def mounted(service, path):
    """What a path in the service's container is in the repository."""
    for volume in SERVICES[service]["volumes"]:
        source, target = volume.split(":")[:2]
        if PurePosixPath(path).is_relative_to(target):
            return DOCKER / source / PurePosixPath(path).relative_to(target)
    raise AssertionError(f"{service} does not mount {path}")


def test_compose_accepts_the_file():
    done = compose_config(GRAFANA_PASSWORD="chosen")

    assert done.returncode == 0, done.stderr
    grafana = yaml.safe_load(done.stdout)["services"]["grafana"]
    assert grafana["environment"]["GF_SECURITY_ADMIN_PASSWORD"] == "chosen"


def test_nothing_starts_until_a_password_is_chosen():
    done = compose_config(GRAFANA_PASSWORD="")

    assert done.returncode != 0
    assert "put it in docker/.env" in done.stderr


def test_ports_are_published_only_on_loopback_and_never_for_a_server_with_no_password():
    published = {name: each["ports"] for name, each in SERVICES.items() if "ports" in each}

    assert set(published) == {"grafana", "worker-1", "worker-2"}
    assert all(port.startswith("127.0.0.1:") for ports in published.values() for port in ports)


def test_grafana_finds_the_dashboards_and_the_database_that_the_workers_write():
    def provisioned(kind):
        (file,) = mounted("grafana", f"/etc/grafana/provisioning/{kind}").iterdir()
        return yaml.safe_load(file.read_text())

    (source,) = provisioned("datasources")["datasources"]
    (provider,) = provisioned("dashboards")["providers"]
    home = SERVICES["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    written = load_deployment(mounted("worker-1", "/etc/wattkeep/deployment.yaml")).influxdb

    assert source["url"] == written.url
    assert source["jsonData"]["dbName"] == written.bucket == DATABASE
    assert mounted("grafana", home) in mounted("grafana", provider["options"]["path"]).iterdir()


def test_the_kafka_image_is_the_tested_version():
    version = SERVICES["kafka"]["image"].removeprefix("apache/kafka:")

    assert f"<version>{version}</version>" in POM.read_text()


@pytest.mark.servers
def test_kafka_starts_from_its_variables_and_passes_its_health_check(tmp_path):
    """The class that turns the image's variables into a configuration is in Kafka's own jar."""
    require(find_program("java"), "Kafka needs Java 17 or later: apt install default-jre-headless")
    port, controller = free_ports(2)
    moved = {"0.0.0.0": HOST, "//kafka:": f"//{HOST}:", "/var/lib/kafka": str(tmp_path)}
    moved = {"9092": "{port}", "9093": "{controller}"} | moved

    def local(text):
        for old, new in moved.items():
            text = text.replace(old, new)
        return text.format(port=port, controller=controller)

    def is_healthy():
        _, *check = map(local, SERVICES["kafka"]["healthcheck"]["test"])
        return subprocess.run(check, capture_output=True).returncode == 0

    variables = {name: local(value) for name, value in SERVICES["kafka"]["environment"].items()}
    java = [find_program("java"), variables["KAFKA_HEAP_OPTS"], "-XX:TieredStopAtLevel=1"]
    java += ["-cp", f"{_jars()}/*"]
    (tmp_path / "none").mkdir()
    folders = ["-D", tmp_path / "none", "-M", tmp_path / "none", "-F", tmp_path]
    setup = [*java, "kafka.docker.KafkaDockerWrapper", "setup", *folders]
    done = subprocess.run(setup, env=variables, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not is_healthy()

    with running([*java, "kafka.Kafka", tmp_path / "server.properties"], tmp_path / "log") as kafka:
        kafka.wait_for_output("Kafka Server started")
        assert is_healthy()
        kafka.process.kill()
