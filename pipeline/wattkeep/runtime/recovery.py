"""Finds the newest snapshot of a stage that can be used."""

import logging
from contextlib import suppress

from wattkeep.model.deployment import KafkaConfig
from wattkeep.model.errors import InputError
from wattkeep.model.frames import Origin
from wattkeep.model.setup import Setup
from wattkeep.runtime.seat import Seat, Seating
from wattkeep.transport.readers import Log, open_log
from wattkeep.transport.shelves import Shelf
from wattkeep.transport.topics import Place, Topics
from wattkeep.wire.snapshots import open_snapshot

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
            seat.next_offset, seat.life = first, 0
        elif seat.next_offset < first:
            lost = first - seat.next_offset
            log.warning("%s: %d records ran out unread; raise kafka.retention_s", place, lost)
            seat.next_offset = first
        return seat
    return None


async def workers_view(config: KafkaConfig, topics: Topics) -> tuple[Setup, Origin | None] | None:
    """The site stage's latest set-up and its origin, whatever our own files say."""
    async with open_log(config) as kafka_log:
        async for snapshot in Shelf(topics.shelf(topics.stages[0])).newest_first(kafka_log):
            with suppress(InputError, LookupError, TypeError):
                setup, kept = open_snapshot(snapshot)
                return kept["coming"][1] if kept["coming"] else setup, kept["seat"]["origin"]
    return None


async def setups_in_force(
    config: KafkaConfig, topics: Topics, own: Setup
) -> tuple[Setup, tuple[int, Setup] | None]:
    """What workers started with `own` decide with, and the reload that they wait for, if any."""
    place = topics.stages[0]
    async with open_log(config) as kafka_log:
        seat = await restore(Seating(topics, own), place, Shelf(topics.shelf(place)), kafka_log)
    if seat is None:
        return own, None
    seat.adopt_own_setup()
    coming = seat.stage.coming
    return (coming[1], None) if coming and not coming[0] else (seat.stage.setup, coming)
