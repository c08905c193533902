"""The bus inside one process and one event loop. Nothing outlasts the process.

A partition keeps records for `retention_s`, up to a bound in bytes. A compacted one keeps the last
record of each key.
"""

import asyncio
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
)
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from operator import attrgetter, setitem

from wattkeep.bus.protocol import Assign, Outgoing, Receipts, Take
from wattkeep.bus.records import Record, RecordColumns
from wattkeep.bus.topics import STAGES, Topic, TopicPartition, partitions_of
from wattkeep.model.errors import RunError, unknown
from wattkeep.schema.deployment.file import KafkaConfig

MAX_PARTITION_BYTES = 64 << 20
_RECORD_OVERHEAD_BYTES = 400
_POLL_S = 0.1
_FETCH_RECORDS = 500


@dataclass
class Partition:
    compact: bool
    records: list[Record] = field(default_factory=list)
    by_key: dict[str | None, Record] = field(default_factory=dict)
    end: int = 0
    size_bytes: int = 0
    max_bytes: int = field(default_factory=lambda: MAX_PARTITION_BYTES)

    def append(self, given: Outgoing, now_ms: int, retention_ms: float) -> None:
        self.add(Record(given.tp, self.end, given.value, dict(given.headers), now_ms), given.key)
        while (len(self.records) > 1 and not self.compact) and (
            self.size_bytes > self.max_bytes or self.records[0].time_ms < now_ms - retention_ms
        ):
            self.size_bytes -= len(self.records.pop(0).value) + _RECORD_OVERHEAD_BYTES

    def add(self, record: Record, key: str | None) -> None:
        self.records.append(record)
        self.end = record.offset + 1
        if not self.compact:
            self.size_bytes += len(record.value) + _RECORD_OVERHEAD_BYTES
            return
        if replaced := self.by_key.get(key):
            self.records.remove(replaced)
        self.by_key[key] = record

    def since(self, offset: int) -> list[Record]:
        first = bisect_left(self.records, offset, key=attrgetter("offset"))
        return self.records[first : first + _FETCH_RECORDS]


class MemoryBus:
    name = "the bus in memory"

    def __init__(self, config: KafkaConfig) -> None:
        self.config = config
        self.retention_s: dict[str, float] = {}
        """For the topics that differ from the config."""
        self.topics: dict[str, list[Partition]] = {}
        self.committed: dict[str, dict[TopicPartition, int]] = defaultdict(dict)
        """For each group."""
        self.members: dict[str, list[object]] = defaultdict(list)
        """For each group, in the order in which they joined."""
        self._waiting: dict[asyncio.Event, Collection[str]] = {}

    async def ensure_topics(self, topics: Sequence[Topic]) -> None:
        for topic in topics:
            found = self.topics.setdefault(
                topic.name, [Partition(topic.compact) for _ in topic.tps]
            )
            if len(found) != topic.partitions:
                raise RunError(f"topic {topic.name} has {len(found)} partitions already")

    async def find_topics(self, names: Sequence[str], hint: str) -> list[Topic]:
        if missing := [name for name in names if name not in self.topics]:
            raise RunError(f"{self.name}: {unknown('topic', missing[0], self.topics)} ({hint})")
        return [Topic(name, len(self.topics[name])) for name in dict.fromkeys(names)]

    def producer(self) -> AbstractAsyncContextManager["_Producer"]:
        return nullcontext(_Producer(self))

    def log(self, group: str | None = None) -> AbstractAsyncContextManager["_Log"]:
        return nullcontext(_Log(self, group or ""))

    @asynccontextmanager
    async def reader(
        self, tps: Sequence[TopicPartition], positions: dict[TopicPartition, int] | None = None
    ) -> AsyncIterator["_Reader"]:
        positions = {} if positions is None else positions
        for tp in tps:
            end = self.partition(tp).end
            positions[tp] = min(positions.get(tp, end), end)
        yield _Reader(self, {tp: positions[tp] for tp in tps})

    @asynccontextmanager
    async def membership(self, topic: Topic, group: str) -> AsyncIterator["_Membership"]:
        with self.joined(group, member := _Membership(self, topic.tps[0], group)):
            yield member

    def stage_consumer(
        self, topics: Collection[str], assign: Assign, take: Take
    ) -> "_StageConsumer":
        return _StageConsumer(self, topics, assign, take)

    def partition(self, tp: TopicPartition) -> Partition:
        if tp.partition >= len(self.topics.get(tp.topic, ())):
            raise RunError(f"{self.name} has no partition {tp}")
        return self.topics[tp.topic][tp.partition]

    @contextmanager
    def joined(self, group: str, member: object) -> Iterator[None]:
        self.members[group].append(member)
        self.announce_change()
        try:
            yield
        finally:
            self.members[group].remove(member)
            self.announce_change()

    def announce_change(self, topics: set[str] | None = None) -> None:
        """With no topics, a group has changed."""
        for changed, awaited in self._waiting.items():
            if topics is None or not topics.isdisjoint(awaited):
                changed.set()

    async def wait_for_change(
        self, topics: Collection[str] = (), timeout_s: float | None = None
    ) -> None:
        """Until a record is written to one of these, or a group gains or loses a member."""
        self._waiting[changed := asyncio.Event()] = topics
        timer = None
        if timeout_s is not None:
            timer = asyncio.get_running_loop().call_later(timeout_s, changed.set)
        try:
            await changed.wait()
        finally:
            del self._waiting[changed]
            if timer:
                timer.cancel()


