"""Every use of aiokafka's private parts, which is why it is pinned to a minor version.

`harden` makes a client outlast a broker that hangs, as one does when its rack loses power.
A dead broker closes its sockets, and the client copes. A hung one accepts connections and answers
nothing, and the client then waits out one time-out after another. A hardened one:

1. asks for metadata at a second broker as soon as the first is slow, also when it bootstraps;
2. asks again twice a second for as long as any request is slow;
3. fails its requests to a broker the moment that the cluster has dropped that broker;
4. connects to each broker apart, where the client would queue all behind one lock;
5. turns to another broker when one has no producer id to give, as when the controller hangs;
6. never lets a broker create a topic for it, since that would have the wrong partitions.

A request therefore stalls only until the cluster has new leaders, which takes about 10 s.
The exception is a new producer's id, which takes 30 s if no live broker has one.

`fetch_as_columns` skips the making of an object for each record. The rest stops clients in time.
"""

import asyncio
import random
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, TypeVar
from weakref import WeakSet

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka import TopicPartition as KafkaPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.conn import CloseReason, create_conn
from aiokafka.consumer.fetcher import FetchResult, PartitionRecords
from aiokafka.errors import CorruptRecordException, KafkaConnectionError, KafkaError
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.transaction import InitProducerIdRequest

from wattkeep.bus.records import RecordColumns
from wattkeep.bus.topics import TopicPartition

T = TypeVar("T")

_REQUEST_TIMEOUT_MS = 8000
"""Well under a lease, and above a group's session, for which a request to join may wait."""
_STOP_S = 2.0
_UNREAD_S = 1.0
"""How long records that nobody has taken hold back the next fetch."""
_ASK_ANOTHER_S = 0.25
_SLOW_REQUEST_S = 1.0
_ASK_AGAIN_S = 0.5
_METADATA_GROUP = max(ConnectionGroup) + 1
_CONNECTION_OPTIONS = (
    *("client_id", "request_timeout_ms", "ssl_context", "security_protocol"),
    *("sasl_mechanism", "sasl_plain_username", "sasl_plain_password"),
)


def harden(owner: T) -> T:
    """For a producer, consumer or admin client that has not been started. Returns it."""
    # None of them takes a client as an argument.
    client = getattr(owner, "client", None) or owner._client  # type: ignore[attr-defined]
    client.__class__ = _Client
    client.connecting, client.writing, client.answering_node = {}, WeakSet(), None
    # Not the owner's option, which also says how soon a write that waits for a leader is given up.
    client._request_timeout_ms = _REQUEST_TIMEOUT_MS
    return owner


