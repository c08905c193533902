"""The stages of one worker, for as long as one connection to the bus lasts.

For each record, in this order:

1. Bring its partition's state up to it: restore the newest snapshot, and replay the log from there.
   A record that the state has seen is skipped. So it does not matter where a consumer starts.
2. Push it. What is refused goes to the dead-letter topic, and work goes on.
3. Enqueue the outputs and go on, so that a tick's many frames share round trips to the brokers.
   Only a cap command is given a moment to leave, before the slow half of its tick is worked out.
   A burst of history, as at a minute's end, waits for the lull, or the partition's next record.
4. Once the brokers hold what was enqueued, acknowledge it. Store a snapshot only once they hold
   all that came before it, history included. A crash then repeats work, and never skips it.
"""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cache, partial

from wattkeep.bus.headers import DOMAIN_STAGE
from wattkeep.bus.log_watch import LogWatch
from wattkeep.bus.protocol import Bus, Log
from wattkeep.bus.publisher import Publisher
from wattkeep.bus.records import Record
from wattkeep.bus.snapshot_store import SnapshotStore
from wattkeep.bus.topics import STAGES, TopicPartition
from wattkeep.model.errors import InputError, RunError
from wattkeep.model.messages.commands import CapCommand, Receipt
from wattkeep.model.messages.frames import Message
from wattkeep.model.messages.results import Table
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.worker.dispatch import Dispatch
from wattkeep.services.worker.lull import Lull
from wattkeep.services.worker.partition_state import PartitionState, WorkerContext
from wattkeep.services.worker.recovery import restore
from wattkeep.services.worker.stalls import Stalls
from wattkeep.system.tasks import until_first_ends
from wattkeep.wire.site_config import setup_id
from wattkeep.wire.snapshots import seal_snapshot

log = logging.getLogger(__name__)

_PACE_S = 0.1
_PACKING_S = 0.01
_BURST_TABLES = 100
"""A record's tables wait for the lull if there are so many. Fewer delay a command by little."""


