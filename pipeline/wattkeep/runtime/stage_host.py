"""The stages of one worker, for as long as one connection to Kafka lasts.

For each record, in this order:

1. Bring its partition's seat up to it: restore the newest snapshot, and replay the log from there.
   A record that the seat has had is skipped. So it does not matter where a consumer starts.
2. Push it. What is refused goes to the dead-letter topic, and work goes on.
3. Enqueue the outputs and go on, so that a tick's many frames share round trips to the brokers.
   Only a cap command is given a moment to leave, before the slow half of its tick is worked out.
4. Once the brokers hold the outputs, acknowledge it, and store any snapshot that was taken after
   it. A crash then repeats work, and never skips it.
"""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial

from wattkeep.model.commands import CapCommand, Receipt
from wattkeep.model.deployment import KafkaConfig
from wattkeep.model.errors import InputError, RunError
from wattkeep.model.frames import Message
from wattkeep.runtime.dispatch import Dispatch
from wattkeep.runtime.meters import Meters
from wattkeep.runtime.recovery import restore
from wattkeep.runtime.seat import Seat, Seating
from wattkeep.runtime.stalls import Stalls
from wattkeep.runtime.tasks import until_first_ends
from wattkeep.transport.log_watch import LogWatch
from wattkeep.transport.publisher import Publisher
from wattkeep.transport.readers import Log, Record, open_log
from wattkeep.transport.shelves import Shelf
from wattkeep.transport.topics import STAGES, Place
from wattkeep.wire.setup import setup_id
from wattkeep.wire.snapshots import seal_snapshot

log = logging.getLogger(__name__)

_PACE_S = 0.1
# A snapshot waits this long for a lull between ticks, in which packing it delays no command.
_LULL_S, _LULL_WAIT_S = 0.15, 3.0