class _Client(AIOKafkaClient):  # type: ignore[misc]
    _sync_task: asyncio.Task[None] | None
    connecting: dict[tuple[int, int], asyncio.Task[Any]]
    writing: WeakSet[asyncio.Task[Any]]
    """The tasks of a producer's writes, for `close`: if its stop times out, it cancels only one."""
    answering_node: int | None
    """The broker that last gave metadata."""

    @property
    def _get_conn_lock(self) -> nullcontext[None]:
        return nullcontext()

    async def bootstrap(self) -> None:
        found = await _first_answer(partial(self._ask_address, *each[:2]) for each in self.hosts)
        if found is None:
            raise KafkaConnectionError(f"Unable to bootstrap from {self.hosts}")
        address, metadata = found
        self.cluster.update_metadata(metadata)
        nodes = {(each.host, each.port): each.nodeId for each in self.cluster.brokers()}
        self.answering_node = nodes.get(address)
        self._sync_task = self._sync_task or asyncio.create_task(self._md_synchronizer())

    async def close(self) -> None:
        for task in (*self.connecting.values(), *self.writing):
            task.cancel()
        await super().close()

    def get_random_node(self) -> int | None:
        if self.cluster.broker_metadata(self.answering_node):
            return self.answering_node
        node: int | None = super().get_random_node()
        return node

    async def send(
        self, node_id: int, request: Any, *, group: int = ConnectionGroup.DEFAULT
    ) -> Any:
        if isinstance(request, ProduceRequest) and (task := asyncio.current_task()):
            self.writing.add(task)
        timer: asyncio.TimerHandle

        def look_for_new_leaders() -> None:
            nonlocal timer
            self.force_metadata_update()
            timer = self._loop.call_later(_ASK_AGAIN_S, look_for_new_leaders)

        timer = self._loop.call_later(_SLOW_REQUEST_S, look_for_new_leaders)
        try:
            reply = await super().send(node_id, request, group=group)
        finally:
            timer.cancel()
        if isinstance(request, InitProducerIdRequest) and reply.error_code:
            # The producer asks for metadata next, and then tries the broker that gave it.
            self.answering_node = None
        return reply

    async def _get_conn(
        self, node_id: int, *, group: int = ConnectionGroup.DEFAULT, no_hint: bool = False
    ) -> Any:
        """None if it cannot connect. All who want one connection share one attempt."""
        key = node_id, group
        if (known := self._conns.get(key)) and known.connected():
            return known
        if key not in self.connecting:
            self.connecting[key] = asyncio.create_task(super()._get_conn(node_id, group=group))
            self.connecting[key].add_done_callback(lambda _: self.connecting.pop(key))
        await asyncio.wait([attempt := self.connecting[key]])
        # It may have been closed again while this task waited for its turn.
        connection = None if attempt.cancelled() else attempt.result()
        return connection if connection and connection.connected() else None

    async def _metadata_update(self, cluster_metadata: Any, topics: Iterable[str] | None) -> bool:
        request = MetadataRequest(list(topics) if topics else None, allow_auto_topic_creation=False)
        nodes = [each.nodeId for each in self.cluster.brokers()]
        nodes.sort(key=lambda node: (node != self.answering_node, random.random()))
        found = await _first_answer(partial(self._ask_node, node, request) for node in nodes)
        if found is None:
            cluster_metadata.failed_update(None)
            return False
        self.answering_node, metadata = found
        cluster_metadata.update_metadata(metadata)
        if cluster_metadata is self.cluster:
            self._give_up_dropped_brokers()
        return True

    def _give_up_dropped_brokers(self) -> None:
        listed = {each.nodeId for each in self.cluster.brokers()}
        for (node, _), attempt in self.connecting.items():
            if node not in listed:
                attempt.cancel()
        for (node, _), connection in list(self._conns.items()):
            if node not in listed and connection.connected():
                connection.close(reason=CloseReason.SHUTDOWN)

    async def _ask_node(self, node: int, request: Any) -> tuple[int, Any] | None:
        # A broker answers a connection's requests in turn, and a write can wait there for replicas.
        connection = await self._get_conn(node, group=_METADATA_GROUP)
        metadata = connection and await connection.send(request)
        return (node, metadata) if metadata and metadata.brokers else None

    async def _ask_address(self, host: str, port: int) -> tuple[tuple[str, int], Any] | None:
        options = {name: getattr(self, f"_{name}") for name in _CONNECTION_OPTIONS}
        connection = await create_conn(host, port, **options)
        try:
            metadata = await connection.send(MetadataRequest([]))
        finally:
            connection.close()
        return ((host, port), metadata) if metadata.brokers else None


async def _first_answer(questions: Iterable[Callable[[], Awaitable[T | None]]]) -> T | None:
    """Ask each in turn, but begin the next as soon as one fails or is slow. None if all fail."""

    async def answer(question: Callable[[], Awaitable[T | None]]) -> T | None:
        try:
            return await question()
        except (KafkaError, OSError):
            return None

    waiting, asked = list(questions), set[asyncio.Task[T | None]]()
    try:
        while waiting or asked:
            if waiting:
                asked.add(asyncio.create_task(answer(waiting.pop(0))))
            done, asked = await asyncio.wait(
                asked,
                timeout=_ASK_ANOTHER_S if waiting else None,
                return_when=asyncio.FIRST_COMPLETED,
            )
            if answers := [each.result() for each in done if each.result() is not None]:
                return answers[0]
        return None
    finally:
        for task in asked:
            task.cancel()


