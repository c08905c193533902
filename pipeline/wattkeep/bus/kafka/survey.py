"""Looks at a cluster and changes nothing: it joins no group, commits nothing, creates no topic."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka import TopicPartition as KafkaPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAuthorizationFailedError, for_code

from wattkeep.bus.kafka.cluster import client_options, reaching
from wattkeep.bus.kafka.compat_aiokafka import describe_topics, harden
from wattkeep.bus.topics import TopicPartition
from wattkeep.schema.deployment.file import KafkaConfig

_FETCH_WAIT_MS = 50
_READ_S = 10.0
_MAX_READ_BYTES = 128 * 2**20
_STOP_S = 2.0
_LOG_APPEND_TIME = 1


@dataclass(frozen=True)
class TopicState:
    partitions: int
    replicas: int
    """Of the partition that has fewest."""
    leaderless: int
    out_of_sync: int
    """Partitions with a replica that has fallen behind."""
    settings: Mapping[str, str] | None
    """None if we may not see them."""


@dataclass(frozen=True)
class GroupState:
    state: str
    members: int
    offsets: Mapping[TopicPartition, int]


@dataclass(frozen=True, slots=True)
class Dated:
    """A record, with the time that it carries."""

    tp: TopicPartition
    offset: int
    time_s: float
    by_broker: bool
    """The time is from the broker's clock, and not from its writer's."""
    value: bytes
    headers: Mapping[str, str]


class ClusterSurvey:
    """Every method raises RunError. Give them only partitions that exist and have a leader."""

    def __init__(
        self, config: KafkaConfig, admin: AIOKafkaAdminClient, consumer: AIOKafkaConsumer
    ) -> None:
        self._config, self._admin, self._consumer = config, admin, consumer

    async def brokers(self) -> int:
        async with reaching(self._config):
            return len((await self._admin.describe_cluster())["brokers"])

    async def topics(self, names: Sequence[str]) -> tuple[dict[str, TopicState], list[str]]:
        """Those that exist, and the names of those that we may not ask about."""
        async with reaching(self._config):
            described = await describe_topics(self._admin, names)
            found = {each["topic"]: each["partitions"] for each in described if each["partitions"]}
            asked = [ConfigResource(ConfigResourceType.TOPIC, name) for name in found]
            settings = {
                name: {key: value for key, value, *_ in entries}
                for reply in await self._admin.describe_configs(asked)
                for code, _, _, name, entries in reply.resources
                if not code
            }
        refused = TopicAuthorizationFailedError.errno
        return (
            {name: _topic_state(parts, settings.get(name)) for name, parts in found.items()},
            [each["topic"] for each in described if each["error_code"] == refused],
        )

    async def groups(self, names: Collection[str]) -> dict[str, GroupState]:
        """Those that exist and that we may see."""
        found = {}
        async with reaching(self._config):
            # Asking a new cluster about a group by name makes it create its topic of offsets.
            existing = {each[0] for each in await self._admin.list_consumer_groups()}
            for name in existing.intersection(names):
                (reply,) = await self._admin.describe_consumer_groups([name])
                ((code, _, state, _, _, members, *_),) = reply.groups
                if code:
                    raise for_code(code)(name)
                held = await self._admin.list_consumer_group_offsets(name)
                offsets = {
                    TopicPartition(*at): each.offset
                    for at, each in held.items()
                    if each.offset >= 0
                }
                found[name] = GroupState(state, len(members), offsets)
        return found

    async def spans(self, tps: Collection[TopicPartition]) -> dict[TopicPartition, range]:
        """The offsets that each partition holds."""
        if not tps:
            return {}
        partitions = self._assign(tps)
        async with reaching(self._config):
            first = await self._consumer.beginning_offsets(partitions)
            end = await self._consumer.end_offsets(partitions)
        return {TopicPartition(*each): range(first[each], end[each]) for each in partitions}

    async def since(
        self, spans: Mapping[TopicPartition, range], time_s: float
    ) -> dict[TopicPartition, range]:
        """Each span, from its first record that is no older than `time_s`."""
        if not spans:
            return {}
        times = dict.fromkeys(self._assign(spans), round(time_s * 1000))
        async with reaching(self._config):
            found = await self._consumer.offsets_for_times(times)
        starts = {TopicPartition(*at): each.offset for at, each in found.items() if each}
        return {at: range(max(spans[at].start, n), spans[at].stop) for at, n in starts.items()}

    async def read(
        self, spans: Mapping[TopicPartition, range], wait_s: float = _READ_S
    ) -> list[Dated]:
        """The records of these spans, or as many as time and memory allow."""
        left = {KafkaPartition(*at): span for at, span in spans.items() if span}
        if not left:
            return []
        for partition in self._assign([TopicPartition(*each) for each in left]):
            self._consumer.seek(partition, left[partition].start)
            self._consumer.resume(partition)
        records: list[Dated] = []
        size, deadline = 0, time.monotonic() + wait_s
        async with reaching(self._config):
            while left and size < _MAX_READ_BYTES and time.monotonic() < deadline:
                fetched = await self._consumer.getmany(*left, timeout_ms=_FETCH_WAIT_MS)
                for partition, batch in fetched.items():
                    wanted = [_dated(each) for each in batch if each.offset in left[partition]]
                    records += wanted
                    size += sum(len(each.value) for each in wanted)
                    if batch[-1].offset + 1 >= left[partition].stop:
                        del left[partition]
                        self._consumer.pause(partition)
        return records

    async def clock_ahead_s(self, tp: TopicPartition, wait_s: float) -> tuple[float, float] | None:
        """The least and the most by which the broker's clock is ahead of ours.

        Kafka has no request for its time. But a record that it appends between two of our looks
        has a stamp from that span. None if no record that the broker dates comes in `wait_s`.
        """
        (partition,) = self._assign([tp])
        deadline, began_s = time.monotonic() + wait_s, time.time()
        end = (await self.spans([tp]))[tp].stop
        while time.monotonic() < deadline:
            await asyncio.sleep(_FETCH_WAIT_MS / 1000)
            asked_s = time.time()
            async with reaching(self._config):
                grown = (await self._consumer.end_offsets([partition]))[partition] > end
            if grown:
                ended_s = time.time()
                for record in await self.read({tp: range(end, end + 1)}):
                    if record.by_broker:
                        return record.time_s - ended_s, record.time_s - began_s
                return None
            began_s = asked_s
        return None

    def _assign(self, tps: Collection[TopicPartition]) -> list[KafkaPartition]:
        partitions = [KafkaPartition(*tp) for tp in tps]
        self._consumer.assign(partitions)
        # Or it would fetch ahead, from topics that we need not and may not read.
        self._consumer.pause(*partitions)
        return partitions


def _topic_state(parts: list[dict[str, Any]], settings: Mapping[str, str] | None) -> TopicState:
    return TopicState(
        partitions=len(parts),
        replicas=min(len(part["replicas"]) for part in parts),
        leaderless=sum(part["leader"] < 0 for part in parts),
        out_of_sync=sum(len(part["isr"]) < len(part["replicas"]) for part in parts),
        settings=settings,
    )


def _dated(record: Any) -> Dated:
    return Dated(
        TopicPartition(record.topic, record.partition),
        record.offset,
        record.timestamp / 1000,
        record.timestamp_type == _LOG_APPEND_TIME,
        record.value or b"",
        {name: (raw or b"").decode(errors="replace") for name, raw in record.headers},
    )


@asynccontextmanager
async def open_survey(config: KafkaConfig) -> AsyncIterator[ClusterSurvey]:
    """Raises InputError for a secret that is missing, and RunError."""
    options = client_options(config)
    admin = harden(AIOKafkaAdminClient(**options))
    consumer = harden(
        AIOKafkaConsumer(**options, fetch_max_wait_ms=_FETCH_WAIT_MS, auto_offset_reset="earliest")
    )
    try:
        async with reaching(config):
            await admin.start()
            await consumer.start()
        yield ClusterSurvey(config, admin, consumer)
    finally:
        await admin.close()
        # In a task of its own, because stopping can raise a CancelledError that is not ours.
        await asyncio.wait([asyncio.create_task(consumer.stop())], timeout=_STOP_S)