class StageHost:
    def __init__(
        self,
        bus: Bus,
        context: WorkerContext,
        publisher: Publisher,
        metrics: ServiceMetrics,
        stalls: Stalls,
        logs: LogWatch,
        released: dict[TopicPartition, PartitionState],
    ) -> None:
        """The state of a revoked partition is left in `released`, in case its snapshot is lost."""
        self._logs, self._released = logs, released
        self.states: dict[TopicPartition, PartitionState] = {}
        self.assigned: Collection[TopicPartition] = ()
        self._bus, self._context = bus, context
        self._publisher, self._metrics, self._stalls = publisher, metrics, stalls
        self._dispatch = Dispatch(publisher, metrics)
        self._locks: dict[TopicPartition, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._stores = {
            at: SnapshotStore(context.topics.snapshot_partition(at)) for at in context.topics.stages
        }
        self._records_of = cache(lambda tp: metrics.records.labels(str(tp)))
        self._lull = Lull(bus.config.snapshot_s)
        self._snapshot_due_s: dict[TopicPartition, float] = {}
        self._unpacked: set[TopicPartition] = set()
        self._history: dict[TopicPartition, tuple[PartitionState, Record, list[Message]]] = {}
        """The tables that wait, with the stage and the record that made them."""
        self._unsaved: dict[TopicPartition, bytes] = {}
        self._packed_ahead: dict[TopicPartition, tuple[int, bytes]] = {}
        """An empty stage's first snapshot, and the offset that it is for. Packed after that record,
        it would hold up the first command. Stored before, it could displace another worker's."""
        self._to_save, self._newly_assigned = asyncio.Event(), asyncio.Event()
        self._saving = asyncio.Lock()
        self._leaving = False

    async def run(self, settled: Callable[[], bool]) -> None:
        """Do the background work. `settled` is false during a rebalance. Raises RunError."""
        try:
            jobs = self._dispatch.confirm(), self._recover(), self._pace(settled)
            in_lulls = self._send_history_when_idle(), self._snapshot_when_idle()
            await until_first_ends(*jobs, *in_lulls, self._save())
        finally:
            self.assign(())

    def assign(self, tps: Collection[TopicPartition]) -> None:
        """Forget the partitions that went to another worker, and take up the new ones."""
        for tp in set(self.assigned) - set(tps):
            if state := self.states.pop(tp, None):
                self._released[tp] = state
            self._unpacked.discard(tp)
            self._history.pop(tp, None)
            self._unsaved.pop(tp, None)
            self._packed_ahead.pop(tp, None)
            self._metrics.forget(str(tp))
        self.assigned = [tp for tp in self._context.topics.stages if tp in tps]
        self._newly_assigned.set()

    async def take(self, record: Record, acknowledge: Callable[[], object]) -> None:
        """Process one record, after any that its partition has missed. Raises RunError."""
        tp = record.tp
        async with self._locks[tp]:
            if tp not in self.assigned or self._leaving:
                return
            state = self.states.get(tp)
            if state is None or (state.next_offset or 0) < record.offset:
                async with self._bus.log() as bus_log:
                    state = await self._catch_up(tp, bus_log, record.offset)
            if state.next_offset is None or record.offset >= state.next_offset:
                await self._step(state, record, commanding=not self._stalls.in_doubt())
            await self._dispatch.after(acknowledge)

    async def hand_over(self) -> None:
        """Take no more records, and store a snapshot of every partition. Raises RunError."""
        self._leaving = True
        for tp in self.assigned:
            async with self._locks[tp]:
                await self._send_history(tp)
                if (state := self.states.get(tp)) and state.next_offset is not None:
                    await self._dispatch.after(partial(self._keep, state, state.pack(True)))
        confirmed = asyncio.Event()
        await self._dispatch.after(confirmed.set)
        await confirmed.wait()
        await self._save_all()

    async def _recover(self) -> None:
        """Restore assigned partitions at once, so that the no-data alert fires with no record."""
        while await self._newly_assigned.wait():
            self._newly_assigned.clear()
            async with self._bus.log(STAGES) as bus_log:
                for tp in self.assigned:
                    async with self._locks[tp]:
                        committed = await bus_log.committed(tp)
                        state = await self._catch_up(tp, bus_log, committed)
                        # Other services read the origin and newest tick from the site stage's.
                        if state.next_offset is None and tp != self._context.topics.stages[0]:
                            first, _ = await bus_log.bounds(tp)
                            start = max(first, committed or 0)
                            self._packed_ahead[tp] = start, state.pack_before(start)

    async def _catch_up(self, tp: TopicPartition, bus_log: Log, upto: int | None) -> PartitionState:
        held = state = self.states.get(tp)
        if held and (held.next_offset or 0) >= (upto or 0):
            return held
        began_s = time.monotonic()
        stored = await restore(self._context, tp, self._stores[tp], bus_log)
        if stored and not (held and (held.next_offset or 0) >= (stored.next_offset or 0)):
            state = stored
            self._metrics.takeovers.inc()
        if state is None:
            # Before starting empty, make sure that the snapshots were not lost a moment ago.
            await self._logs.confirm(bus_log)
            state = PartitionState(self._context, tp)
        # What another worker may have decided already is decided again with the same set-up.
        if state.handed_over:
            state.adopt_own_setup()
        due_s = began_s + self._bus.config.snapshot_s
        self._snapshot_due_s[tp] = due_s if state is stored else -math.inf
        replayed = 0
        if state.next_offset is not None and upto is not None:
            upto = min(upto, (await bus_log.ends([tp]))[tp])
            async for record in bus_log.read(tp, state.next_offset, upto):
                await self._step(state, record, commanding=False)
                replayed += 1
            state.next_offset = max(state.next_offset, upto)
        self._adopt(state)
        # Readers take the set-up from the snapshots, so a new one must not wait for its turn.
        if state.is_of_another_site or state.stage.pending_config:
            self._snapshot_due_s[tp] = -math.inf
        if state is stored:
            took_s = time.monotonic() - began_s
            log.info("Restored %s, and replayed %d records, in %.1f s", tp, replayed, took_s)
        return state

    def _adopt(self, state: PartitionState) -> None:
        if reason := state.adopt_own_setup():
            log.warning("%s keeps set-up %s, %s", state.tp, setup_id(state.latest_setup), reason)
        if state.tp in self.assigned:
            self.states[state.tp] = state
            self._metrics.follow_age(
                str(state.tp),
                lambda: math.nan if state.newest is None else time.time() - state.newest - 1,
            )

    async def _step(self, state: PartitionState, record: Record, commanding: bool) -> None:
        await self._send_history(state.tp)
        now_s = time.monotonic()
        self._records_of(state.tp).inc()
        outputs = await self._or_refuse(record, partial(state.begin, record, now_s, time.time()))
        if state.is_half_done:
            commands = [each for each in outputs if isinstance(each, CapCommand)]
            outputs = [each for each in outputs if not isinstance(each, CapCommand)]
            try:
                await self._dispatch.send_and_flush(state, record, commands, commanding)
            finally:
                outputs += await self._or_refuse(record, state.conclude)
        tables: list[Message] = [each for each in outputs if isinstance(each, Table)]
        if (
            len(tables) >= _BURST_TABLES
            and state.name == DOMAIN_STAGE
            and state.tp in self.assigned
        ):
            self._history[state.tp] = state, record, tables
            outputs = [each for each in outputs if not isinstance(each, Table)]
        await self._dispatch.send(state, record, outputs, commanding)
        # An order must outlive the log's retention, even if no record ever follows it.
        ordered = bool(outputs) and isinstance(outputs[0], Receipt) and not outputs[0].refusal
        self._unpacked.add(state.tp)
        start, packed = self._packed_ahead.pop(state.tp, (None, b""))
        if start == record.offset == state.began_at and not ordered:
            self._snapshot_due_s[state.tp] = now_s + self._bus.config.snapshot_s
            await self._dispatch.after(partial(self._keep, state, packed))
        elif ordered or now_s >= self._snapshot_due_s[state.tp] + self._lull.longest_wait_s:
            await self._pack(state)
        self._lull.worked(now_s, time.monotonic())

    async def _send_history(self, tp: TopicPartition) -> None:
        if waiting := self._history.pop(tp, None):
            await self._dispatch.send(*waiting, commanding=False)

    async def _send_history_when_idle(self) -> None:
        while True:
            await asyncio.sleep(_PACE_S / 2)
            while self._history and self._lull.is_idle(time.monotonic()):
                async with self._locks[tp := next(iter(self._history))]:
                    await self._send_history(tp)
                await asyncio.sleep(0)

    async def _or_refuse(self, record: Record, work: Callable[[], list[Message]]) -> list[Message]:
        try:
            return work()
        except InputError as error:
            await self._dispatch.refuse(record, str(error))
        except Exception as error:
            log.exception("a stage failed on a record; this is a bug in wattkeep")
            await self._dispatch.refuse(record, f"a stage failed: {error!r}")
        return []

    async def _snapshot_when_idle(self) -> None:
        """A few small ones at a time, or one large one, and only once the last are stored."""
        while True:
            await asyncio.sleep(_PACE_S)
            until_s = time.monotonic() + _PACKING_S
            due_s = {tp: self._snapshot_due_s[tp] for tp in self.states.keys() & self._unpacked}
            for tp in () if self._saving.locked() else sorted(due_s, key=due_s.__getitem__):
                now_s = time.monotonic()
                if self._leaving or now_s > until_s or not self._lull.suits(now_s, due_s[tp]):
                    break
                async with self._locks[tp]:
                    if state := self.states.get(tp):
                        await self._pack(state)

    async def _pack(self, state: PartitionState) -> None:
        await self._send_history(state.tp)
        self._snapshot_due_s[state.tp] = time.monotonic() + self._bus.config.snapshot_s
        self._unpacked.discard(state.tp)
        await self._dispatch.after(partial(self._keep, state, state.pack()))

    def _keep(self, state: PartitionState, packed: bytes) -> None:
        if state.tp in self.assigned and not self._stalls.in_doubt():
            self._unsaved[state.tp] = packed
            self._to_save.set()

    async def _save(self) -> None:
        while await self._to_save.wait():
            self._to_save.clear()
            await self._save_all()

    async def _save_all(self) -> None:
        async with self._saving:
            while self._unsaved:
                tp = next(iter(self._unsaved))
                snapshot = await asyncio.to_thread(seal_snapshot, self._unsaved.pop(tp))
                try:
                    await self._stores[tp].put(self._publisher, snapshot)
                except RunError as error:
                    log.warning("%s has no new snapshot: %s", tp, error)
                    self._metrics.dropped.labels("snapshot").inc()
                    continue
                if state := self.states.get(tp):
                    state.began_at = None
                self._metrics.snapshot_time.labels(str(tp)).set_to_current_time()
                self._metrics.snapshot_bytes.labels(str(tp)).set(len(snapshot))

    async def _pace(self, settled: Callable[[], bool]) -> None:
        site_log, listening_s = self._context.topics.stages[0], time.monotonic()
        while True:
            await asyncio.sleep(_PACE_S)
            state, now_s = self.states.get(site_log), time.monotonic()
            if (
                not (state and state.timer and settled())
                or self._stalls.in_doubt()
                or self._leaving
            ):
                continue
            # The domains were not silent while this worker was stalled or cut off, so restart their
            # timers.
            if now_s - listening_s > self._bus.config.grace_s:
                state.timer.begin_waiting(now_s)
            listening_s = now_s
            if deadline := state.deadline(now_s, time.time()):
                await self._publisher.publish([deadline])
