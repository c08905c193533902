"""Feeds sinks from the results topic, so that control never waits for one.

A feed stores its place only once its sinks can lose nothing from before it. A sink that is slow
or down holds the feed back, and the results wait in Kafka, not in memory.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from wattkeep.bus.log_watch import LogWatch
from wattkeep.bus.protocol import Bus, Log, Membership
from wattkeep.bus.publisher import Publisher, open_publisher
from wattkeep.bus.records import Record
from wattkeep.bus.snapshot_store import SnapshotStore
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.model.errors import InputError, RunError
from wattkeep.model.messages.frames import Origin
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.worker.sink_dispatch import SinkDispatch, SinksFor
from wattkeep.services.worker.stalls import Stalls
from wattkeep.system.tasks import until_first_ends, with_graceful_shutdown
from wattkeep.wire.checkpoints import Checkpoint, open_checkpoint, seal_checkpoint

log = logging.getLogger(__name__)

_CHECKPOINT_S = 1.0
_COPY_S = 0.5
_CHECKPOINT_BYTES_PER_S = 100_000
_MAX_WAITING = 50_000
_QUIET_S = 0.3
_DRAIN_S = 1.5
_SHUTDOWN_S = 3.0


class SinkFeed:
    """One consumer group. Of all the workers, one feeds its sinks at a time."""

    def __init__(
        self,
        group: str,
        sinks_for: SinksFor,
        lease_s: int | None,
        metrics: ServiceMetrics,
        stalls: Stalls,
    ) -> None:
        self.group = group
        self._sinks_for, self._lease_s = sinks_for, lease_s
        self._metrics, self._stalls = metrics, stalls
        self._stored = b""
        """The last checkpoint that this worker stored, unless another has stored since."""
        self._copied = b""
        """The last that it saw while it stood by."""

    async def try_sinks(self) -> None:
        """So that a wrong set-up shows at once, whoever's turn it is. Raises RunError."""
        for sink in self._sinks_for(Origin.LIVE):
            try:
                await sink.start()
            finally:
                await sink.let_go()

    async def run(self, bus: Bus, topics: Topics, logs: LogWatch) -> None:
        """Join the group, and feed the sinks whenever it is this worker's turn. Raises RunError."""
        store = SnapshotStore(topics.snapshot_partition(self.group))
        await bus.ensure_topics([topics.results, topics.snapshots, topics.dead_letters])
        async with (
            open_publisher(bus, topics) as publisher,
            bus.log(self.group) as bus_log,
        ):
            # A copy may be a moment old, so the worker that fed is first given time to come back.
            await _store_if_lost(store, self._stored, publisher, bus_log)
            await logs.begin_again(bus_log, store.tp)
            await _store_if_lost(store, self._copied, publisher, bus_log)
            async with bus.membership(topics.results, self.group) as membership:
                turns = self._take_turns(topics, publisher, membership, bus_log, logs)
                await until_first_ends(turns, logs.follow(bus_log))

    def _remember(self, checkpoint: bytes) -> None:
        self._stored = checkpoint

    async def _stand_by(self, topics: Topics, bus_log: Log) -> None:
        """Keep a copy of the checkpoint. After a loss, this worker may be the first to be back."""
        store, copied_to = SnapshotStore(topics.snapshot_partition(self.group)), 0
        while True:
            await asyncio.sleep(_COPY_S)
            # Brokers that do not answer are no reason to leave the group.
            with suppress(RunError):
                if (end := (await bus_log.ends([store.tp]))[store.tp]) > copied_to:
                    self._copied, copied_to = await anext(store.newest_first(bus_log), b""), end
                    self._stored = self._stored if self._stored == self._copied else b""

    async def _take_turns(
        self,
        topics: Topics,
        publisher: Publisher,
        membership: Membership,
        bus_log: Log,
        logs: LogWatch,
    ) -> None:
        while True:
            self._metrics.trouble(self.group, None)
            await until_first_ends(membership.wait_for_turn(), self._stand_by(topics, bus_log))
            # A group can form on an empty cluster before anything else has shown the loss.
            await logs.confirm(bus_log)
            with membership.turn():
                turn = self._turn(topics, publisher, membership, bus_log)
                await until_first_ends(turn, membership.revoked.wait())
            while self._stalls.in_doubt():  # noqa: ASYNC110 - It ends by the clock.
                await asyncio.sleep(_QUIET_S)

    async def _turn(
        self, topics: Topics, publisher: Publisher, membership: Membership, bus_log: Log
    ) -> None:
        store, results = (
            SnapshotStore(topics.snapshot_partition(self.group)),
            TopicPartition(topics.results.name, 0),
        )
        kept = await _where_to_go_on(store, results, bus_log)
        try:
            async with SinkDispatch(self._sinks_for, self._lease_s, kept) as delivery:
                await delivery.resume()
                membership.seek(kept.next_offset)
                parts = delivery, store, publisher, membership, self._metrics, self._stalls
                turn = _Turn(self.group, kept.committed, *parts, self._remember)
                work = until_first_ends(turn.feed(), turn.measure(bus_log, results))
                await with_graceful_shutdown(work, turn.shut_down, _SHUTDOWN_S)
        finally:
            self._metrics.forget(self.group)