def fetch_as_columns(consumer: AIOKafkaConsumer) -> None:
    """Make `getmany` give one `RecordColumns` for each partition. Call it before `assign`.

    The client spends most of its time on making a `ConsumerRecord` of each record. Only that step
    is replaced: finding leaders, fetching and keeping positions stay its own.
    """
    consumer._fetcher._records = _Fetched()


class _Fetched(OrderedDict[KafkaPartition, Any]):
    """Where the fetcher puts each partition's reply, which is then still packed."""

    def __setitem__(self, partition: KafkaPartition, reply: Any) -> None:
        if isinstance(reply, FetchResult):
            packed = reply._partition_records
            packed._records_iterator = _unpack(TopicPartition(*partition), packed)
        super().__setitem__(partition, reply)


def _unpack(tp: TopicPartition, packed: PartitionRecords) -> Iterator[RecordColumns]:
    """All of a reply as one item, or nothing if it holds no new record."""
    columns, batches = RecordColumns(tp), packed._records
    offsets, times_ms, values = columns.offsets, columns.times_ms, columns.values
    headers = columns.headers
    while batches.has_next():
        batch, first = batches.next_batch(), packed.next_fetch_offset
        if not batch.validate_crc():
            raise CorruptRecordException(f"Invalid CRC - {tp}")
        for record in () if batch.is_control_batch else batch:
            # A batch is sent whole, even if the fetch began within it.
            if (offset := record.offset) >= first:
                offsets.append(offset)
                times_ms.append(record.timestamp)
                values.append(record.value or b"")
                headers.append(record.headers or ())
        packed.next_fetch_offset = batch.next_offset
    if offsets:
        yield columns


def set_fetch_wait(consumer: AIOKafkaConsumer, wait_ms: int) -> None:
    """For a consumer that Faust has made, and not started."""
    consumer._fetch_max_wait_ms = wait_ms


def fetch_all_partitions_together(consumer: AIOKafkaConsumer) -> None:
    """For one that has been started.

    Once records have lain unread for 0.1 s, the client fetches the other partitions alone. The
    next records of those that it left out then wait for that fetch to time out.
    """
    consumer._fetcher._prefetch_backoff = _UNREAD_S


async def describe_topics(admin: AIOKafkaAdminClient, names: Sequence[str]) -> list[dict[str, Any]]:
    """Each has an `error_code`, which tells a topic that is missing from one that is denied."""
    # The client's own call would let the broker create them, with the wrong partitions.
    reply = await admin._send_request(MetadataRequest(list(names), allow_auto_topic_creation=False))
    return list(reply.to_object()["topics"])


async def stop_consumer(consumer: AIOKafkaConsumer) -> None:
    """With no broker, `stop` can hang, or raise a CancelledError before it closes its sockets."""
    stopping = asyncio.create_task(consumer.stop())
    await asyncio.wait([stopping], timeout=_STOP_S)
    if not stopping.done() or stopping.cancelled():
        stopping.cancel()
        for part in filter(None, (consumer._coordinator, consumer._fetcher, consumer._client)):
            closing = asyncio.create_task(part.close())
            # A part that `stop` had closed already fails, which is no news.
            closing.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.wait([closing], timeout=_STOP_S / 10)


async def stop_producer(producer: AIOKafkaProducer) -> None:
    """Stop within a bounded time, and fail whatever is still unsent."""
    try:
        await asyncio.wait_for(producer.stop(), _STOP_S)
    except TimeoutError:
        # It waits for ever for what it cannot send, and would send that when the brokers return.
        with suppress(TimeoutError, KafkaError):
            await asyncio.wait_for(producer._sender.close(), _STOP_S / 10)
        await producer.client.close()
        unsent = producer._message_accumulator
        # A batch that waits for another try is not pending, and its callback assumes that it is.
        unsent._pending_batches.update(*unsent._batches.values())
        unsent.fail_all(KafkaError("the producer has been stopped"))
