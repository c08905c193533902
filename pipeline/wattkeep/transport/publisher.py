"""Writes messages to their topics. Each partition keeps the order of the calls."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TypeAlias

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from wattkeep.model.deployment import KafkaConfig
from wattkeep.model.errors import RunError
from wattkeep.model.frames import Message
from wattkeep.transport.cluster import client_options, cluster_name, reaching
from wattkeep.transport.readers import Record
from wattkeep.transport.topics import Place, Topics
from wattkeep.wire.chunks import MAX_MESSAGE_BYTES, encode_chunks

log = logging.getLogger(__name__)

_ACKNOWLEDGE_S = 60.0
_STOP_S = 2.0
_MAX_REASON = 1000

Receipts: TypeAlias = Sequence[Awaitable[object]]


class Publisher:
    def __init__(self, config: KafkaConfig, topics: Topics, producer: AIOKafkaProducer) -> None:
        self.dead_letters = 0
        self._config = config
        self._topics = topics
        self._producer = producer

    async def publish(self, messages: Iterable[Message]) -> None:
        """Returns once the brokers hold them all."""
        await self.confirm(await self.enqueue(messages, {}))

    async def enqueue(self, messages: Iterable[Message], headers: Mapping[str, str]) -> Receipts:
        """Waits only for room. Raises InputError, with nothing sent, for what cannot fit."""
        payloads = [
            (self._topics.place(message), payload)
            for message in messages
            for payload in encode_chunks(message)
        ]
        return await self._send(payloads, headers) if payloads else []

    async def enqueue_raw(
        self, place: Place, payloads: Iterable[bytes], headers: Mapping[str, str]
    ) -> Receipts:
        """For what is not in the wire format. Waits only for room."""
        return await self._send([(place, payload) for payload in payloads], headers)

    async def confirm(self, receipts: Receipts) -> None:
        """Raises RunError if the brokers do not take what was enqueued."""
        async with self._in_time():
            for receipt in receipts:
                await receipt

    async def dead_letter(self, record: Record, reason: str) -> None:
        """Set a record aside, with why and where it stood."""
        source = f"{record.place.topic}/{record.place.partition}@{record.offset}"
        await self.confirm(await self.enqueue_dead_letter(source, record.value, reason))

    async def enqueue_dead_letter(self, source: str, payload: bytes, reason: str) -> Receipts:
        self.dead_letters += 1
        topic = self._topics.dead_letters.name
        # Warn at 1, 2, 4, 8..., so that a flood cannot fill the disk.
        if self.dead_letters.bit_count() == 1:
            log.warning("%s: %.300r (%d so far in %s)", source, reason, self.dead_letters, topic)
        return await self._send(
            [(Place(topic, 0), payload[:MAX_MESSAGE_BYTES])],
            {"source": source, "reason": reason[:_MAX_REASON]},
        )

    async def _send(
        self, payloads: Sequence[tuple[Place, bytes]], headers: Mapping[str, str]
    ) -> Receipts:
        pairs = [(name, value.encode(errors="replace")) for name, value in headers.items()]
        async with self._in_time():
            return [
                await self._producer.send(topic, payload, partition=partition, headers=pairs)
                for (topic, partition), payload in payloads
            ]

    @asynccontextmanager
    async def _in_time(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_ACKNOWLEDGE_S):
                yield
        except (KafkaError, TimeoutError) as error:
            raise RunError(
                f"{cluster_name(self._config)} did not take a message ({type(error).__name__}); "
                "check the brokers, then start again"
            ) from None


@asynccontextmanager
async def open_publisher(config: KafkaConfig, topics: Topics) -> AsyncIterator[Publisher]:
    # Idempotence keeps each partition in order through retries.
    producer = AIOKafkaProducer(
        **client_options(config), enable_idempotence=True, max_batch_size=256 * 1024
    )
    try:
        async with reaching(config):
            await producer.start()
        yield Publisher(config, topics, producer)
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(producer.stop(), _STOP_S)
