"""Connects a source to workers: its frames go to Kafka, and their commands come back to it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from wattkeep.model.commands import CapCommand, Command
from wattkeep.model.deployment import KafkaConfig
from wattkeep.model.errors import InputError
from wattkeep.model.frames import Frame, Origin
from wattkeep.runtime.embedded import Pace
from wattkeep.runtime.ports import Source
from wattkeep.runtime.stage_host import ORIGIN_HEADER
from wattkeep.runtime.tasks import until_first_ends
from wattkeep.transport.publisher import Publisher, open_publisher
from wattkeep.transport.readers import Record, last_records, open_tail
from wattkeep.transport.topics import Place, Topics
from wattkeep.wire.codec import decode
from wattkeep.wire.signing import TrustedKeys

log = logging.getLogger(__name__)

ToSamples: TypeAlias = Callable[[Sequence[Frame]], Mapping[str, Sequence[bytes]]]
"""From one tick's frames to the messages of each sample topic."""


@dataclass
class Traffic:
    ticks: int = 0
    frames: int = 0
    samples: int = 0
    commands: int = 0
    refused: int = 0
    """Records of the command topic that did not verify, or could not be read."""


async def first_free_tick(config: KafkaConfig, topics: Topics) -> int:
    """The wall clock, or later if a fast run has left the topics ahead of it."""
    ticks = [int(time.time())]
    for record in await last_records(config, topics.power):
        with suppress(InputError):
            ticks.append(decode(record.value).tick + 1)
    return max(ticks)


class RemoteControl:
    """Faster than real time, the source keeps in step with a worker for as long as one answers.

    Otherwise a few milliseconds on the network would be many simulated seconds without control.
    """

    def __init__(
        self,
        config: KafkaConfig,
        topics: Topics,
        source: Source,
        origin: Origin,
        to_samples: ToSamples | None = None,
        trusted: TrustedKeys | None = None,
    ) -> None:
        """With `to_samples`, the frames go as samples, for a gateway to seal again.

        With `trusted`, only commands that one of those keys has signed are obeyed.
        """
        self.traffic = Traffic()
        self._config = config
        self._topics = topics
        self._source = source
        self._origin = origin
        self._to_samples = to_samples
        self._trusted = trusted
        self._answered = -1
        self._answer = asyncio.Event()
        self._answer.set()

    async def run(self, speed: float | None, on_tick: Callable[[int], None]) -> None:
        """Run until the source ends. Raises RunError."""
        async with (
            open_publisher(self._config, self._topics) as publisher,
            open_tail(self._config, self._topics.commands) as commands,
        ):
            await until_first_ends(self._send(publisher, speed, on_tick), self._obey(commands))

    async def _send(
        self, publisher: Publisher, speed: float | None, on_tick: Callable[[int], None]
    ) -> None:
        pace = Pace(speed)
        async for given in self._source.ticks():
            # Orders must reach their stage before what completes their tick.
            await publisher.publish(given.orders)
            await self._publish(publisher, given.frames)
            self.traffic.ticks += 1
            on_tick(given.tick)
            if speed != 1 and self._answer.is_set():
                await self._await_answer(given.tick)
            await pace.wait()

    async def _publish(self, publisher: Publisher, frames: Sequence[Frame]) -> None:
        if self._to_samples is None:
            await publisher.publish(frames)
            self.traffic.frames += len(frames)
            return
        receipts: list[Awaitable[object]] = []
        for kind, payloads in self._to_samples(frames).items():
            place = Place(self._topics.samples[kind].name, 0)
            receipts += await publisher.enqueue_raw(place, payloads, {ORIGIN_HEADER: self._origin})
            self.traffic.samples += len(payloads)
        await publisher.confirm(receipts)

    async def _await_answer(self, tick: int) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._config.grace_s + 1):
                while self._answered < tick:
                    self._answer.clear()
                    await self._answer.wait()

    async def _obey(self, records: AsyncIterator[Record]) -> None:
        async for record in records:
            try:
                if self._trusted is not None:
                    self._trusted.verify(record.value, record.headers)
                command = decode(record.value)
            except InputError as error:
                self.traffic.refused += 1
                # Warn at 1, 2, 4, 8..., so that a flood cannot fill the disk.
                if self.traffic.refused.bit_count() == 1:
                    place = f"{record.place.topic}@{record.offset}"
                    log.warning("%s is not obeyed: %.300r", place, str(error))
                continue
            if isinstance(command, Command) and command.origin is self._origin:
                self._source.obey(command)
                self.traffic.commands += 1
                if isinstance(command, CapCommand):
                    self._answered = max(self._answered, command.tick)
                    self._answer.set()