async def _store_if_lost(
    store: SnapshotStore, checkpoint: bytes, publisher: Publisher, bus_log: Log
) -> None:
    """Store it again if the bus has lost all checkpoints, so that paged alerts resolve."""
    if checkpoint and not (await bus_log.ends([store.tp]))[store.tp]:
        await store.put(publisher, checkpoint)


async def _where_to_go_on(
    store: SnapshotStore, results: TopicPartition, bus_log: Log
) -> Checkpoint:
    (first, end), committed = await bus_log.bounds(results), await bus_log.committed(results)
    kept = Checkpoint(first if committed is None else committed, committed or 0)
    async for stored in store.newest_first(bus_log):
        try:
            kept = open_checkpoint(stored)
            break
        except InputError as error:
            log.error("%s: a checkpoint is passed over: %s", store.tp, error)
    if committed is not None and committed < kept.committed:
        log.info("The group's offset was set back, so %s is read again from %d", results, committed)
        kept.next_offset, kept.committed, kept.marks = committed, committed, {}
    if kept.next_offset > end:
        kept.next_offset, kept.committed = first, 0
    return kept


@dataclass
class _Turn:
    group: str
    committed: int
    delivery: SinkDispatch
    store: SnapshotStore
    publisher: Publisher
    membership: Membership
    metrics: ServiceMetrics
    stalls: Stalls
    on_stored: Callable[[bytes], None]

    def __post_init__(self) -> None:
        self._stalls_before = self.stalls.count
        self._due_s = self._allowed_s = self._busy_s = time.monotonic()
        self._stored = b""
        self._storing = asyncio.Lock()

    async def feed(self) -> None:
        """Returns after a stall, since another worker may have gone on from here."""
        while True:
            for record in await self.membership.fetch():
                if self._stalled():
                    return
                await self._take(record)
                if self._waiting() > _MAX_WAITING:
                    await self._store()
                # Fetched records come without a pause, and control may share this loop.
                await asyncio.sleep(0)
            if self._stalled():
                return
            is_asked = any(sink.unsettled for sink in self.delivery.sinks)
            if time.monotonic() >= (self._allowed_s if is_asked else self._due_s):
                await self._store()

    async def measure(self, bus_log: Log, results: TopicPartition) -> None:
        metrics, counted = self.metrics, {"sink_full": 0, "sink_rejected": 0}
        while True:
            sinks = self.delivery.sinks
            counts = sum(sink.dropped for sink in sinks), sum(sink.rejected for sink in sinks)
            for reason, count in zip(list(counted), counts, strict=True):
                metrics.dropped.labels(reason).inc(count - counted[reason])
                counted[reason] = count
            metrics.waiting.labels(self.group).set(self._waiting())
            _, end = await bus_log.bounds(results)
            metrics.lag.labels(self.group).set(max(end - self.delivery.next_offset, 0))
            await asyncio.sleep(_CHECKPOINT_S)

    async def shut_down(self) -> None:
        """Stop the sinks. What they cannot deliver at once is left to the next worker."""
        self._busy_s = time.monotonic()
        until_s = self._busy_s + _DRAIN_S
        while (now_s := time.monotonic()) < until_s:
            if now_s > self._busy_s + _QUIET_S and not self._waiting():
                break
            await asyncio.sleep(_QUIET_S / 10)
        await self._store()

    def _stalled(self) -> bool:
        return self.stalls.in_doubt() or self.stalls.count > self._stalls_before

    def _waiting(self) -> int:
        return sum(sink.waiting for sink in self.delivery.sinks)

    async def _take(self, record: Record) -> None:
        self._busy_s = time.monotonic()
        self.metrics.records.labels(self.group).inc()
        if (expired := record.offset - self.delivery.next_offset) > 0:
            log.warning("%d results ran out unread; raise kafka.retention_s", expired)
            self.metrics.dropped.labels("sink_expired").inc(expired)
        try:
            if not await self.delivery.take(record):
                self.metrics.dropped.labels("repeat").inc()
            return
        except RunError:
            raise
        except InputError as error:
            cause = str(error)
        except Exception as error:
            log.exception("a sink failed on a result; this is a bug in wattkeep")
            cause = f"a sink failed: {error!r}"
        self.metrics.dropped.labels("dead_letter").inc()
        await self.publisher.dead_letter(record, cause)
        self.delivery.next_offset = record.offset + 1

    async def _store(self) -> None:
        async with self._storing:
            kept = await self.delivery.checkpoint(self.committed)
            sealed = seal_checkpoint(kept)
            if sealed != self._stored and not self._stalled():
                await self.store.put(self.publisher, sealed)
                self._stored = sealed
                self.on_stored(sealed)
                for sink in () if self._stalled() else self.delivery.sinks:
                    sink.stored()
                # The group's offset is for Kafka's own tools, to show the lag or to set it back.
                if await self.membership.commit(kept.next_offset):
                    self.committed = kept.next_offset
            self._allowed_s = time.monotonic() + len(sealed) / _CHECKPOINT_BYTES_PER_S
            self._due_s = max(self._allowed_s, time.monotonic() + _CHECKPOINT_S)
