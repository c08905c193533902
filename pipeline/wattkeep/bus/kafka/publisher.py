"""Writes messages to their topics. Each partition keeps the order of the calls."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TypeAlias

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from wattkeep.bus.headers import POSITION_HEADER, Position
from wattkeep.bus.kafka.client import harden
from wattkeep.bus.kafka.cluster import client_options, cluster_name, reaching
from wattkeep.bus.kafka.diagnosis import denial
from wattkeep.bus.kafka.readers import Record
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.model.errors import RunError
from wattkeep.model.messages.commands import ForHosts, OperatorOrder
from wattkeep.model.messages.frames import Message
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.wire.chunks import MAX_MESSAGE_BYTES, encode_chunks
from wattkeep.wire.signing import Signer

log = logging.getLogger(__name__)

# The client gives up on a batch after 40 s, and would then send later ones past the hole.
_ACKNOWLEDGE_S = 30.0
_STOP_S = 2.0
_MAX_REASON = 1000

Receipts: TypeAlias = Sequence[asyncio.Future[object]]


class Publisher:
    def __init__(
        self, config: KafkaConfig, topics: Topics, producer: AIOKafkaProducer, signer: Signer | None
    ) -> None:
        self.dead_letters = 0
        self._config = config
        self._topics = topics
        self._producer = producer
        self._signer = signer
        self._waiting_since_s: list[float] = []

    async def publish(self, messages: Iterable[Message]) -> None:
        """Returns once the brokers hold them all."""
        await self.confirm(await self.enqueue(messages, {}))

    async def enqueue(
        self, messages: Iterable[Message], headers: Mapping[str, str], first: Position | None = None
    ) -> Receipts:
        """Waits only for room. Raises InputError, with nothing sent, for what cannot fit.

        With `first`, the records are numbered from that position.
        """
        letters = [
            (self._topics.route(message), payload, {**headers, **self._signature(message, payload)})
            for message in messages
            for payload in encode_chunks(message)
        ]
        if first:
            for number, (*_, own) in enumerate(letters):
                own[POSITION_HEADER] = str(first._replace(number=number))
        return await self._send(letters) if letters else []

    async def enqueue_raw(
        self,
        tp: TopicPartition,
        payloads: Iterable[bytes],
        headers: Mapping[str, str],
        key: str | None = None,
    ) -> Receipts:
        """For what is not in the wire format. Waits only for room."""
        return await self._send([(tp, payload, headers) for payload in payloads], key)

    async def confirm(self, receipts: Receipts) -> None:
        """Raises RunError if the brokers do not take what was enqueued."""
        if all(each.done() and not each.cancelled() and not each.exception() for each in receipts):
            return
        async with self._in_time():
            for receipt in receipts:
                await receipt

    async def dead_letter(self, record: Record, reason: str) -> None:
        """Set a record aside, with why and where it stood."""
        await self.confirm(await self.enqueue_dead_letter(record.source, record.value, reason))

    async def enqueue_dead_letter(self, source: str, payload: bytes, reason: str) -> Receipts:
        self.dead_letters += 1
        topic = self._topics.dead_letters.name
        # Warn at 1, 2, 4, 8..., so that a flood cannot fill the disk.
        if self.dead_letters.bit_count() == 1:
            log.warning("%s: %.300r (%d so far in %s)", source, reason, self.dead_letters, topic)
        headers = {"source": source, "reason": reason[:_MAX_REASON]}
        return await self.enqueue_raw(
            TopicPartition(topic, 0), [payload[:MAX_MESSAGE_BYTES]], headers
        )

    def waited_s(self) -> float:
        """For how long the oldest call that has not returned has waited for the brokers."""
        return time.monotonic() - min(self._waiting_since_s, default=time.monotonic())

    def _signature(self, message: Message, payload: bytes) -> Mapping[str, str]:
        signed = isinstance(message, ForHosts | OperatorOrder)
        return self._signer.sign(payload) if self._signer and signed else {}

    async def _send(
        self,
        letters: Sequence[tuple[TopicPartition, bytes, Mapping[str, str]]],
        key: str | None = None,
    ) -> Receipts:
        raw_key = None if key is None else key.encode()
        async with self._in_time():
            return [
                await self._producer.send(
                    topic, payload, raw_key, partition, headers=_pairs(headers)
                )
                for (topic, partition), payload, headers in letters
            ]

    @asynccontextmanager
    async def _in_time(self) -> AsyncIterator[None]:
        self._waiting_since_s.append(began_s := time.monotonic())
        try:
            async with asyncio.timeout(_ACKNOWLEDGE_S):
                yield
        except (KafkaError, TimeoutError) as error:
            if denied := denial(self._config, error, "Write"):
                raise RunError(f"{cluster_name(self._config)}: {denied}") from None
            raise RunError(
                f"{cluster_name(self._config)} did not take a message ({type(error).__name__}); "
                "check the brokers"
            ) from None
        finally:
            self._waiting_since_s.remove(began_s)


def _pairs(headers: Mapping[str, str]) -> list[tuple[str, bytes]]:
    return [(name, value.encode(errors="replace")) for name, value in headers.items()]


@asynccontextmanager
async def open_publisher(
    config: KafkaConfig, topics: Topics, signer: Signer | None = None
) -> AsyncIterator[Publisher]:
    """With a `signer`, commands, seats and orders are signed."""
    # Idempotence keeps each partition in order through retries.
    producer = harden(
        AIOKafkaProducer(
            **client_options(config), enable_idempotence=True, max_batch_size=256 << 10
        )
    )
    try:
        async with reaching(config):
            await producer.start()
        yield Publisher(config, topics, producer, signer)
    finally:
        await _stop(producer)


async def _stop(producer: AIOKafkaProducer) -> None:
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
