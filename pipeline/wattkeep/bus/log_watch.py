"""Notices that a topic is gone or has been made again, which no consumer is told.

The end of a partition never moves back, so one that does is another log under the same name.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from wattkeep.bus.protocol import Log
from wattkeep.bus.topics import Topic, TopicPartition, partitions_of
from wattkeep.model.errors import RunError

_ANSWER_S = 3.0
_POLL_S = 0.5
_REFILL_S = 10.0


class LogWatch:
    """One watch outlives many connections, since it compares the end offsets that they saw."""

    def __init__(self, topics: Sequence[Topic]) -> None:
        self._tps = partitions_of(topics)
        self._ends: dict[TopicPartition, int] = {}

    async def ends(self, log: Log) -> dict[TopicPartition, int] | None:
        """None if the brokers do not answer. Raises RunError if a log has been lost."""
        before, ends, names = self._ends, None, None
        with suppress(TimeoutError, RunError):
            # Not `wait_for`, which can swallow a cancellation and so keep a worker from stopping.
            async with asyncio.timeout(_ANSWER_S):
                ends = await log.ends(self._tps)
        if ends is None:
            with suppress(TimeoutError, RunError):
                async with asyncio.timeout(_ANSWER_S):
                    names = await log.topic_names()
            lost = [tp for tp in self._tps if names is not None and tp.topic not in names]
        else:
            lost = [tp for tp, end in ends.items() if end < before.get(tp, 0)]
        if lost:
            raise RunError(f"topic {lost[0].topic} has been deleted, or has lost its records")
        self._ends = ends or before
        return ends

    async def confirm(self, log: Log) -> None:
        """Raises RunError unless every log is known to be whole."""
        if await self.ends(log) is None:
            raise RunError("the brokers do not answer")

    async def follow(self, log: Log) -> None:
        """Raises RunError when a log has been lost."""
        while True:
            await self.ends(log)
            await asyncio.sleep(_POLL_S)

    async def begin_again(self, log: Log, store: TopicPartition) -> None:
        """Accept the logs as they now are. Raises RunError.

        If `store` has lost its snapshots, it first gives another worker time to store its own.
        """
        if self._ends.get(store):
            with suppress(TimeoutError):
                async with asyncio.timeout(_REFILL_S):
                    while not (await log.ends([store]))[store]:  # noqa: ASYNC110 - Kafka has no event.
                        await asyncio.sleep(_POLL_S)
        self._ends = await log.ends(self._tps)
