"""Connects a source to workers: its frames go to Kafka, and their commands come back to it."""

import asyncio
import logging
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import median_low
from typing import TypeAlias

from msgspec.structs import replace

from wattkeep.bus.headers import ORIGIN_HEADER
from wattkeep.bus.protocol import Bus
from wattkeep.bus.publisher import Publisher, open_publisher
from wattkeep.bus.reading import last_records, open_tail
from wattkeep.bus.records import Record
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.model.errors import InputError, RunError
from wattkeep.model.messages.commands import CapCommand, Command
from wattkeep.model.messages.frames import Frame, Origin
from wattkeep.services.embedded.loop import RateLimiter
from wattkeep.services.interfaces import Source, TickInput
from wattkeep.services.worker.partition_state import MAX_JUMP_S
from wattkeep.system.retry import reconnect_forever
from wattkeep.system.tasks import until_first_ends
from wattkeep.wire.codec import decode
from wattkeep.wire.signing import Signer, TrustedKeys

log = logging.getLogger(__name__)

_MAX_UNSENT = 900
_LAST_WAIT_S = 60.0
_FRAMES_COMPARED = 5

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
    stale: int = 0
    """Cap commands that came after a newer one. Hosts are given them, and take no notice."""
    lost_ticks: int = 0
    """Ticks whose frames were dropped during an outage of the brokers."""


async def first_free_tick(bus: Bus, topics: Topics) -> int:
    """The wall clock, or later if a fast run has left the topics ahead of it."""
    found: dict[TopicPartition, list[int]] = defaultdict(list)
    for record in await last_records(bus, topics.power, _FRAMES_COMPARED):
        with suppress(InputError):
            found[record.tp].append(decode(record.value).tick)
    # A stray frame far ahead of its neighbours has been refused, and takes up no tick.
    taken = (t for ticks in found.values() for t in ticks if t <= median_low(ticks) + MAX_JUMP_S)
    return max(int(time.time()), max(taken, default=0) + 1)


class SourcePublisher:
    """Faster than real time, the source keeps in step with a worker for as long as one answers.

    Otherwise a few milliseconds on the network would be many simulated seconds without control.
    """

    def __init__(
        self,
        bus: Bus,
        topics: Topics,
        source: Source,
        origin: Origin,
        to_samples: ToSamples | None = None,
        trusted: TrustedKeys | None = None,
        signer: Signer | None = None,
    ) -> None:
        """With `to_samples`, the frames go as samples, for a gateway to seal again.

        With `trusted`, only commands that one of those keys has signed are obeyed. The `signer`
        signs the source's orders.
        """
        self.traffic = Traffic()
        self._bus = bus
        self._topics = topics
        self._source = source
        self._origin = origin
        self._to_samples = to_samples
        self._trusted = trusted
        self._signer = signer
        self._unsent: deque[TickInput] = deque()
        self._to_send, self._all_sent = asyncio.Event(), asyncio.Event()
        self._answered = -1
        self._answer = asyncio.Event()
        self._answer.set()

    async def run(self, speed: float | None, on_tick: Callable[[int], None]) -> None:
        """Run until the source ends. Raises RunError."""
        async with open_tail(self._bus, self._topics.commands.tps) as commands:
            sending = reconnect_forever("telemetry", self._send)
            await until_first_ends(self._play(speed, on_tick), sending, self._obey(commands))

    async def _play(self, speed: float | None, on_tick: Callable[[int], None]) -> None:
        pace = RateLimiter(speed)
        async for given in self._source.ticks():
            if len(self._unsent) < _MAX_UNSENT:
                self._unsent.append(given)
            else:
                self.traffic.lost_ticks += 1
            self._all_sent.clear()
            self._to_send.set()
            self.traffic.ticks += 1
            on_tick(given.tick)
            # In real time the site runs on through an outage, and its frames are dropped.
            if speed != 1:
                await self._all_sent.wait()
                if self._answer.is_set():
                    await self._await_answer(given.tick)
            await pace.wait()
        try:
            await asyncio.wait_for(self._all_sent.wait(), _LAST_WAIT_S)
        except TimeoutError:
            unsent = len(self._unsent)
            raise RunError(f"{self._bus.name} did not take the last {unsent} ticks") from None

    async def _send(self) -> None:
        samples = self._topics.samples.values() if self._to_samples else ()
        await self._bus.ensure_topics([*self._topics.all, *samples])
        async with open_publisher(self._bus, self._topics, self._signer) as publisher:
            while True:
                while self._unsent:
                    given, now_ms = self._unsent[0], round(time.time() * 1000)
                    # Orders must reach their stage before what completes their tick.
                    await publisher.publish(replace(x, issued_ms=now_ms) for x in given.orders)
                    await self._publish(publisher, given.frames)
                    self._unsent.popleft()
                self._to_send.clear()
                self._all_sent.set()
                await self._to_send.wait()

    async def _publish(self, publisher: Publisher, frames: Sequence[Frame]) -> None:
        if self._to_samples is None:
            await publisher.publish(frames)
            self.traffic.frames += len(frames)
            return
        receipts: list[asyncio.Future[object]] = []
        for kind, payloads in self._to_samples(frames).items():
            tp = TopicPartition(self._topics.samples[kind].name, 0)
            receipts += await publisher.enqueue_raw(tp, payloads, {ORIGIN_HEADER: self._origin})
            self.traffic.samples += len(payloads)
        await publisher.confirm(receipts)

    async def _await_answer(self, tick: int) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._bus.config.grace_s + 1):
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
                    log.warning("%s is not obeyed: %.300r", record.source, str(error))
                continue
            if isinstance(command, Command) and command.origin is self._origin:
                self._source.obey(command)
                self.traffic.commands += 1
                if isinstance(command, CapCommand):
                    self.traffic.stale += command.tick < self._answered
                    self._answered = max(self._answered, command.tick)
                    self._answer.set()