@dataclass
class _Producer:
    bus: MemoryBus

    async def send(self, records: Sequence[Outgoing]) -> Receipts:
        bus, now_ms = self.bus, round(time.time() * 1000)
        for each in records:
            retention_s = bus.retention_s.get(each.tp.topic, bus.config.retention_s)
            bus.partition(each.tp).append(each, now_ms, retention_s * 1000)
        bus.announce_change({each.tp.topic for each in records})
        return []

    async def confirm(self, receipts: Receipts) -> None:
        """What is sent is held at once."""

    def waited_s(self) -> float:
        return 0.0


@dataclass
class _Log:
    bus: MemoryBus
    group: str

    async def bounds(self, tp: TopicPartition) -> tuple[int, int]:
        partition = self.bus.partition(tp)
        return partition.records[0].offset if partition.records else 0, partition.end

    async def ends(self, tps: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        return {tp: self.bus.partition(tp).end for tp in tps}

    async def topic_names(self) -> set[str]:
        return set(self.bus.topics)

    async def offset_at(self, tp: TopicPartition, unix_s: float) -> int | None:
        records = self.bus.partition(tp).records
        first = bisect_left(records, round(unix_s * 1000), key=attrgetter("time_ms"))
        return records[first].offset if first < len(records) else None

    async def committed(self, tp: TopicPartition) -> int | None:
        return self.bus.committed[self.group].get(tp)

    async def read(self, tp: TopicPartition, start: int, stop: int) -> AsyncIterator[Record]:
        while records := [
            each for each in self.bus.partition(tp).since(start) if each.offset < stop
        ]:
            for record in records:
                yield record
                await asyncio.sleep(0)
            start = records[-1].offset + 1


@dataclass
class _Reader:
    bus: MemoryBus
    positions: dict[TopicPartition, int]

    async def fetch(self, wait_ms: int) -> list[RecordColumns]:
        return [RecordColumns.of(records) for records in await self.batches(wait_ms / 1000)]

    async def batches(self, wait_s: float | None) -> list[list[Record]]:
        """The new records of each partition. If there are none, it first waits for a change."""
        if all(self.bus.partition(tp).end <= at for tp, at in self.positions.items()):
            await self.bus.wait_for_change({tp.topic for tp in self.positions}, wait_s)
        found = [self.bus.partition(tp).since(at) for tp, at in self.positions.items()]
        found = [records for records in found if records]
        self.positions |= {records[-1].tp: records[-1].offset + 1 for records in found}
        return found


class _Membership:
    """The oldest member has the turn, and keeps it until it leaves."""

    def __init__(self, bus: MemoryBus, tp: TopicPartition, group: str) -> None:
        self.revoked = asyncio.Event()
        self._bus, self._tp, self._group = bus, tp, group
        self._reader = _Reader(bus, {tp: 0})

    async def wait_for_turn(self) -> None:
        while self._bus.members[self._group][0] is not self:
            await self._bus.wait_for_change()

    def turn(self) -> AbstractContextManager[None]:
        return nullcontext()

    def seek(self, offset: int) -> None:
        self._reader.positions[self._tp] = offset

    async def fetch(self) -> list[Record]:
        return [record for records in await self._reader.batches(_POLL_S) for record in records]

    async def commit(self, offset: int) -> bool:
        self._bus.committed[self._group][self._tp] = offset
        return True


@dataclass(eq=False)
class _StageConsumer:
    """Partitions are assigned round robin, at once, whenever a member comes or goes."""

    bus: MemoryBus
    topics: Collection[str]
    assign: Assign
    take: Take
    _dealt_among: list[object] | None = None

    def settled(self) -> bool:
        return self._dealt_among == self.bus.members[STAGES]

    async def run(self) -> None:
        bus, committed = self.bus, self.bus.committed[STAGES]
        tps = partitions_of(await bus.find_topics(list(self.topics), "start a worker"))
        with bus.joined(STAGES, self):
            while True:
                self._dealt_among = members = list(bus.members[STAGES])
                own = tps[members.index(self) :: len(members)]
                self.assign(own)
                reader = _Reader(bus, {tp: committed.get(tp, 0) for tp in own})
                while self.settled():
                    for record in chain.from_iterable(await reader.batches(None)):
                        await self.take(
                            record, partial(setitem, committed, record.tp, record.offset + 1)
                        )
                        await asyncio.sleep(0)
