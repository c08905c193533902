"""`check` against the real broker and InfluxDB."""

import asyncio
import json
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import msgspec
import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from tests.servers.deployment import publish, write_deployment
from tests.servers.kafka import PASSWORD
from tests.servers.kafka_access import VARIABLE, login, secured
from tests.servers.programs import HOST, free_ports, wait_for
from tests.support.gateways import SITE, Lab
from tests.support.keys import Pair
from tests.support.outside import wattkeep
from wattkeep import load_site
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.kafka.cluster import ensure_topics, topic_settings
from wattkeep.bus.kafka.survey import TopicState
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.topics import Topics
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.schema.settings import Settings
from wattkeep.services.preflight.signing import check_signing
from wattkeep.services.preflight.topics import judge_topics
from wattkeep_cli.commands.check.live import live_verdict

servers = pytest.mark.servers


def checked(folder, kafka=None, influx=None, site=SITE, **rest):
    """The figures, and each finding as a line."""
    deployment = load_deployment(write_deployment(folder, kafka, influx, **rest))
    live, findings = live_verdict(deployment, site, Settings(), kafka is not None)
    return live, ["{severity}: {subject}: {message}".format(**each) for each in findings]


def one(lines, *words):
    (line,) = [each for each in lines if all(word in each for word in words)] or [None]
    assert line, lines
    return line


def as_admin(kafka, call):
    async def run():
        admin = AIOKafkaAdminClient(bootstrap_servers=list(kafka.bootstrap))
        await admin.start()
        try:
            return await call(admin)
        finally:
            await admin.close()

    return asyncio.run(run())


def listed(kafka):
    names = as_admin(kafka, lambda admin: admin.list_topics())
    return [name for name in names if name.startswith(f"{kafka.prefix}.")]


def write_dated(kafka, topic, records, headers=None):
    """Pairs of an age in seconds and a value."""

    async def send():
        now_s = time.time()
        async with AIOKafkaProducer(bootstrap_servers=list(kafka.bootstrap)) as producer:
            for age_s, value in records:
                dated_ms = round((now_s - age_s) * 1000)
                await producer.send(topic.name, value, timestamp_ms=dated_ms, headers=headers)

    asyncio.run(send())


def sealed_frame(every_s=1):
    lab = Lab()
    for second in range(0, 21, every_s):
        lab.at(second).send("meter,device=msb power_w=1000")
    return lab.at(24).power[20]


