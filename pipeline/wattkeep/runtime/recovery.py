"""Finds the newest snapshot of a stage that can be used, and replaces those that Kafka lost."""

import logging
from typing import NamedTuple

from wattkeep.model.deployment import KafkaConfig
from wattkeep.model.errors import InputError
from wattkeep.model.frames import Origin
from wattkeep.model.setup import Setup
from wattkeep.runtime.seat import Seat, Seating
from wattkeep.transport.publisher import Publisher
from wattkeep.transport.readers import Log, open_log
from wattkeep.transport.shelves import Shelf
from wattkeep.transport.topics import Place, Topics
from wattkeep.wire.snapshots import seal_snapshot

log = logging.getLogger(__name__)


async def restore(seating: Seating, place: Place, shelf: Shelf, kafka_log: Log) -> Seat | None:
    """None if there is none. Raises RunError."""
    async for snapshot in shelf.newest_first(kafka_log):
        try:
            seat = Seat.restored(seating, place, snapshot)
        # Control matters more than its history, so not even a bug here may stop a worker.
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else repr(error)
            log.error("%s: a snapshot is passed over: %.300r", place, cause)
            continue
        first, end = await kafka_log.bounds(place)
        if seat.next_offset is None or seat.next_offset > end:
            log.warning("%s is shorter than its snapshot; reading it from its start", place)
            seat.begin_new_log(first)
        elif seat.next_offset < first:
            lost = first - seat.next_offset
            log.warning("%s: %d records ran out unread; raise kafka.retention_s", place, lost)
            seat.next_offset = first
        return seat
    return None


async def store_if_lost(seating: Seating, seat: Seat, publisher: Publisher, kafka_log: Log) -> None:
    """Store a seat that is only in memory, if its log or snapshots are gone. Raises RunError.

    Where both are whole, a replay from the snapshot is better: it sends again what was unconfirmed.
    """
    shelf = Shelf(seating.topics.shelf(seat.place))
    stored = await restore(seating, seat.place, shelf, kafka_log)
    first, end = await kafka_log.bounds(seat.place)
    if is_new_log := (seat.next_offset or 0) > end:
        seat.begin_new_log(first)
    if seat.newest is None or (stored and (not is_new_log or (stored.newest or 0) > seat.newest)):
        return
    log.warning("%s goes on from memory, since Kafka has lost its records or snapshots", seat.place)
    await shelf.put(publisher, seal_snapshot(seat.pack()))


class WorkersView(NamedTuple):
    """What the site stage last stored, whatever our own files say."""

    setup: Setup
    coming: tuple[int, Setup] | None
    """A reload that it waits for."""
    origin: Origin | None
    newest: int | None

    @property
    def latest(self) -> Setup:
        return self.coming[1] if self.coming else self.setup


async def newest_stored(kafka_log: Log, topics: Topics, place: Place) -> Seat | None:
    """The stage as a worker last stored it, whatever our own files say. Raises RunError."""
    async for snapshot in Shelf(topics.shelf(place)).newest_first(kafka_log):
        try:
            return Seat.as_stored(topics, place, snapshot)
        # A site with fewer networks than ours has no stage for this place.
        except (InputError, LookupError) as error:
            log.warning("%s: a snapshot is passed over: %.300r", place, str(error))
    return None


async def setup_in_force(kafka_log: Log, topics: Topics) -> Setup | None:
    """The site stage's, whatever our own files say. Raises RunError."""
    seat = await newest_stored(kafka_log, topics, topics.stages[0])
    return seat.stage.setup if seat else None


async def workers_view(config: KafkaConfig, topics: Topics) -> WorkersView | None:
    async with open_log(config) as kafka_log:
        seat = await newest_stored(kafka_log, topics, topics.stages[0])
    if seat is None:
        return None
    return WorkersView(seat.stage.setup, seat.stage.coming, seat.origin, seat.newest)


async def setups_in_force(
    config: KafkaConfig, topics: Topics, own: Setup
) -> tuple[Setup, tuple[int, Setup] | None] | None:
    """What workers started with `own` decide with, and the reload that they wait for, if any.

    None if they have stored nothing.
    """
    place = topics.stages[0]
    async with open_log(config) as kafka_log:
        seat = await restore(Seating(topics, own), place, Shelf(topics.shelf(place)), kafka_log)
    if seat is None:
        return None
    seat.adopt_own_setup()
    coming = seat.stage.coming
    return (coming[1], None) if coming and not coming[0] else (seat.stage.setup, coming)
