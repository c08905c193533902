"""The worker as a process, against the real broker."""

import asyncio
import signal
import time
from collections import Counter

import pytest
from msgspec.structs import replace

from tests.servers.deployment import (
    committed,
    publish,
    read_messages,
    read_raw,
    running_worker,
    write_deployment,
    write_raw,
)
from tests.support.keys import Pair, manual_reader, trusting
from tests.support.messages import alert, plain, reroute_command
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.kafka.cluster import ensure_topics
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.records import Record
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.commands import CapCommand, Command, Maintenance, RerouteCommand
from wattkeep.model.messages.frames import PowerFrame
from wattkeep.model.messages.reports import Deadline
from wattkeep.model.messages.results import CapChange, LinkFault, Table
from wattkeep.model.messages.tables import rows
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.worker.dispatch import Dispatch
from wattkeep.services.worker.partition_state import PartitionState, WorkerContext
from wattkeep.wire.codec import encode
from wattkeep_generators.scenario import load_scenario
from wattkeep_generators.simulator import Simulator

pytestmark = pytest.mark.servers
SITE = load_site("hall")


def embedded(scenario, start, duration_s=None):
    """The inputs and the outputs of a closed-loop run in this process."""
    simulator = Simulator(SITE, load_scenario(scenario), Settings(), 0, start, duration_s)
    pipeline, inputs, outputs = Pipeline(SITE, Settings()), [], []

    async def run():
        async for given in simulator.ticks():
            inputs.extend([*given.orders, *given.frames])
            for output in pipeline.step(given.tick, given.frames, given.orders):
                outputs.append(output)
                if isinstance(output, Command):
                    simulator.obey(output)

    asyncio.run(run())
    return inputs, outputs


def only(kind, messages):
    return [each for each in messages if isinstance(each, kind)]


def decided(kafka, topics):
    commands = only(CapCommand, read_messages(kafka, topics.commands))
    return max((each.tick for each in commands), default=0)


def stored_rows(results):
    """Stages batch rows differently, according to the domains that they hold."""
    return Counter((type(each).__name__, row) for each in results for row in rows(each))


def test_both_runtimes_make_identical_decisions_from_the_same_frames(kafka, tmp_path):
    kafka = kafka.model_copy(update={"grace_s": 60.0})
    topics = Topics(kafka, SITE)
    # Ahead of the clock, so that no lease runs out while the worker starts.
    inputs, outputs = embedded("demo", int(time.time()) + 3600)
    publish(kafka, topics, inputs)
    expected = only(Command, outputs), stored_rows(only(Table, outputs))

    pair = Pair()
    config = write_deployment(tmp_path, kafka, site="hall", signing=pair.saved(tmp_path))
    with running_worker(config) as worker:
        worker.wait_for(
            lambda: len(read_raw(kafka, topics.commands)) >= len(expected[0]), "every command"
        )
        worker.wait_for(
            lambda: (
                stored_rows(read_messages(kafka, topics.results)).total() >= expected[1].total()
            ),
            "every result",
        )

    commands = read_messages(kafka, topics.commands)
    assert topics.power.partitions > 1
    assert only(CapChange, outputs)
    assert only(LinkFault, outputs)
    assert not only(Deadline, read_messages(kafka, topics.site_log))
    assert not read_raw(kafka, topics.dead_letters)
    for kind in (CapCommand, RerouteCommand):
        assert plain(only(kind, commands)) == plain(only(kind, outputs))
    assert stored_rows(read_messages(kafka, topics.results)) == expected[1]

    assert "unsigned" not in worker.output
    reader = manual_reader(pair, origin="simulated")
    for record, command in zip(read_raw(kafka, topics.commands), commands, strict=True):
        trusting(pair).verify(record.value, {name: raw.decode() for name, raw in record.headers})
        is_reroute = isinstance(command, RerouteCommand)
        assert reader.accept(record.value, record.headers, command.tick) == is_reroute
        if is_reroute:
            assert reader.in_force(command.network, command.tick)[0] == command.denied.tolist()


def test_a_command_too_large_to_send_is_set_aside_and_its_ticks_results_are_kept(kafka):
    topics = Topics(kafka, SITE)
    record = Record(TopicPartition(topics.nic.name, 0), 0, b"frame", {})
    outputs = [reroute_command(range(250_000)), alert()]
    seat = PartitionState(WorkerContext(topics, SiteConfig(SITE, Settings())), record.tp)

    async def send():
        await ensure_topics(kafka, topics.all)
        async with open_publisher(KafkaBus(kafka), topics) as publisher:
            await Dispatch(publisher, ServiceMetrics()).send(seat, record, outputs, commanding=True)

    asyncio.run(send())
    (letter,) = read_raw(kafka, topics.dead_letters)
    assert b"RerouteCommand" in dict(letter.headers)["reason"]
    assert read_messages(kafka, topics.results) == [alert()]


def test_garbage_and_silence_stop_nothing_and_a_signal_ends_it_cleanly(kafka, influx, tmp_path):
    topics = Topics(kafka, SITE)
    with running_worker(write_deployment(tmp_path, kafka, influx, site="hall")) as worker:
        start = int(time.time())
        inputs, _ = embedded("steady", start, 3)
        frames = only(PowerFrame, inputs)
        garbage = [
            (topics.power, b"\xff garbage"),
            (topics.power, None),
            (topics.power, encode(replace(frames[0], layout=1))),
            (topics.nic, encode(frames[0])),
            (topics.site_log, b"WK\x07"),
            (topics.results, b"{}"),
        ]
        write_raw(kafka, garbage)
        publish(kafka, topics, [Maintenance(start, 0, start, start + 60, ("*",))])
        publish(kafka, topics, [each for each in frames if each.domain == 0 or each.tick == start])

        worker.wait_for(lambda: decided(kafka, topics) > start + 2, "a decision in total silence")
        worker.wait_for(lambda: len(read_raw(kafka, topics.dead_letters)) >= 6, "dead letters")
        worker.wait_for(lambda: committed(kafka, "stages", topics.power) == 6, "offsets")
        worker.wait_for(lambda: committed(kafka, "stages", topics.nic) == 2, "the order")
        worker.process.send_signal(signal.SIGINT)
        assert worker.process.wait(30) == 0

    letters = read_raw(kafka, topics.dead_letters)
    reasons = {each.value: dict(each.headers)["reason"] for each in letters}
    assert sorted(each.value for each in letters) == sorted(value or b"" for _, value in garbage)
    assert b"version 1, not 7" in reasons[b"WK\x07"]
    assert "Traceback" not in worker.output
    assert worker.output.count("commands go out unsigned") == 1
