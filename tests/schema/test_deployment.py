import re

import pytest

from tests.docs.manual import text_of
from wattkeep.model.errors import InputError
from wattkeep.schema.deployment.loading import load_deployment


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "d.yaml").write_text(text)
        return load_deployment(tmp_path / "d.yaml")

    return load


def test_the_manuals_example_loads(load):
    deployment = load(
        re.search(r"```yaml\n(.*?)```", text_of("guides/deploy.md#running-on-kafka"), re.S)[1]
    )
    assert deployment.site == "hall"
    assert deployment.settings.dimmer.trigger == 0.95
    assert deployment.kafka.retention_s == 86400


def test_brokers_are_a_list_or_separated_by_commas(load):
    for written in ("a:1, b:2", "[a:1, b:2]"):
        assert load(f"kafka:\n  bootstrap: {written}").kafka.bootstrap == ("a:1", "b:2")


def test_secrets_come_from_the_environment_or_a_file_beside_it(load, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("s3cret\n")
    monkeypatch.setenv("HOOK", "http://127.0.0.1:1/s3cret")
    deployment = load("influxdb: {token_file: token}\nreceivers: [{url_env: HOOK}]")
    assert deployment.influx_token() == "s3cret"
    assert deployment.secret(("receivers", 0), "url", "HOOK", None) == "http://127.0.0.1:1/s3cret"


def test_a_missing_secret_is_an_error_only_for_whoever_needs_it(load):
    deployment = load("influxdb:\n  token_env: WATTKEEP_UNSET")
    with pytest.raises(InputError, match=r"d.yaml:2: .*WATTKEEP_UNSET holds no token"):
        deployment.influx_token()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 2", ":1: version: this wattkeep reads version 1"),
        ("kafka:\n  partition: 2", ':2: .*did you mean "kafka.partitions"'),
        ("kafka:\n  bootstrap: localhost", ":2: .*a host and a port"),
        ("kafka:\n  prefix: a/b", ":2: .*cannot begin a topic"),
        ("settings:\n  dimmer:\n    trigger: 2", ":3: dimmer.trigger"),
        ("influxdb:\n  token: s3cret", ':2: key "influxdb.token" is unknown'),
        ("influxdb:\n  token_env: s3cret==", ":2: .*not its value"),
        ("influxdb:\n  url: http://me:s3cret@127.0.0.1", ":2: .*no password"),
        ("receivers: http://127.0.0.1/s3cret", ":1: receivers: expected a list"),
        ("receivers:\n  - http://127.0.0.1/s3cret", ":2: "),
        ("receivers:\n  - {}", ":2: .*exactly one"),
        ("receivers:\n  - url_env: A\n    events: [alerts]", ":3: .*'reroute' or 'heartbeat'"),
    ],
)
def test_a_mistake_is_reported_at_its_line_without_any_secret(load, text, message):
    with pytest.raises(InputError, match=message) as caught:
        load(text)
    assert "s3cret" not in str(caught.value)
