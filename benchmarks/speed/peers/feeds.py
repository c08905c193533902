"""Fills the topics that the engines read, and keeps the samples that went into them."""

import asyncio
from dataclasses import dataclass
from itertools import islice
from uuid import uuid4

import msgspec
import numpy as np

from benchmarks.speed import telegraf
from benchmarks.speed.peers.jobs import Sample
from benchmarks.speed.peers.tally import Feed
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.kafka.cluster import ensure_topics
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.topics import Topics
from wattkeep.core.power.sensing.minutes import MINUTE_S
from wattkeep.model.arrays import F64, I64
from wattkeep.model.messages.frames import TICK_MS, PowerFrame, join_readings
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.scenario import load_scenario
from wattkeep_generators.simulator import DEFAULT_START

_KEPT_DOMAINS = 3


@dataclass(frozen=True)
class Samples:
    """Seconds × series, with the second that closes the last minute."""

    power_w: F64
    covered_s: F64


def frames(address: str, name: str, minutes: int) -> tuple[Feed, Samples]:
    """A simulated site in one partition. The samples are those of its first few domains."""
    site, seconds = load_site(name), minutes * MINUTE_S + 1
    trial = Trial(site, load_scenario("steady"), Settings(), duration_s=seconds).under("none")
    config = KafkaConfig(bootstrap=(address,), prefix=uuid4().hex, partitions=1)
    topics, kept = Topics(config, site), []

    async def publish() -> None:
        await ensure_topics(config, [topics.power])
        async with open_publisher(KafkaBus(config), topics) as publisher:
            for second in trial.simulator(DEFAULT_START):
                row = [frame for frame in second.frames if isinstance(frame, PowerFrame)]
                await publisher.publish(row)
                kept.append(join_readings([frame.sensors for frame in row[:_KEPT_DOMAINS]]))

    asyncio.run(publish())
    series, messages = len(site.sensors), site.domains * seconds
    feed = Feed(address, topics.power.name, DEFAULT_START, minutes, series, messages, site=name)
    power_w = np.array([each.values for each in kept], np.float64)
    return feed, Samples(power_w, np.array([each.covered_ms for each in kept]) / TICK_MS)


def unbroken_series(feed: Feed, samples: Samples) -> I64:
    """The power readings with no gap, which a window that is not weighted by time gets right."""
    whole = np.flatnonzero((samples.covered_s == 1).all(axis=0))
    return np.setdiff1d(whole, load_site(feed.site).sensors.psu_ok)


def json_samples(feed: Feed, samples: Samples, series: I64) -> Feed:
    """These series of the frames again, with a message for each sample."""
    names = tuple(f"sensor{each}" for each in series)
    # As text, a float32 has no more digits than it needs.
    rows = samples.power_w[:, series].astype(np.float32).astype(str).astype(float)
    messages = [
        (name.encode(), msgspec.json.encode(Sample(tick, power_w)))
        for tick, row in enumerate(rows.tolist(), DEFAULT_START)
        for name, power_w in zip(names, row, strict=True)
    ]
    return _fill(feed.address, feed.minutes, names, messages)


def lines(address: str, site: str, stride: int, minutes: int) -> tuple[Feed, Samples]:
    """Telegraf's messages for one in `stride` of a site's series."""
    collector = telegraf.Telegraf(load_site(site))
    ticks = range(DEFAULT_START, DEFAULT_START + minutes * MINUTE_S + 1)
    rows = [list(islice(collector.messages(tick), 0, None, stride)) for tick in ticks]
    names = tuple(line.decode().split()[0] for _, line in rows[0])
    power_w = np.array([collector.power_w(tick)[::stride] for tick in ticks])
    feed = _fill(address, minutes, names, [message for row in rows for message in row])
    return feed, Samples(power_w, np.ones_like(power_w))


def _fill(
    address: str, minutes: int, names: tuple[str, ...], messages: list[telegraf.Message]
) -> Feed:
    topic = uuid4().hex
    asyncio.run(telegraf.fill(address, topic, messages))
    return Feed(address, topic, DEFAULT_START, minutes, len(names), len(messages), names)