class StageHost:
    def __init__(
        self,
        config: KafkaConfig,
        seating: Seating,
        publisher: Publisher,
        meters: Meters,
        stalls: Stalls,
        logs: LogWatch,
        released: dict[Place, Seat],
    ) -> None:
        """Each seat that it lets go is left in `released`, in case Kafka has lost its snapshot."""
        self._logs, self._released = logs, released
        self.seats: dict[Place, Seat] = {}
        self.assigned: Collection[Place] = ()
        self._config, self._seating = config, seating
        self._publisher, self._meters, self._stalls = publisher, meters, stalls
        self._dispatch = Dispatch(publisher, meters)
        self._locks: dict[Place, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._shelves = {at: Shelf(seating.topics.shelf(at)) for at in seating.topics.stages}
        self._snapshot_due_s: dict[Place, float] = {}
        self._unpacked: set[Place] = set()
        self._unsaved: dict[Place, bytes] = {}
        self._to_save, self._newly_assigned = asyncio.Event(), asyncio.Event()
        self._saving = asyncio.Lock()
        self._leaving = False
        self._busy_s = 0.0

    async def run(self, settled: Callable[[], bool]) -> None:
        """`settled` is false while the group deals its partitions. Raises RunError."""
        try:
            jobs = self._dispatch.confirm(), self._recover(), self._pace(settled)
            await until_first_ends(*jobs, self._pack_in_lulls(), self._save())
        finally:
            self.assign(())

    def assign(self, places: Collection[Place]) -> None:
        """Forget the partitions that went to another worker, and take up the new ones."""
        for place in set(self.assigned) - set(places):
            if seat := self.seats.pop(place, None):
                self._released[place] = seat
            self._unpacked.discard(place)
            self._unsaved.pop(place, None)
            self._meters.forget(str(place))
        self.assigned = [place for place in self._seating.topics.stages if place in places]
        self._newly_assigned.set()

    async def take(self, record: Record, acknowledge: Callable[[], object]) -> None:
        """Raises RunError."""
        place = record.place
        async with self._locks[place]:
            if place not in self.assigned or self._leaving:
                return
            seat = self.seats.get(place)
            if seat is None or (seat.next_offset or 0) < record.offset:
                async with open_log(self._config) as kafka_log:
                    seat = await self._brought_up(place, kafka_log, record.offset)
            if seat.next_offset is None or record.offset >= seat.next_offset:
                await self._step(seat, record, commanding=not self._stalls.in_doubt())
            await self._dispatch.after(acknowledge)

    async def hand_over(self) -> None:
        """Take no more records, and store every seat as it stands. Raises RunError."""
        self._leaving = True
        for place in self.assigned:
            async with self._locks[place]:
                if (seat := self.seats.get(place)) and seat.next_offset is not None:
                    await self._dispatch.after(partial(self._keep, seat, seat.pack(True)))
        confirmed = asyncio.Event()
        await self._dispatch.after(confirmed.set)
        await confirmed.wait()
        await self._save_all()

    async def _recover(self) -> None:
        """With no record to ask for it, a seat must still come back: a silence has to page."""
        while await self._newly_assigned.wait():
            self._newly_assigned.clear()
            async with open_log(self._config, STAGES) as kafka_log:
                for place in self.assigned:
                    async with self._locks[place]:
                        await self._brought_up(place, kafka_log, await kafka_log.committed(place))

    async def _brought_up(self, place: Place, kafka_log: Log, upto: int | None) -> Seat:
        held = seat = self.seats.get(place)
        if held and (held.next_offset or 0) >= (upto or 0):
            return held
        began_s = time.monotonic()
        stored = await restore(self._seating, place, self._shelves[place], kafka_log)
        if stored and not (held and (held.next_offset or 0) >= (stored.next_offset or 0)):
            seat = stored
            self._meters.takeovers.inc()
        if seat is None:
            # Not empty, if the reason is that the snapshots were lost a moment ago.
            await self._logs.confirm(kafka_log)
            seat = Seat(self._seating, place)
        # What another worker may have decided already is decided again with the same set-up.
        if seat.handed_over:
            seat.adopt_own_setup()
        due_s = began_s + self._config.snapshot_s
        self._snapshot_due_s[place] = due_s if seat is stored else -math.inf
        replayed = 0
        if seat.next_offset is not None and upto is not None:
            upto = min(upto, (await kafka_log.ends([place]))[place])
            async for record in kafka_log.read(place, seat.next_offset, upto):
                await self._step(seat, record, commanding=False)
                replayed += 1
            seat.next_offset = max(seat.next_offset, upto)
        self._seat(seat)
        if seat is stored:
            took_s = time.monotonic() - began_s
            log.info("Restored %s, and replayed %d records, in %.1f s", place, replayed, took_s)
        return seat

    def _seat(self, seat: Seat) -> None:
        if reason := seat.adopt_own_setup():
            log.warning("%s keeps set-up %s, %s", seat.place, setup_id(seat.latest_setup), reason)
        if seat.place in self.assigned:
            self.seats[seat.place] = seat
            self._meters.follow_age(
                str(seat.place),
                lambda: math.nan if seat.newest is None else time.time() - seat.newest - 1,
            )

    async def _step(self, seat: Seat, record: Record, commanding: bool) -> None:
        now_s = time.monotonic()
        self._meters.records.labels(str(seat.place)).inc()
        outputs = await self._or_refuse(record, partial(seat.begin, record, now_s, time.time()))
        if seat.is_half_done:
            commands = [each for each in outputs if isinstance(each, CapCommand)]
            outputs = [each for each in outputs if not isinstance(each, CapCommand)]
            try:
                await self._dispatch.rush(seat, record, commands, commanding)
            finally:
                outputs += await self._or_refuse(record, seat.conclude)
        await self._dispatch.send(seat, record, outputs, commanding)
        # An order must outlive the log's retention, even if no record ever follows it.
        ordered = bool(outputs) and isinstance(outputs[0], Receipt) and not outputs[0].refusal
        self._unpacked.add(seat.place)
        if ordered or now_s >= self._snapshot_due_s[seat.place] + _LULL_WAIT_S:
            await self._pack(seat)
        self._busy_s = time.monotonic()

    async def _or_refuse(self, record: Record, work: Callable[[], list[Message]]) -> list[Message]:
        try:
            return work()
        except InputError as error:
            await self._dispatch.refuse(record, str(error))
        except Exception as error:
            log.exception("a stage failed on a record; this is a bug in wattkeep")
            await self._dispatch.refuse(record, f"a stage failed: {error!r}")
        return []

    async def _pack_in_lulls(self) -> None:
        """One seat at a time, so that the next tick waits for one at most."""
        while True:
            await asyncio.sleep(_PACE_S)
            now_s = time.monotonic()
            due = (
                at for at in self.seats.keys() & self._unpacked if now_s >= self._snapshot_due_s[at]
            )
            place = min(due, key=self._snapshot_due_s.__getitem__, default=None)
            if place and now_s >= self._busy_s + _LULL_S and not self._leaving:
                async with self._locks[place]:
                    if seat := self.seats.get(place):
                        await self._pack(seat)

    async def _pack(self, seat: Seat) -> None:
        self._snapshot_due_s[seat.place] = time.monotonic() + self._config.snapshot_s
        self._unpacked.discard(seat.place)
        await self._dispatch.after(partial(self._keep, seat, seat.pack()))

    def _keep(self, seat: Seat, packed: bytes) -> None:
        if seat.place in self.assigned and not self._stalls.in_doubt():
            self._unsaved[seat.place] = packed
            self._to_save.set()

    async def _save(self) -> None:
        while await self._to_save.wait():
            self._to_save.clear()
            await self._save_all()

    async def _save_all(self) -> None:
        async with self._saving:
            while self._unsaved:
                place = next(iter(self._unsaved))
                snapshot = await asyncio.to_thread(seal_snapshot, self._unsaved.pop(place))
                try:
                    await self._shelves[place].put(self._publisher, snapshot)
                except RunError as error:
                    log.warning("%s has no new snapshot: %s", place, error)
                    self._meters.dropped.labels("snapshot").inc()
                    continue
                self._meters.snapshot_time.labels(str(place)).set_to_current_time()
                self._meters.snapshot_bytes.labels(str(place)).set(len(snapshot))

    async def _pace(self, settled: Callable[[], bool]) -> None:
        site_log, listening_s = self._seating.topics.stages[0], time.monotonic()
        while True:
            await asyncio.sleep(_PACE_S)
            seat, now_s = self.seats.get(site_log), time.monotonic()
            if not (seat and seat.pacer and settled()) or self._stalls.in_doubt() or self._leaving:
                continue
            # While this worker could not hear, the domains were not silent.
            if now_s - listening_s > self._config.grace_s:
                seat.pacer.begin_waiting(now_s)
            listening_s = now_s
            if deadline := seat.deadline(now_s, time.time()):
                await self._publisher.publish([deadline])
