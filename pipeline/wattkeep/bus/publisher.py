"""Writes messages to their topics. Each partition keeps the order of the calls."""

import logging
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager

from wattkeep.bus.headers import POSITION_HEADER, Position
from wattkeep.bus.protocol import Bus, Outgoing, Producer, Receipts
from wattkeep.bus.records import Record
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.model.messages.commands import ForHosts, OperatorOrder
from wattkeep.model.messages.frames import Message
from wattkeep.wire.chunks import MAX_MESSAGE_BYTES, encode_chunks
from wattkeep.wire.signing import Signer

log = logging.getLogger(__name__)

_MAX_REASON = 1000
_SIGNED = ForHosts | OperatorOrder


class Publisher:
    def __init__(self, topics: Topics, producer: Producer, signer: Signer | None) -> None:
        self.dead_letters = 0
        self._topics, self._producer, self._signer = topics, producer, signer
        self.confirm, self.waited_s = producer.confirm, producer.waited_s

    async def publish(self, messages: Iterable[Message]) -> None:
        """Returns once the brokers hold them all."""
        await self.confirm(await self.enqueue(messages, {}))

    async def enqueue(
        self, messages: Iterable[Message], headers: Mapping[str, str], first: Position | None = None
    ) -> Receipts:
        """Waits only for room. Raises InputError, with nothing sent, for what cannot fit.

        With `first`, the records are numbered from that position.
        """
        chunks = [(message, each) for message in messages for each in encode_chunks(message)]
        records = []
        for number, (message, payload) in enumerate(chunks):
            own = {**headers, **self._signature(message, payload)}
            if first:
                own[POSITION_HEADER] = str(first._replace(number=number))
            records.append(Outgoing(self._topics.route(message), payload, own))
        return await self._producer.send(records) if records else []

    async def enqueue_raw(
        self,
        tp: TopicPartition,
        payloads: Iterable[bytes],
        headers: Mapping[str, str],
        key: str | None = None,
    ) -> Receipts:
        """For what is not in the wire format. Waits only for room."""
        return await self._producer.send([Outgoing(tp, each, headers, key) for each in payloads])

    async def dead_letter(self, record: Record, reason: str) -> None:
        """Set a record aside, with why and where it stood."""
        await self.confirm(await self.enqueue_dead_letter(record.source, record.value, reason))

    async def enqueue_dead_letter(self, source: str, payload: bytes, reason: str) -> Receipts:
        self.dead_letters += 1
        topic = self._topics.dead_letters.name
        # Warn at 1, 2, 4, 8..., so that a flood cannot fill the disk.
        if self.dead_letters.bit_count() == 1:
            log.warning("%s: %.300r (%d set aside so far)", source, reason, self.dead_letters)
        headers = {"source": source, "reason": reason[:_MAX_REASON]}
        return await self.enqueue_raw(
            TopicPartition(topic, 0), [payload[:MAX_MESSAGE_BYTES]], headers
        )

    def _signature(self, message: Message, payload: bytes) -> Mapping[str, str]:
        signed = isinstance(message, _SIGNED)
        return self._signer.sign(payload) if self._signer and signed else {}


@asynccontextmanager
async def open_publisher(
    bus: Bus, topics: Topics, signer: Signer | None = None
) -> AsyncIterator[Publisher]:
    """With a `signer`, commands, job assignments and orders are signed."""
    async with bus.producer() as producer:
        yield Publisher(topics, producer, signer)