@contextmanager
def frames_arriving(kafka, frame, ahead_s=0):
    """As from a gateway whose clock is `ahead_s` ahead, but several times a second."""
    topics, stop = Topics(kafka, SITE), threading.Event()

    def now():
        return [msgspec.structs.replace(frame, tick=time.time_ns() // 10**9 - 1 + ahead_s)]

    async def send():
        async with open_publisher(KafkaBus(kafka), topics) as publisher:
            while not await asyncio.to_thread(stop.wait, 0.2):
                await publisher.publish(now())

    publish(kafka, topics, now())
    writer = threading.Thread(target=asyncio.run, args=(send(),))
    writer.start()
    try:
        yield
    finally:
        stop.set()
        writer.join()


def shift_our_clock(monkeypatch, ahead_s):
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + ahead_s)


@servers
def test_before_the_first_start_there_are_only_warnings_and_nothing_is_made(
    kafka, influx, tmp_path
):
    config = write_deployment(tmp_path, kafka, influx, site="row")

    done = wattkeep("check", "--config", config, cwd=tmp_path)

    assert (done.returncode, done.stderr) == (0, "")
    lines = done.stdout.splitlines()
    one(lines, "1 broker over PLAINTEXT; clock not measured")
    one(lines, "version 1.", f'"{influx.bucket}" takes writes')
    one(lines, f"warning: {kafka.prefix}.power, ", "missing; start `wattkeep worker`")
    one(lines, f"warning: {kafka.prefix}.history: no member")
    assert listed(kafka) == []
    assert influx.query("SHOW MEASUREMENTS") == []


def test_servers_that_are_down_are_errors_and_exit_1(tmp_path):
    broker, database = (f"{HOST}:{port}" for port in free_ports(2))
    influxdb = {"url": f"http://{database}"}
    config = write_deployment(tmp_path, KafkaConfig(bootstrap=broker), influxdb=influxdb)

    done = wattkeep("check", "row", "--config", config, "--json", cwd=tmp_path)

    verdict = json.loads(done.stdout)
    assert (done.returncode, done.stderr, verdict["ok"]) == (1, "", False)
    errors = [each["subject"] for each in verdict["findings"] if each["severity"] == "error"]
    assert errors == ["kafka", f"InfluxDB at http://{database}"]
    assert verdict["live"]["kafka"]["brokers"] is None


@servers
def test_topics_of_another_shape_are_named(kafka, tmp_path):
    topics = Topics(kafka, SITE)
    made = [
        NewTopic(topics.power.name, 3, 1),
        NewTopic(topics.results.name, 1, 1, None, {"max.message.bytes": "500000"}),
        NewTopic(topics.snapshots.name, topics.snapshots.partitions, 1),
    ]
    as_admin(kafka, lambda admin: admin.create_topics(made))
    wait_for(lambda: topics.snapshots.name in listed(kafka), "the topics")
    wanted = kafka.model_copy(update={"replication": 2})

    _, lines = checked(tmp_path, wanted, gateway={"topics": [f"{kafka.prefix}-telegraf"]})

    one(lines, f"error: {topics.power.name}: 3 partitions, and this deployment needs 1")
    one(lines, f"error: {topics.power.name}: message.timestamp.type is CreateTime")
    one(lines, f"error: {topics.results.name}: max.message.bytes is 500000")
    one(lines, f"error: {topics.snapshots.name}: cleanup.policy is delete; set it to compact")
    one(lines, "warning: ", "retention.ms is 604800000; set it to 86400000")
    one(lines, "warning: ", "replication is 1, and kafka.replication is 2")
    one(lines, "error: kafka.replication: 2 is more than the brokers")
    one(lines, f"error: {kafka.prefix}-telegraf: missing")


@servers
def test_denied_topics_are_not_taken_for_missing(kafka_server, kafka, tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, PASSWORD)

    _, lines = checked(tmp_path, secured(kafka_server, kafka, sasl=login("guest")))

    one(lines, "error: ", "access is denied")
    assert not any("missing" in line for line in lines)


@servers
def test_frames_show_slow_collectors_and_that_no_worker_reads_them(kafka, tmp_path):
    with frames_arriving(kafka, sealed_frame(every_s=10)):
        live, lines = checked(tmp_path, kafka)
        _, as_another_site = checked(tmp_path, kafka, site=load_site("row"))

    one(lines, "warning: msb: collector-slow: ", "every 10 s")
    one(lines, "warning: msb: 5 of 6 sensors have no reading")
    one(lines, f"error: {kafka.prefix}.stages: frames arrive and no worker reads them")
    one(lines, f"warning: {kafka.prefix}.nic/0: no frame")
    low_s, high_s = live["kafka"]["clocks"]["broker_ahead_s"]
    assert low_s - 0.002 <= 0 <= high_s + 0.002
    assert not any("clocks" in line for line in lines)
    one(as_another_site, "error: frames: ", 'not of the site "row"')


@servers
@pytest.mark.parametrize(("ours_s", "way"), [(60, "behind"), (-60, "ahead of")])
def test_a_wrong_clock_here_is_named_and_does_not_age_the_frames(
    kafka, influx, tmp_path, monkeypatch, ours_s, way
):
    with frames_arriving(kafka, sealed_frame()):
        shift_our_clock(monkeypatch, ours_s)
        live, lines = checked(tmp_path, kafka, influx)

    one(lines, "error: clocks: the broker's is at least", f"{way} this machine's")
    one(lines, "warning: clocks: InfluxDB's is at least", f"{way} this machine's")
    for low_s, high_s in (
        live["kafka"]["clocks"]["broker_ahead_s"],
        live["influxdb"]["clock_ahead_s"],
    ):
        assert low_s - 0.002 <= -ours_s <= high_s + 0.002
    assert not any("frame is" in line or "gateway's" in line for line in lines)


@servers
@pytest.mark.parametrize(("ahead_s", "words"), [(30, "ahead of the broker's"), (-30, "is behind")])
def test_a_wrong_clock_at_the_gateway_is_named(kafka, tmp_path, ahead_s, words):
    with frames_arriving(kafka, sealed_frame(), ahead_s):
        _, lines = checked(tmp_path, kafka)

    assert words in one(lines, "error: clocks: ")


@servers
def test_live_frames_that_stopped_and_dead_letters_are_reported(kafka, tmp_path, monkeypatch):
    topics = Topics(kafka, SITE)
    publish(kafka, topics, [sealed_frame()])
    write_dated(kafka, topics.power, [(0, b"garbage")])
    for reason in (b"the first", b"the newest"):
        write_dated(kafka, topics.dead_letters, [(0, b"x")], [("reason", reason)])
    shift_our_clock(monkeypatch, 600)

    live, lines = checked(tmp_path, kafka)

    one(lines, f"error: {topics.power.name}/0: the newest live frame is 10 min")
    one(lines, f"warning: {topics.dead_letters.name}: holds 2, ", "the newest; ")
    assert live["kafka"]["clocks"]["broker_ahead_s"] is None


@servers
@pytest.mark.parametrize("every_s", [1, 10])
def test_with_no_gateway_the_samples_show_a_slow_collector(kafka, tmp_path, every_s):
    topic = Topics(kafka, SITE).samples["rpp"]
    asyncio.run(ensure_topics(kafka, [topic]))
    ages_s = [500, *range(40, -1, -every_s)]
    write_dated(kafka, topic, [(age_s, b"meter,device=msb power_w=1000") for age_s in ages_s])
    write_dated(kafka, topic, [(0, b"meter,device=elsewhere power_w=1")])

    live, lines = checked(tmp_path, kafka)

    assert live["kafka"]["samples"]["readings"] == len(ages_s) - 1
    assert any("collector-slow" in line for line in lines) == (every_s == 10)
    one(lines, "would reject 1 of the samples", '"elsewhere"')


@servers
def test_two_series_on_one_sensor_are_both_named(kafka, tmp_path):
    topic = Topics(kafka, SITE).samples["rpp"]
    asyncio.run(ensure_topics(kafka, [topic]))
    both = b"meter,device=msb,source=old power_w=1000\nmeter,device=msb,source=new power_w=9000"
    write_dated(kafka, topic, [(age_s, both) for age_s in range(20, -1, -1)])

    one(checked(tmp_path, kafka)[1], "series-conflict", "source=old", "source=new")


@pytest.mark.parametrize(
    ("replicas", "in_sync", "words"),
    [(1, 1, "1 on 3 brokers"), (3, 3, "3 of 3"), (3, 1, "one disk"), (3, 2, None)],
)
def test_replicas_that_rest_on_one_broker_are_a_warning(replicas, in_sync, words):
    config = KafkaConfig()
    topic = Topics(config, SITE).commands
    settings = topic_settings(config, topic) | {"min.insync.replicas": str(in_sync)}
    state = TopicState(topic.partitions, replicas, False, False, settings)

    findings = judge_topics(config, [topic], {topic.name: state}, brokers=3)

    assert [words in each.message for each in findings] == [True] * bool(words)


@servers
def test_a_group_that_is_behind_is_measured_in_records_and_time(kafka, influx, tmp_path):
    topics, group = Topics(kafka, SITE), f"{kafka.prefix}.history"
    publish(kafka, topics, [])
    write_dated(kafka, topics.results, [(age_s, b"x") for age_s in (900, 300, 200, 0)])

    async def check_beside_a_member():
        options = {"group_id": group, "enable_auto_commit": False}
        async with AIOKafkaConsumer(
            topics.results.name, bootstrap_servers=list(kafka.bootstrap), **options
        ) as member:
            await member.commit({TopicPartition(topics.results.name, 0): 1})
            return await asyncio.to_thread(checked, tmp_path, kafka, influx)

    live, lines = asyncio.run(check_beside_a_member())

    one(lines, f"warning: {group}: 3 records and 5 min behind")
    assert [each["members"] for each in live["kafka"]["groups"]] == [0, 1, 0]


@servers
def test_a_missing_bucket_is_an_error(influx, tmp_path):
    live, lines = checked(tmp_path, influx=replace(influx, bucket="nowhere"))

    one(lines, "error: InfluxDB at http://127.0.0.1", 'bucket "nowhere": no such bucket')
    assert (live["influxdb"]["writable"], live["kafka"]) == (False, None)


@pytest.mark.parametrize(
    ("status", "words"),
    [(400, None), (401, "token was refused"), (403, "may not write"), (307, "HTTP 307")],
)
def test_the_reply_to_an_empty_write_is_read(receiver, tmp_path, monkeypatch, status, words):
    monkeypatch.setenv("TOKEN", "s3cret")
    receiver.replies.append((status, {"Location": receiver.url}, b""))

    _, lines = checked(tmp_path, influxdb={"url": receiver.url, "token_env": "TOKEN"})

    (post,) = receiver.posts
    assert (post.body, post.headers["Authorization"]) == (b"", "Token s3cret")
    assert [words in line for line in lines] == ([True] if words else [])


SIGNING = {
    "sound": ({}, None),
    "none": ({"key_file": None, "trusted": None}, ("warning", "no key is trusted")),
    "unsigned": ({"key_file": None}, ("warning", "signs nothing")),
    "gone": ({"key_file": "gone.key"}, ("error", "gone.key: no such file")),
    "stranger": ({"trusted": ["other.pub"]}, ("error", "is not trusted")),
    "operator": ({"trusted": ["other.pub"], "operators": ["worker.pub"]}, None),
}


@pytest.mark.parametrize("case", SIGNING)
def test_keys_must_be_there_and_belong_together(tmp_path, case):
    changes, expected = SIGNING[case]
    (tmp_path / "other.pub").write_bytes(Pair().public)
    signing = {key: value for key, value in (Pair().saved(tmp_path) | changes).items() if value}

    report = check_signing(load_deployment(write_deployment(tmp_path, signing=signing)))

    found = [(each.severity, expected[1] in each.message) for each in report.findings]
    assert found == ([(expected[0], True)] if expected else [])
