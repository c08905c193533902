"""A site's power as Telegraf writes it to Kafka, and a bare consumer that only counts it.

Each meter, PSU and GPU sends one sample a second in a message of its own. As with Telegraf's
defaults, times are whole seconds, the key is the host, and a batch holds 1,000 messages.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from typing import Literal, NamedTuple, TypeAlias

import msgspec
import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.producer.message_accumulator import BatchBuilder

from wattkeep.bus.kafka.cluster import ensure_topics
from wattkeep.bus.topics import Topic
from wattkeep.model.arrays import F64
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.file import KafkaConfig

Form: TypeAlias = Literal["line", "json"]
Message: TypeAlias = tuple[bytes, bytes]
"""A key and a value."""

_BATCH_MESSAGES = 1000
_BATCH_BYTES = 900_000
# The fastest setting tried. Longer lists of records cost a third more, in garbage collection.
_POLL_RECORDS = 200
_GPU_W = 1000.0


class Source(NamedTuple):
    """What one series measures. Its one field is `power_w`."""

    name: str
    tags: dict[str, str]
    most_w: float


class Telegraf:
    """`sources` are the site's meters, then its PSUs, then its GPUs if `gpus`."""

    def __init__(self, site: Site, form: Form = "line", gpus: bool = True) -> None:
        tree, layout = site.tree, site.sensors
        self.sources: list[Source] = []
        for device in layout.metered.tolist():
            tags = {"device": tree.names[device], "host": _poller(site, device)}
            self.sources.append(Source("meter", tags, min(tree.rating_w.item(device), 1e7)))
        for psu, device in enumerate(layout.psu_rack.tolist()):
            rack, _, number = layout.psu_name(psu).rpartition("/psu")
            tags = {"host": rack, "psu": number, "rack": rack}
            self.sources.append(Source("psu", tags, tree.psu_rating_w.item(device)))
        self.positions = np.concatenate([layout.meter, layout.psu_power])
        """Where the meters and PSUs stand among the site's sensors."""
        for rack in tree.devices if gpus else ():
            tags_of_gpus = ({"gpu": str(i), "host": rack.name} for i in range(rack.gpus))
            self.sources += [Source("gpu", tags, _GPU_W) for tags in tags_of_gpus]
        self._most_w = np.array([source.most_w for source in self.sources])
        self._keys = [source.tags["host"].encode() for source in self.sources]
        self._form = form
        self._templates = [_template(source, form) for source in self.sources]

    def power_w(self, tick: int) -> F64:
        """Of each source, to a hundredth of a watt. The tick is the seed."""
        shares = np.random.default_rng(tick).uniform(0.4, 0.9, len(self.sources))
        return np.round(self._most_w * shares, 2)

    def messages(self, tick: int) -> Iterator[Message]:
        """One for each source. A tick is a Unix time in seconds."""
        stamp = tick * 10**9 if self._form == "line" else tick
        rows = zip(self._keys, self._templates, self.power_w(tick).tolist(), strict=True)
        return ((key, template % (power_w, stamp)) for key, template, power_w in rows)


def _poller(site: Site, device: int) -> str:
    return f"poller{site.tree.domain.item(device)}"


def _template(source: Source, form: Form) -> bytes:
    if form == "line":
        tags = "".join(f",{key}={value}" for key, value in source.tags.items())
        return f"{source.name}{tags} power_w=%.10g %d\n".encode()
    named = msgspec.json.encode({"name": source.name, "tags": source.tags})[1:-1]
    return b'{"fields":{"power_w":%.10g},' + named + b',"timestamp":%d}\n'


def batches(messages: Iterable[Message]) -> Iterator[BatchBuilder]:
    """Packed ahead of time, since a send for each message costs more than reading it does."""
    batch = BatchBuilder(_BATCH_BYTES, 0, is_transactional=False)
    for key, value in messages:
        assert batch.append(timestamp=None, key=key, value=value), "the batch is too large"
        if batch.record_count() == _BATCH_MESSAGES:
            yield batch
            batch = BatchBuilder(_BATCH_BYTES, 0, is_transactional=False)
    if batch.record_count():
        yield batch


async def create_topic(address: str, topic: str) -> None:
    """With one partition."""
    await ensure_topics(KafkaConfig(bootstrap=(address,)), [Topic(topic)])


async def send(producer: AIOKafkaProducer, topic: str, packed: Iterable[BatchBuilder]) -> None:
    for batch in packed:
        await (await producer.send_batch(batch, topic, partition=0))


async def fill(address: str, topic: str, messages: Iterable[Message]) -> None:
    """Creates the topic if it is missing."""
    await create_topic(address, topic)
    async with AIOKafkaProducer(bootstrap_servers=address) as producer:
        await send(producer, topic, batches(messages))


@asynccontextmanager
async def bare_consumer(address: str, topic: str) -> AsyncIterator[AIOKafkaConsumer]:
    """At the start of the topic, with no group to join and nothing to commit."""
    async with AIOKafkaConsumer(bootstrap_servers=address) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        await consumer.seek_to_beginning()
        yield consumer


async def count_some(consumer: AIOKafkaConsumer) -> int:
    fetched = await consumer.getmany(timeout_ms=1000, max_records=_POLL_RECORDS)
    return sum(map(len, fetched.values()))


async def count(address: str, topic: str, messages: int) -> float:
    """Messages per CPU-second over a topic that holds so many, without the start-up."""
    async with bare_consumer(address, topic) as consumer:
        counted, began_s = 0, time.process_time()
        async with asyncio.timeout(600):
            while counted < messages:
                counted += await count_some(consumer)
        return counted / (time.process_time() - began_s)
