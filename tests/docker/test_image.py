"""The Dockerfile's steps and the Compose services' commands, outside Docker."""

import re
from dataclasses import replace

import pytest

from tests.docker.image import BORROWED, build
from tests.docker.services import DATABASE, WORKERS, Services


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return build(tmp_path_factory.mktemp("image"))


def services_of(image, folder, broker="", influx_url=""):
    services = Services(folder, broker, influx_url, image.programs)
    services.environment |= BORROWED
    return services


def test_the_image_explains_itself_when_given_no_command(image):
    done = image.run()

    assert done.returncode == 0, done.stderr
    assert "simulate" in done.stdout


def test_the_image_is_not_root_and_holds_no_sources(image):
    assert int(image.settings["USER"].partition(":")[0]) > 0
    assert not list(image.root.rglob("pyproject.toml"))


def test_the_key_is_made_once_and_kept(image, tmp_path):
    services = services_of(image, tmp_path)
    key = services.home / "keys" / "worker.key"

    assert services.run("keys").returncode == 0
    first = key.read_bytes()
    assert services.run("keys").returncode == 0
    assert key.read_bytes() == first


@pytest.mark.servers
def test_the_services_store_history_and_obey_signed_commands(image, tmp_path, broker, influxd):
    influxd.query(f"CREATE DATABASE {DATABASE}")
    influx = replace(influxd, bucket=DATABASE)

    with services_of(image, tmp_path, broker, influx.url) as services:
        services.run("keys")
        assert not services.is_healthy(WORKERS[0])
        services.up()
        stored = "SELECT power_w FROM power WHERE level = 'site' AND origin = 'simulated'"
        generator = services.running["generator"]
        generator.wait_for(lambda: len(influx.query(stored)) >= 4, "four ticks were stored")

    assert re.search(r"obeyed [1-9]\d* commands\.\n", generator.output), generator.output
    assert [each.process.returncode for each in services.running.values()] == [0, 0, 0]
    # The containers' file systems are read-only.
    written = {path.name for path in services.home.rglob("*")}
    assert written == {"keys", "worker.key", "worker.pub"}
