"""TLS, SASL and ACLs against the real broker."""

import asyncio
import logging

import pytest

from tests.servers.kafka import PASSWORD
from tests.servers.kafka_access import VARIABLE, allow, login, secured
from tests.servers.kafka_certificates import KEY_PASSWORD, write_certificates
from wattkeep import load_site
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.kafka.cluster import client_options, ensure_topics, find_topics
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.topics import Topic, Topics
from wattkeep.model.errors import InputError, RunError
from wattkeep.schema.deployment.file import KafkaConfig


@pytest.fixture(autouse=True)
def passwords(monkeypatch):
    monkeypatch.setenv(VARIABLE, PASSWORD)
    monkeypatch.setenv("KEY_PASSWORD", KEY_PASSWORD)


def identity(folder, authority=None):
    return {
        "ca_file": str((authority or folder) / "ca.pem"),
        "cert_file": str(folder / "client.pem"),
        "key_file": str(folder / "client.key"),
        "key_password_env": "KEY_PASSWORD",
    }


def make_topic(config):
    topic = Topic(f"{config.prefix}.made", 2)
    asyncio.run(ensure_topics(config, [topic]))
    return topic


def assert_works(config, plain):
    topic = make_topic(config)
    assert asyncio.run(find_topics(plain, [topic.name])) == [topic]


def refusal(config):
    with pytest.raises(RunError) as caught:
        make_topic(config)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.servers
@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_each_mechanism_takes_the_right_password_alone_and_logs_neither(
    kafka_server, kafka, mechanism, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG, "aiokafka")
    config = secured(kafka_server, kafka, sasl=login(mechanism=mechanism))
    assert_works(config, kafka)

    monkeypatch.setenv(VARIABLE, "a-wrong-guess")
    said = refusal(config)

    assert f'the {mechanism} login of "wattkeep" was refused' in said
    assert PASSWORD not in caplog.text
    assert "a-wrong-guess" not in caplog.text + said + repr(client_options(config))


@pytest.mark.servers
def test_scram_works_without_tls(kafka_server, kafka):
    assert_works(secured(kafka_server, kafka, "SASL_PLAINTEXT", tls=False), kafka)


@pytest.mark.servers
def test_a_client_certificate_is_a_login_if_the_broker_trusts_it(kafka_server, kafka, tmp_path):
    write_certificates(tmp_path)
    own, foreign = identity(kafka_server.folder), identity(tmp_path, kafka_server.folder)

    assert_works(secured(kafka_server, kafka, "SSL", tls=own, sasl=None), kafka)
    said = refusal(secured(kafka_server, kafka, "SSL", tls=foreign, sasl=None))
    assert "trusts the authority of kafka.tls.cert_file" in said


MISTAKES = {
    "untrusted": ("SASL_SSL", {"tls": True}, "its certificate is not trusted"),
    "tls-to-plain": ("PLAINTEXT", {}, "the port does not speak TLS"),
    "plain-to-tls": ("SASL_SSL", {"tls": False}, "the port speaks TLS; add kafka.tls"),
    "no-login": ("SASL_SSL", {"sasl": None}, "wants a login; add kafka.sasl"),
    "needless-login": ("PLAINTEXT", {"tls": False}, "takes no login"),
    "no-certificate": ("SSL", {"sasl": None}, "wants a client certificate"),
    "advertised": ("MISNAMED", {"sasl": None}, 'and there its certificate is not for "localhost"'),
    "other-mechanism": (
        "SASL_PLAINTEXT",
        {"tls": False, "sasl": login(mechanism="SCRAM-SHA-256")},
        "does not offer SCRAM-SHA-256",
    ),
}


@pytest.mark.servers
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named(kafka_server, kafka, mistake):
    listener, changes, words = MISTAKES[mistake]
    assert words in refusal(secured(kafka_server, kafka, listener, **changes))


@pytest.mark.servers
def test_the_host_name_is_verified(kafka_server, kafka):
    by_name = kafka_server.addresses["SASL_SSL"].replace("127.0.0.1", "localhost")
    said = refusal(secured(kafka_server, kafka, bootstrap=by_name))
    assert 'its certificate is not for "localhost"' in said


@pytest.mark.servers
def test_a_denied_topic_is_named_until_it_is_granted(kafka_server, kafka):
    guest, name = secured(kafka_server, kafka, sasl=login("guest")), f"{kafka.prefix}.made"
    assert f'user "guest" is denied Create or Describe on topic {name};' in refusal(guest)

    allow(kafka_server, "guest", "topic", name, "Create")
    assert f"is denied access on topic {name};" in refusal(guest)
    with pytest.raises(RunError, match="is denied access"):
        asyncio.run(find_topics(guest, [name]))

    allow(kafka_server, "guest", "topic", name, "Describe")
    assert_works(guest, kafka)


@pytest.mark.servers
def test_a_user_who_may_write_nothing_is_told_so(kafka_server, kafka):
    guest = secured(kafka_server, kafka, sasl=login("guest"))

    async def connect():
        async with open_publisher(KafkaBus(guest), Topics(guest, load_site("row"))):
            pass

    with pytest.raises(RunError, match='user "guest" is denied Write on every topic'):
        asyncio.run(connect())


BAD_FILES = {
    "no-ca": ({"ca_file": "gone.pem"}, "kafka.tls.ca_file: gone.pem: no such file"),
    "not-a-ca": ({"ca_file": "client.key"}, "client.key holds no certificate"),
    "no-key": ({"key_file": None}, "no certificate with its private key is in client.pem;"),
    "other-key": ({"key_file": "broker.pem"}, "broker.pem is not the key of client.pem"),
    "locked": ({"key_password_env": None}, "client.key is encrypted"),
    "wrong-password": ({"key_password_env": VARIABLE}, "does not open with that password"),
    "unset": ({"key_password_env": "NOT_SET"}, "variable NOT_SET holds no password"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_an_unusable_file_or_secret_is_named(tmp_path, monkeypatch, case):
    write_certificates(tmp_path)
    monkeypatch.chdir(tmp_path)
    changes, words = BAD_FILES[case]

    with pytest.raises(InputError, match=words):
        client_options(KafkaConfig(tls=identity(tmp_path.relative_to(tmp_path)) | changes))
