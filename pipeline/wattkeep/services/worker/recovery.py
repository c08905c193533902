"""Finds the newest snapshot of a stage that can be used, and replaces those that Kafka lost."""

import logging
from typing import NamedTuple

from wattkeep.bus.protocol import Bus, Log
from wattkeep.bus.publisher import Publisher
from wattkeep.bus.snapshot_store import SnapshotStore
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.model.errors import InputError
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.worker.partition_state import PartitionState, WorkerContext
from wattkeep.wire.snapshots import seal_snapshot

log = logging.getLogger(__name__)


async def restore(
    context: WorkerContext, tp: TopicPartition, store: SnapshotStore, bus_log: Log
) -> PartitionState | None:
    """Restore the newest usable snapshot, or return None if there is none. Raises RunError."""
    async for snapshot in store.newest_first(bus_log):
        try:
            state = PartitionState.restored(context, tp, snapshot)
        # Control matters more than its history, so not even a bug here may stop a worker.
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else repr(error)
            log.error("%s: a snapshot is passed over: %.300r", tp, cause)
            continue
        first, end = await bus_log.bounds(tp)
        if state.next_offset is None or state.next_offset > end:
            log.warning("%s is shorter than its snapshot; reading it from its start", tp)
            state.begin_new_log(first)
        elif state.next_offset < first:
            lost = first - state.next_offset
            log.warning("%s: %d records ran out unread; raise kafka.retention_s", tp, lost)
            state.next_offset = first
        return state
    return None


async def store_if_lost(
    context: WorkerContext, state: PartitionState, publisher: Publisher, bus_log: Log
) -> None:
    """Store a state that is only in memory, if its log or snapshots are gone. Raises RunError.

    Where both are whole, a replay from the snapshot is better: it sends again what was unconfirmed.
    """
    store = SnapshotStore(context.topics.snapshot_partition(state.tp))
    stored = await restore(context, state.tp, store, bus_log)
    first, end = await bus_log.bounds(state.tp)
    if is_new_log := (state.next_offset or 0) > end:
        state.begin_new_log(first)
    if state.newest is None or (stored and (not is_new_log or (stored.newest or 0) > state.newest)):
        return
    if (began_at := state.began_at) is not None and first <= began_at:
        # Nothing is lost: the outage came before its first snapshot. Replay it from its start.
        state = PartitionState(context, state.tp)
        state.begin_new_log(began_at)
    else:
        log.warning(
            "%s goes on from memory, since Kafka has lost its records or snapshots", state.tp
        )
    await store.put(publisher, seal_snapshot(state.pack()))


class WorkersView(NamedTuple):
    """What the site stage last stored, whatever our own files say."""

    setup: SiteConfig
    pending_config: tuple[int, SiteConfig] | None
    """A reload that the stage has accepted and not yet applied."""
    origin: Origin | None
    newest: int | None

    @property
    def latest(self) -> SiteConfig:
        return self.pending_config[1] if self.pending_config else self.setup


async def newest_stored(bus_log: Log, topics: Topics, tp: TopicPartition) -> PartitionState | None:
    """The stage as a worker last stored it, whatever our own files say. Raises RunError."""
    async for snapshot in SnapshotStore(topics.snapshot_partition(tp)).newest_first(bus_log):
        try:
            return PartitionState.as_stored(topics, tp, snapshot)
        # A site with fewer networks than ours has no stage for this partition.
        except (InputError, LookupError) as error:
            log.warning("%s: a snapshot is passed over: %.300r", tp, str(error))
    return None


async def setup_in_force(bus_log: Log, topics: Topics) -> SiteConfig | None:
    """The config in the site stage's snapshot, whatever our own files say. Raises RunError."""
    state = await newest_stored(bus_log, topics, topics.stages[0])
    # A config that is pending from tick 0 is a restarted worker's own, and decides its next tick.
    return state.stage.setup_at(0) if state else None


async def workers_view(bus: Bus, topics: Topics) -> WorkersView | None:
    async with bus.log() as bus_log:
        state = await newest_stored(bus_log, topics, topics.stages[0])
    if state is None:
        return None
    return WorkersView(state.stage.setup, state.stage.pending_config, state.origin, state.newest)


async def setups_in_force(
    bus: Bus, topics: Topics, own: SiteConfig
) -> tuple[SiteConfig, tuple[int, SiteConfig] | None] | None:
    """What workers started with `own` decide with, and the reload that they wait for, if any.

    None if they have stored nothing.
    """
    tp = topics.stages[0]
    async with bus.log() as bus_log:
        state = await restore(
            WorkerContext(topics, own), tp, SnapshotStore(topics.snapshot_partition(tp)), bus_log
        )
    if state is None:
        return None
    state.adopt_own_setup()
    pending_config = state.stage.pending_config
    return (
        (pending_config[1], None)
        if pending_config and not pending_config[0]
        else (state.stage.setup, pending_config)
    )
