"""The agent's two ties to Kafka. Each mends itself, and nothing else ever waits for either."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterable

from wattkeep.agent.gpu import back_off_s
from wattkeep.agent.summary import Summary
from wattkeep.bus.kafka.cluster import ensure_topics
from wattkeep.bus.kafka.publisher import open_publisher
from wattkeep.bus.kafka.readers import Record, open_partitions, until_quiet
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.model.errors import InputError, RunError
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.deployment.file import KafkaConfig

log = logging.getLogger(__name__)

_SOUND_S = 120.0
"""A session that lasted this long had worked, so its end begins a new outage."""


class BusConnection:
    def __init__(self, config: KafkaConfig, topics: Topics, room: int, summary: Summary) -> None:
        """`room` is how many messages of telemetry may wait. The oldest give way."""
        self._config, self._topics, self._summary = config, topics, summary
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
                await ensure_topics(self._config, [topics.commands, topics.seats])
                is_first = not positions
                async with open_partitions(self._config, tps, positions) as records:
                    if is_first:
                        log.info("Listening to %s", topics.commands.name)
                    async for record in until_quiet(records, quiet_s):
                        hear(record)

        await _again_and_again("No commands", session)

    async def report(self) -> None:
        topic, headers = self._topics.samples["rack"], {"origin": Origin.LIVE.value}

        async def session() -> None:
            await ensure_topics(self._config, [topic])
            async with open_publisher(self._config, self._topics) as publisher:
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

        await _again_and_again("No telemetry", session)


async def _again_and_again(outcome: str, session: Callable[[], Awaitable[None]]) -> None:
    failures = 0
    while True:
        began = time.monotonic()
        try:
            await session()
        # Secrets are read for each connection, and their files can be away for a moment.
        except (RunError, InputError) as error:
            failures = 1 if time.monotonic() - began > _SOUND_S else failures + 1
            if failures.bit_count() == 1:
                log.warning("%s for now: %s", outcome, error)
        await asyncio.sleep(back_off_s(failures))
