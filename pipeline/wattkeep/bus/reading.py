"""Ways to read any bus outside a group: from now on, or its newest records."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from wattkeep.bus.protocol import Bus, Reader
from wattkeep.bus.records import Record
from wattkeep.bus.topics import Topic, TopicPartition

_WAIT_MS = 1000


@asynccontextmanager
async def open_tail(
    bus: Bus, tps: Sequence[TopicPartition], positions: dict[TopicPartition, int] | None = None
) -> AsyncIterator[AsyncIterator[Record]]:
    """Every record of these partitions from now on.

    It keeps `positions` up to date. Given the same again, it goes on from there and misses nothing.
    """
    positions = {} if positions is None else positions
    async with bus.reader(tps, positions) as reader:
        yield _records(reader, positions)


async def _records(reader: Reader, positions: dict[TopicPartition, int]) -> AsyncIterator[Record]:
    while True:
        for columns in await reader.fetch(_WAIT_MS):
            for record in columns.records():
                positions[record.tp] = record.offset + 1
                yield record
                # Fetched records come without a pause, and control shares this loop.
                await asyncio.sleep(0)


async def until_quiet(records: AsyncIterator[Record], quiet_s: float) -> AsyncIterator[Record]:
    """It ends when none has come for so long, since a stuck consumer only sees a silence."""
    while True:
        try:
            async with asyncio.timeout(quiet_s):
                record = await anext(records)
        except TimeoutError:
            return
        yield record


async def last_records(bus: Bus, topic: Topic, count: int = 1) -> list[Record]:
    """Up to so many of the newest records of each partition."""
    found: list[Record] = []
    async with bus.log() as log:
        for tp in topic.tps:
            first, end = await log.bounds(tp)
            found += [each async for each in log.read(tp, max(first, end - count), end)]
    return found
