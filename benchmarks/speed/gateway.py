"""What a per-sample message costs the gateway, against a consumer that only counts it.

Telegraf's messages go into a real broker in real time, with no header, so they are live data. In
each second the gateway, in its own process, reads them and publishes frames. Then the counter reads
the same messages. A round is some seconds of each one's CPU time, the gateway's idle time included.
"""

import asyncio
import itertools
import logging
import math
import multiprocessing
import random
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import numpy as np
from aiokafka import AIOKafkaProducer

from benchmarks.speed import telegraf
from benchmarks.speed.figures import Figure, Series
from benchmarks.speed.telegraf import Form, Message, Telegraf
from tests.servers.kafka import kafka_broker
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.kafka.readers import open_log
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.model.messages.frames import TICK_MS, PowerFrame
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.file import GatewayConfig, KafkaConfig
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.gateway.intake import GatewayIntake
from wattkeep.services.gateway.service import Gateway
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.wire.codec import decode

_ROUNDS = 5
# The longest there is, so that a busy machine makes nothing late. Complete ticks do not wait.
_GRACE_S = 60
_SETTLING_TICKS = 3
_PATIENCE_S = 300
_PACKED_AHEAD_S = 0.5


class _Progress(NamedTuple):
    cpu_s: float
    messages: int
    lost: int
    """Readings that were late, refused or not understood."""
    newest: int
    """The last tick sealed."""


def _serve(kafka: KafkaConfig, topic: str, site: str, grace_s: float, pipe: Connection) -> None:
    """The gateway as its command wires it, and a thread that answers when asked."""
    # Readings may be late during start-up. After that, the benchmark checks that none is.
    logging.disable(logging.WARNING)
    config = GatewayConfig(topics=(topic,), grace_s=grace_s)
    intake = GatewayIntake(SiteConfig(load_site(site), Settings()), config)

    def answer() -> None:
        while pipe.recv():
            counts = intake.counts
            lost = counts.late + counts.rejected + counts.ignored + counts.no_value
            pipe.send(_Progress(time.process_time(), counts.messages, lost, intake.newest or 0))

    threading.Thread(target=answer, daemon=True).start()
    asyncio.run(Gateway(KafkaBus(kafka), config, intake, None, ServiceMetrics()).run(None))


class _Process:
    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def progress(self) -> _Progress:
        self._pipe.send(True)
        return self._pipe.recv()

    async def reach(self, messages: int = 0, tick: int = 0) -> _Progress:
        async with asyncio.timeout(_PATIENCE_S):
            while (now := self.progress()).messages < messages or now.newest < tick:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        return now


@asynccontextmanager
async def _running(
    kafka: KafkaConfig, topic: str, site: str, grace_s: float = _GRACE_S
) -> AsyncIterator[_Process]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(kafka, topic, site, grace_s, theirs))
    process.start()
    theirs.close()
    try:
        yield _Process(ours)
    finally:
        process.kill()
        process.join()


def _by_host(source: Telegraf, tick: int) -> Iterator[Message]:
    """Hosts take their turns in another order each second."""
    hosts = [list(own) for _, own in itertools.groupby(source.messages(tick), lambda each: each[0])]
    random.Random(tick).shuffle(hosts)
    return itertools.chain.from_iterable(hosts)


async def _greet(gateway: _Process, producer: AIOKafkaProducer, topic: str) -> int:
    """It starts at the end of the topic, so only a message that it has read shows it is there."""
    while not gateway.progress().messages:
        await telegraf.send(producer, topic, telegraf.batches([(b"", b"# hello")]))
        await asyncio.sleep(0.5)
    await asyncio.sleep(1)
    return gateway.progress().messages


async def _late_until_s(address: str, name: str, seconds: int) -> float:
    """From the first reading to the last that came late, with the default grace."""
    topic, source = uuid4().hex, Telegraf(load_site(name))
    kafka = KafkaConfig(bootstrap=(address,), prefix=topic)
    await telegraf.create_topic(address, topic)
    async with (
        _running(kafka, topic, name, GatewayConfig().grace_s) as gateway,
        AIOKafkaProducer(bootstrap_servers=address) as producer,
    ):
        await _greet(gateway, producer, topic)
        lost, first = gateway.progress().lost, math.ceil(time.time() + 1)
        late_until: float = first
        for tick in range(first, first + seconds):
            packed = list(telegraf.batches(_by_host(source, tick)))
            await asyncio.sleep(tick - time.time())
            await telegraf.send(producer, topic, packed)
            if lost < (lost := gateway.progress().lost):
                late_until = time.time()
    return late_until - first


