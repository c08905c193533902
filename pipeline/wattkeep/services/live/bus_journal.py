"""Keeps a copy of the bus on disk, so that a restart is a takeover like any other.

The stages then restore their snapshots, and replay what came after, as they do on Kafka.
1. Each write holds all that the bus gained since the last, at one instant. So whatever a crash
   leaves is a state that the bus was really in.
2. Nothing waits for a write but an operator's order. A disk that is slow or full costs no cap.
3. A tick's frames are written as they are sent, so a cut that reached a GPU is made again in the
   replay. A kill loses a tenth of a second at most, and a power cut about a second.
"""

import asyncio
import logging
import math
import time
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from pathlib import Path

from wattkeep.bus.memory import MemoryBus, Partition
from wattkeep.bus.records import Record
from wattkeep.bus.topics import STAGES, TopicPartition, Topics, partitions_of
from wattkeep.model.errors import RunError
from wattkeep.model.units import format_seconds
from wattkeep.store.journal import Change, Entry, Journal
from wattkeep.system.executor import SerialExecutor

log = logging.getLogger(__name__)

MOST_SET_BACK_S = 60.0
"""Stages decide no tick twice, so they wait for a clock that was set back. Not for longer."""
_WRITE_S, _SYNC_S, _PATIENCE_S = 0.1, 0.9, 5.0
_RESULTS_KEPT_S = 3600.0
"""A sink that is down for longer loses results."""
_SAMPLES_KEPT_S = 20.0
_SNAPSHOTS_SPANNED = 4
_CATCH_UP_S = 60.0


class BusJournal:
    def __init__(self, bus: MemoryBus, topics: Topics, folder: Path) -> None:
        self._bus, self._topics, self._journal = bus, topics, Journal(folder)
        # Commands are not among them: one from before a restart must never be obeyed after it.
        kept = topics.power, topics.nic, topics.site_log, topics.results, topics.snapshots
        self._written = dict.fromkeys(partitions_of([*kept, topics.dead_letters]), 0)
        """For each partition, the offset after the last on disk."""
        self._topic_names = {tp.topic for tp in self._written}
        self._executor, self._turn = SerialExecutor(), asyncio.Lock()

    async def load(self, max_bytes: int) -> None:
        """Make the topics, and fill them. They keep `max_bytes` between them, beside the snapshots.

        Raises InputError or RunError.
        """
        bus, topics = self._bus, self._topics
        await bus.ensure_topics([*topics.all, *topics.samples.values()])
        stored = self._journal.open(names := list(map(_stored_name, self._written)))
        newest_ms = max(
            (each.time_ms for entries in stored.values() for each in entries), default=0
        )
        if (ahead_s := newest_ms / 1000 - time.time()) > MOST_SET_BACK_S:
            stored = {name: [] for name in names}
            log.error(
                "The clock is %s behind the stored state, which is now %s. Orders, open alerts and "
                "calibration start afresh: check the clock, and give any order again",
                *(format_seconds(round(ahead_s)), self._journal.start_afresh(names).name),
            )
        for tp in self._written:
            partition = bus.partition(tp)
            share = 2 if tp.topic == topics.results.name else 2 * (len(topics.stages) + 1)
            partition.max_bytes = min(partition.max_bytes, max_bytes // share)
            for each in stored[_stored_name(tp)]:
                partition.add(
                    Record(tp, each.offset, each.value, each.headers, each.time_ms), each.key
                )
            self._written[tp] = partition.end
        # All of it is then replayed for its state and its results, and commands nothing.
        bus.committed[STAGES] = {tp: end for tp in topics.stages if (end := self._written[tp])}
        # What was loaded may be older than any retention, and must be read before it goes.
        bus.retention_s = dict.fromkeys(self._topic_names, math.inf)
        bus.retention_s |= {topic.name: _SAMPLES_KEPT_S for topic in topics.samples.values()}

    async def follow(self, report: Callable[[str | None], None]) -> None:
        """Write until cancelled. `report` is told why the disk fails, or None."""
        began_s = synced_s = time.monotonic()
        while True:
            if not self._is_behind():
                await self._bus.wait_for_change(self._topic_names, 2 * _SYNC_S)
            now_s = time.monotonic()
            if now_s > began_s + _CATCH_UP_S:
                began_s = math.inf
                self._begin_to_expire()
            try:
                await self.write(sync := now_s >= synced_s + _SYNC_S)
            except RunError as error:
                report(str(error))
                await asyncio.sleep(_SYNC_S)
            else:
                report(None)
                synced_s = now_s if sync else synced_s
                await asyncio.sleep(_WRITE_S)

    async def write(self, sync: bool = True) -> None:
        """Returns once all that has been sent is on disk. Raises RunError."""
        async with self._turn:
            partitions = {tp: self._bus.partition(tp) for tp in self._written}
            ends = {tp: each.end for tp, each in partitions.items()}
            changes = [
                _change(tp, each, self._written[tp])
                for tp, each in partitions.items()
                if each.end > self._written[tp]
            ]
            try:
                write = partial(self._journal.write, changes, sync)
                await self._executor.run(write, time.monotonic() + _PATIENCE_S)
            except TimeoutError:
                raise RunError(
                    f"the disk has not answered for {_PATIENCE_S:g} s; check it"
                ) from None
            self._written = ends

    def close(self) -> None:
        if not self._executor.busy:
            self._journal.close()

    def _is_behind(self) -> bool:
        return any(self._bus.partition(tp).end > end for tp, end in self._written.items())

    def _begin_to_expire(self) -> None:
        bus, topics = self._bus, self._topics
        inputs = topics.power, topics.nic, topics.site_log
        bus.retention_s |= {
            each.name: _SNAPSHOTS_SPANNED * max(bus.config.snapshot_s, 30) for each in inputs
        }
        bus.retention_s |= {
            each.name: _RESULTS_KEPT_S for each in (topics.results, topics.dead_letters)
        }


def _stored_name(tp: TopicPartition) -> tuple[str, int]:
    """Without the prefix, which may be changed."""
    return tp.topic.rpartition(".")[2], tp.partition


def _change(tp: TopicPartition, partition: Partition, written: int) -> Change:
    records, keys = partition.records, {each.offset: key for key, each in partition.by_key.items()}
    new = records[bisect_left(records, written, key=attrgetter("offset")) :]
    entries = [Entry(r.offset, keys.get(r.offset), r.time_ms, r.headers, r.value) for r in new]
    return Change(*_stored_name(tp), records[0].offset, entries)
