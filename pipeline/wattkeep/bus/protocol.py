"""What the services need of a bus: named, partitioned logs, and groups that share them.

`memory.py` and `kafka/` implement it, and keep the same promises:
1. A partition keeps its records in the order in which they were sent, under rising offsets.
2. A reader may be given a record twice, so whoever acts on one skips repeats by its offset.
3. Any call can raise RunError. The caller then opens everything anew.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import NamedTuple, Protocol, TypeAlias

from wattkeep.bus.records import Record, RecordColumns
from wattkeep.bus.topics import Topic, TopicPartition
from wattkeep.model.errors import RunError
from wattkeep.schema.deployment.file import KafkaConfig

SESSION_S = 6.0
"""How long a dead member of a group holds its partitions. Kafka allows no less by default."""
HEARTBEAT_S = 1.0

Receipts: TypeAlias = Sequence[asyncio.Future[object]]
Assign: TypeAlias = Callable[[Collection[TopicPartition]], None]
Take: TypeAlias = Callable[[Record, Callable[[], object]], Awaitable[None]]
"""Is given a record, and the function that acknowledges it and all before it."""


class ReadDenied(RunError):
    """An access rule refuses this client a topic or a group."""


class Outgoing(NamedTuple):
    tp: TopicPartition
    value: bytes
    headers: Mapping[str, str]
    key: str | None = None


class Producer(Protocol):
    async def send(self, records: Sequence[Outgoing]) -> Receipts:
        """Enqueue records. It waits only for room."""

    async def confirm(self, receipts: Receipts) -> None:
        """Wait until the bus holds what was enqueued."""

    def waited_s(self) -> float:
        """For how long the oldest call that has not returned has waited."""


class Log(Protocol):
    """Reads any stretch of any partition, one at a time."""

    async def bounds(self, tp: TopicPartition) -> tuple[int, int]:
        """Its first offset, and the one after its last."""

    async def ends(self, tps: Sequence[TopicPartition]) -> dict[TopicPartition, int]: ...

    async def topic_names(self) -> set[str]:
        """Of all the topics that this client may see."""

    async def offset_at(self, tp: TopicPartition, unix_s: float) -> int | None:
        """Of the first record dated then or later, if there is one."""

    async def committed(self, tp: TopicPartition) -> int | None:
        """Of the group that it was opened for."""

    def read(self, tp: TopicPartition, start: int, stop: int) -> AsyncIterator[Record]: ...


class Reader(Protocol):
    """Follows some partitions. It is in no group, and commits nothing."""

    async def fetch(self, wait_ms: int) -> list[RecordColumns]:
        """What has arrived, partition by partition. Empty after `wait_ms` with nothing."""


class Membership(Protocol):
    """A group on a topic of one partition: one member reads it, and the rest stand by."""

    revoked: asyncio.Event
    """Set when the turn must end. The group waits until it has."""

    async def wait_for_turn(self) -> None: ...

    def turn(self) -> AbstractContextManager[None]: ...

    def seek(self, offset: int) -> None: ...

    async def fetch(self) -> list[Record]:
        """What has arrived, or nothing after a moment."""

    async def commit(self, offset: int) -> bool:
        """False if the group has moved on, or does not answer."""


class StageConsumer(Protocol):
    """A member of the group that shares out the stages' partitions."""

    def settled(self) -> bool:
        """False until it has joined the group, and while the group rebalances."""

    async def run(self) -> None:
        """Until it is cancelled. Raises RunError, or whatever `take` raises."""


class Bus(Protocol):
    @property
    def config(self) -> KafkaConfig:
        """The prefix, partitions and timing of the deployment, which hold on any bus."""

    @property
    def name(self) -> str:
        """What messages call it."""

    async def ensure_topics(self, topics: Sequence[Topic]) -> None:
        """Create what is missing. Raises RunError if a topic is there in another shape."""

    async def find_topics(self, names: Sequence[str], hint: str) -> list[Topic]:
        """Topics that others own. Raises RunError, with the hint, if one is missing."""

    def producer(self) -> AbstractAsyncContextManager[Producer]: ...

    def log(self, group: str | None = None) -> AbstractAsyncContextManager[Log]:
        """It does not join the `group`, and only reads its offsets."""

    def reader(
        self, tps: Sequence[TopicPartition], positions: dict[TopicPartition, int] | None = None
    ) -> AbstractAsyncContextManager[Reader]:
        """It starts at `positions`, or else at the ends, which it then adds to them."""

    def membership(self, topic: Topic, group: str) -> AbstractAsyncContextManager[Membership]: ...

    def stage_consumer(
        self, topics: Collection[str], assign: Assign, take: Take
    ) -> StageConsumer: ...
