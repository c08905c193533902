"""The agent's consumer and producer. Each reconnects by itself, and nothing waits for either."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Collection, Iterable

from wattkeep.agent.summary import Summary
from wattkeep.bus.protocol import Bus
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.reading import open_tail, until_quiet
from wattkeep.bus.records import Record
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.model.errors import RunError
from wattkeep.model.messages.frames import Origin
from wattkeep.system.retry import reconnect_forever

log = logging.getLogger(__name__)


# Thousands of agents share the brokers, so they retry more slowly than a worker.
_LONGEST_WAIT_S = 8.0


class BusConnection:
    def __init__(self, bus: Bus, topics: Topics, room: int, summary: Summary) -> None:
        """`room` is how many messages of telemetry may wait. The oldest give way."""
        self._bus, self._topics, self._summary = bus, topics, summary
        self._waiting: deque[bytes] = deque(maxlen=room)
        self._news = asyncio.Event()

    def send(self, lines: Iterable[str | None]) -> None:
        if text := "\n".join(filter(None, lines)):
            self._summary.telemetry_dropped += len(self._waiting) == self._waiting.maxlen
            self._waiting.append(text.encode())
            self._news.set()

    async def listen(
        self, domains: Collection[int], hear: Callable[[Record], None], quiet_s: float
    ) -> None:
        """It connects anew whenever it has heard nothing for `quiet_s`."""
        topics = self._topics
        seats = {
            TopicPartition(topics.seats.name, topics.partition_of(domain)) for domain in domains
        }
        tps = [TopicPartition(topics.commands.name, 0), *sorted(seats)]

        async def session() -> None:
            positions: dict[TopicPartition, int] = {}
            while True:
                await self._bus.ensure_topics([topics.commands, topics.seats])
                is_first = not positions
                async with open_tail(self._bus, tps, positions) as records:
                    if is_first:
                        log.info("Listening to %s", topics.commands.name)
                    async for record in until_quiet(records, quiet_s):
                        hear(record)

        await reconnect_forever("No commands for now", session, longest_s=_LONGEST_WAIT_S)

    async def report(self) -> None:
        topic, headers = self._topics.samples["rack"], {"origin": Origin.LIVE.value}

        async def session() -> None:
            await self._bus.ensure_topics([topic])
            async with open_publisher(self._bus, self._topics) as publisher:
                while await self._news.wait():
                    self._news.clear()
                    batch = list(self._waiting)
                    self._waiting.clear()
                    try:
                        receipts = await publisher.enqueue_raw(
                            TopicPartition(topic.name, 0), batch, headers
                        )
                        await publisher.confirm(receipts)
                    except RunError:
                        self._summary.telemetry_dropped += len(batch)
                        raise

        await reconnect_forever("No telemetry for now", session, longest_s=_LONGEST_WAIT_S)