async def _measure(
    address: str, name: str, form: Form, round_ticks: int
) -> tuple[list[float], list[float]]:
    """The CPU microseconds for a message in each round: the counter's, and the gateway's."""
    site, topic = load_site(name), f"telegraf-{form}"
    kafka, source = KafkaConfig(bootstrap=(address,), prefix=form), Telegraf(site, form)
    await telegraf.create_topic(address, topic)
    async with (
        _running(kafka, topic, name) as gateway,
        AIOKafkaProducer(bootstrap_servers=address) as producer,
        telegraf.bare_consumer(address, topic) as counter,
    ):
        sent = await _greet(gateway, producer, topic)
        await counter.seek_to_end()

        async def feed(tick: int) -> float:
            """Returns the counter's CPU time."""
            nonlocal sent
            packed = list(telegraf.batches(_by_host(source, tick)))
            await asyncio.sleep(tick - time.time())
            await telegraf.send(producer, topic, packed)
            await gateway.reach(sent := sent + len(source.sources))
            counted, began_s = 0, time.process_time()
            while counted < len(source.sources):
                counted += await telegraf.count_some(counter)
            return time.process_time() - began_s

        # Start-up: it works out each series, and then waits until it knows what complete is.
        await feed(math.ceil(time.time()))
        knows_at = math.ceil(time.time() + Settings().sensors.stale_s)
        await feed(math.ceil(time.time()))
        resumed = math.ceil(time.time() + _PACKED_AHEAD_S)
        start = max(resumed + _SETTLING_TICKS, knows_at)
        for tick in range(resumed, start):
            await feed(tick)
        # Those long gaps passed for the collectors' pace, so it may have sealed ticks unheard.
        while gateway.progress().newest > start - 2:
            await feed(start)
            start += 1
        ticks = range(start, start + _ROUNDS * round_ticks)
        before = settled = await gateway.reach(tick=start - 2)
        counter_s, gateway_s = [], []
        for first in ticks[::round_ticks]:
            counter_s.append(sum([await feed(first + i) for i in range(round_ticks)]))
            # A tick is complete when the next has been heard, so a round seals as many as it reads.
            after = await gateway.reach(tick=first + round_ticks - 2)
            gateway_s.append(after.cpu_s - before.cpu_s)
            before = after
        await feed(ticks.stop)
        lost = (await gateway.reach(tick=ticks[-1])).lost - settled.lost
        assert not lost, (
            f"{lost:,} readings lost, {time.time() - ticks.stop:.0f} s behind the clock"
        )
        await feed(ticks.stop + 1)
    await _check(kafka, site, source, ticks)
    per_us = round_ticks * len(source.sources) / 1e6
    return [each / per_us for each in counter_s], [each / per_us for each in gateway_s]


async def _check(kafka: KafkaConfig, site: Site, source: Telegraf, ticks: range) -> None:
    """Every sample is in a frame in the broker: a meter's or a PSU's itself, a GPU's in a sum."""
    topic, frames = Topics(kafka, site).power, dict[tuple[int, int], PowerFrame]()
    async with open_log(kafka) as log:
        for tp in (TopicPartition(topic.name, i) for i in range(topic.partitions)):
            async for record in log.read(tp, *await log.bounds(tp)):
                if isinstance(frame := decode(record.value), PowerFrame) and frame.tick in ticks:
                    frames[frame.tick, frame.domain] = frame
    tree, positions = site.tree, source.positions
    for tick in ticks:
        power_w, sealed = source.power_w(tick), [frames[tick, i] for i in range(site.domains)]
        values = np.concatenate([frame.sensors.values for frame in sealed])
        age_ms = np.concatenate([frame.sensors.age_ms for frame in sealed])
        np.testing.assert_array_equal(values[positions], np.float32(power_w[: len(positions)]))
        np.testing.assert_array_equal(age_ms[positions], TICK_MS)
        racks_w = np.zeros(len(tree))
        for msb, frame in zip(tree.heads, sealed, strict=True):
            assert frame.gpus, "a frame has no GPU readings"
            np.add.at(racks_w, msb + frame.placement.rack, frame.gpus.power.values)
        rack_of_gpu = np.repeat(np.arange(len(tree)), tree.gpus)
        sent_w = np.bincount(rack_of_gpu, power_w[len(positions) :], len(tree))
        np.testing.assert_allclose(racks_w, sent_w, rtol=1e-7)


def figures(quick: bool) -> Iterator[Figure]:
    # On a site as small as `hall`, waiting for messages costs the gateway more than they do.
    site, round_ticks, at_most = ("hall", 1, None) if quick else ("150mw", 4, 2)
    forms: dict[Form, tuple[str, float | None]] = {
        "line": ("line protocol", at_most),
        "json": ("JSON", None),
    }
    with tempfile.TemporaryDirectory() as folder, kafka_broker(Path(folder)) as address:
        late_s = [asyncio.run(_late_until_s(address, site, 3 if quick else 20)) for _ in range(3)]
        name = f"`{site}` at start: the last late reading in the time watched"
        yield Figure(Series(name, "s", late_s), at_most=None if quick else 5)
        for form, (spelt, target) in forms.items():
            counter_us, gateway_us = asyncio.run(_measure(address, site, form, round_ticks))
            what = f"`{site}` in Telegraf's {spelt}"
            counter = Series(f"{what}: bare aiokafka counter, CPU a message", "µs", counter_us)
            gateway = Series(f"{what}: gateway, CPU a message", "µs", gateway_us)
            yield Figure(counter)
            yield Figure(gateway)
            yield Figure(gateway.over(counter, f"{what}: gateway ÷ counter"), at_most=target)
