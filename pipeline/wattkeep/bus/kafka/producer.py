"""Writes records to Kafka, with a bound on every wait."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from wattkeep.bus.kafka.cluster import client_options, cluster_name, reaching
from wattkeep.bus.kafka.compat_aiokafka import harden, stop_producer
from wattkeep.bus.kafka.diagnosis import denial
from wattkeep.bus.protocol import Outgoing, Receipts
from wattkeep.model.errors import RunError
from wattkeep.schema.deployment.file import KafkaConfig

# The client gives up on a batch after 40 s, and would then send later ones past the hole.
_ACKNOWLEDGE_S = 30.0
# A broker that has no producer ids left waits 30 s for a hung controller, then asks the new one.
_START_S = 45.0


class KafkaProducer:
    def __init__(self, config: KafkaConfig, producer: AIOKafkaProducer) -> None:
        self._config, self._producer = config, producer
        self._waiting_since_s: list[float] = []

    async def send(self, records: Sequence[Outgoing]) -> Receipts:
        async with self._in_time():
            return [
                await self._producer.send(
                    topic, value, key and key.encode(), partition, headers=_pairs(headers)
                )
                for (topic, partition), value, headers, key in records
            ]

    async def confirm(self, receipts: Receipts) -> None:
        if all(each.done() and not each.cancelled() and not each.exception() for each in receipts):
            return
        async with self._in_time():
            for receipt in receipts:
                await receipt

    def waited_s(self) -> float:
        return time.monotonic() - min(self._waiting_since_s, default=time.monotonic())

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
async def open_producer(config: KafkaConfig) -> AsyncIterator[KafkaProducer]:
    # Idempotence keeps each partition in order through retries.
    producer = harden(
        AIOKafkaProducer(
            **client_options(config), enable_idempotence=True, max_batch_size=256 << 10
        )
    )
    try:
        async with reaching(config, _START_S):
            await producer.start()
        yield KafkaProducer(config, producer)
    finally:
        await stop_producer(producer)
