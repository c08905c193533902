"""Each server starts once, when a test first asks. Each test gets its own topics and bucket."""

import itertools
from dataclasses import replace

import pytest

from tests.servers.influx import influx_server
from tests.servers.kafka import Broker
from tests.servers.receiver import http_receiver
from wattkeep.schema.deployment.file import KafkaConfig

_NUMBERS = itertools.count()


@pytest.fixture(scope="session")
def kafka_server(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka"), secured=True) as server:
        yield server


@pytest.fixture(scope="session")
def broker(kafka_server):
    return kafka_server.address


@pytest.fixture
def kafka(broker):
    return KafkaConfig(bootstrap=broker, prefix=f"test{next(_NUMBERS)}")


@pytest.fixture(scope="session")
def influxd(tmp_path_factory):
    with influx_server(tmp_path_factory.mktemp("influx")) as server:
        yield server


@pytest.fixture
def influx(influxd):
    bucket = f"test{next(_NUMBERS)}"
    influxd.query(f"CREATE DATABASE {bucket}")
    return replace(influxd, bucket=bucket)


@pytest.fixture
def receiver():
    with http_receiver() as server:
        yield server
