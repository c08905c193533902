"""One partition's stage, with all that a successor needs to go on from the same record.

What a record does depends on this state and the record alone, never on a clock. So any worker that
replays the log from a snapshot makes the same results. There is no I/O here.
"""

from copy import copy
from dataclasses import dataclass
from typing import Any

from wattkeep.bus.headers import DOMAIN_STAGE, FABRIC_STAGE, SITE_STAGE
from wattkeep.bus.records import Record
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.core.domain_stage import DomainStage
from wattkeep.core.fabric_stage import FabricStage
from wattkeep.core.site_stage import SiteStage
from wattkeep.core.stage import Stage
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import OperatorOrder, Receipt, Reload
from wattkeep.model.messages.frames import Message, Origin, PowerFrame
from wattkeep.model.messages.reports import Deadline, DomainReport
from wattkeep.model.state import TAG_OF_CLASS, Processor, State, stored, stored_as
from wattkeep.planning.breaker_safety import safety_errors
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.control.verify import OrderVerifier, in_its_turn, order_name, with_its_key
from wattkeep.services.worker.assignments import AssignmentPublisher
from wattkeep.services.worker.deadline_timer import DeadlineTimer
from wattkeep.wire.codec import decode
from wattkeep.wire.signing import TrustedKeys
from wattkeep.wire.site_config import decode_setup, setup_id
from wattkeep.wire.snapshots import open_snapshot, pack_snapshot

# A stage ignores all ticks before its newest, so one from a wrong clock would blind it.
_MAX_AHEAD_S = 10
# Data that is not live may run ahead of the clock, but only in steps.
MAX_JUMP_S = 60
_MAX_FIRST_JUMP_S = 31 * 86400
_AGREEING_TICKS = 3
_MAX_RELOAD_AHEAD_S = 366 * 86400


@dataclass(frozen=True)
class WorkerContext:
    """What all the partitions of one worker share."""

    topics: Topics
    setup: SiteConfig
    """The worker's own, from its files and flags."""
    operators: TrustedKeys | None = None
    grace_s: float = 2.0


@stored_as("partition_snapshot")
@dataclass(frozen=True)
class _Snapshot:
    partition: int
    reader: State
    stage: State
    pending_config: tuple[int, SiteConfig] | None
    handed_over: bool


class PartitionState(Processor, tag="partition_state"):
    origin: Origin | None = stored("origin")
    next_offset: int | None = stored("next_offset")
    epoch: int = stored("epoch")
    """When its first record was written. Offsets can be compared only within one epoch."""
    newest: int | None = stored("newest")
    """The newest tick of telemetry."""
    _retired: set[str] = stored("retired")
    _verifier: OrderVerifier = stored("order_verifier")
    _jump: tuple[int, int] | None = stored("jump")
    """The first and the last tick of a run of refused frames that lie far ahead."""

    def __init__(
        self, context: WorkerContext, tp: TopicPartition, setup: SiteConfig | None = None
    ) -> None:
        self.tp = tp
        self.origin = None
        self.next_offset = None
        self.epoch = 0
        self.newest = None
        self.handed_over = False
        """Whether the snapshot was stored at a clean shutdown, so that no worker has gone beyond
        it.
        """
        self.began_at: int | None = None
        """The offset from which it started empty, until a snapshot of it has been stored."""
        self.is_of_another_site = False
        """Whether its snapshot was, so that only what holds on any site was restored."""
        self._context = context
        self._retired = set()
        self._jump = None
        self._verifier = OrderVerifier(context.operators)
        self._build(setup or context.setup)

    @classmethod
    def restored(
        cls, context: WorkerContext, tp: TopicPartition, snapshot: bytes
    ) -> "PartitionState":
        """Restore a snapshot for a worker to continue from. Raises InputError."""
        return cls._from(context, tp, *open_snapshot(snapshot))

    @classmethod
    def as_stored(cls, topics: Topics, tp: TopicPartition, snapshot: bytes) -> "PartitionState":
        """Restore a snapshot for reading, under its own config and not our files'. Raises
        InputError.
        """
        setup, kept = open_snapshot(snapshot)
        return cls._from(WorkerContext(topics, setup), tp, setup, kept)

    @classmethod
    def _from(
        cls, context: WorkerContext, tp: TopicPartition, setup: SiteConfig, kept: object
    ) -> "PartitionState":
        fits = setup.partition_layout == context.setup.partition_layout
        state = cls(context, tp, setup if fits else None)
        stage = state.stage
        if not (
            isinstance(kept, _Snapshot)
            and (kept.partition, kept.stage.tag) == (tp.partition, TAG_OF_CLASS[type(stage)])
        ):
            raise InputError("the snapshot is of another stage")
        state.restore(kept.reader)
        state.is_of_another_site = not fits
        stage.restore(kept.stage if fits else kept.stage.only(*stage.KEPT_ACROSS_SITES))
        stage.pending_config, state.handed_over = (
            kept.pending_config if fits else None,
            kept.handed_over,
        )
        return state

    def pack(self, handed_over: bool = False) -> bytes:
        """A copy of its state, for `seal_snapshot`."""
        stage, partition = self.stage, self.tp.partition
        kept = _Snapshot(
            partition, self.snapshot(), stage.snapshot(), stage.pending_config, handed_over
        )
        return pack_snapshot(stage.setup, kept)

    def pack_before(self, offset: int) -> bytes:
        """Of a state that has had no record, for a replay that begins at this one."""
        empty = copy(self)
        empty.next_offset = offset
        return empty.pack()

    @property
    def latest_setup(self) -> SiteConfig:
        return self.stage.pending_config[1] if self.stage.pending_config else self.stage.setup

    def adopt_own_setup(self) -> str | None:
        """Switch to the worker's own config from the next tick, or return why it cannot."""
        own, latest = self._context.setup, self.latest_setup
        if setup_id(own) == setup_id(latest):
            return None
        if setup_id(own) in self._retired:
            return (
                "with which a reload replaced this worker's; update its files, or run "
                "`wattkeep control reload` to go back"
            )
        if safety_errors(own) and not safety_errors(latest):
            return (
                "since `wattkeep check` refuses this worker's; mend its files, or run "
                "`wattkeep control reload --force`"
            )
        self.stage.pending_config = 0, own
        return None

    def begin_new_log(self, first_offset: int) -> None:
        """Forget the offsets, because the topic has been deleted and created again."""
        self.next_offset, self.epoch, self.began_at = first_offset, 0, None

    @property
    def is_half_done(self) -> bool:
        return isinstance(self.stage, SiteStage) and self.stage.is_half_done

    def conclude(self) -> list[Message]:
        return self.stage.conclude() if isinstance(self.stage, SiteStage) else []

    def begin(self, record: Record, now_s: float, wall_s: float) -> list[Message]:
        """Take a record. The site stage stops at its command, so `conclude` must come next.

        Raises InputError, with only the offset changed, for a record that does not belong.
        """
        self.epoch = self.epoch or record.time_ms
        if self.next_offset is None:
            self.began_at = record.offset
        self.next_offset = record.offset + 1
        message = decode(record.value)
        proper = self._context.topics.route(message)
        if proper != self.tp and not isinstance(message, Reload):
            raise InputError(
                f"a {type(message).__name__} belongs in partition {proper.partition} of "
                f"{proper.topic}; give its writer the same deployment file"
            )
        if isinstance(message, OperatorOrder):
            return [self._obey(record, message)]
        outputs = self._push(message, record.time_ms / 1000)
        if self.timer and isinstance(message, DomainReport):
            self.timer.hear(message, now_s)
        if isinstance(message, PowerFrame):
            outputs = [*self._assignment_publisher().due(message, wall_s), *outputs]
        return outputs

    def deadline(self, now_s: float, wall_s: float) -> Deadline | None:
        """What to write to the site log now, if this is the site stage."""
        if not (self.timer and isinstance(self.stage, SiteStage)):
            return None
        if self.origin is Origin.LIVE and self.newest is not None:
            self.timer.expect(self.newest, now_s)
        return self.timer.due(self.stage.decided, now_s, wall_s)

    def _build(self, setup: SiteConfig) -> None:
        topics, partition = self._context.topics, self.tp.partition
        self.stage: Stage
        self.timer: DeadlineTimer | None = None
        self._assignments: tuple[SiteConfig, AssignmentPublisher] | None = None
        if self.tp.topic == topics.site_log.name:
            self.name, self.stage = SITE_STAGE, SiteStage(setup)
            self.timer = DeadlineTimer(self._context.grace_s, setup.settings.lease.lease_s)
        elif self.tp.topic == topics.nic.name:
            self.name, self.stage = FABRIC_STAGE, FabricStage(setup, partition)
        else:
            self.name, self.stage = DOMAIN_STAGE, DomainStage(setup, topics.blocks[partition])

    def _assignment_publisher(self) -> AssignmentPublisher:
        setup = self.stage.setup
        if self._assignments is None or self._assignments[0] is not setup:
            self._assignments = setup, AssignmentPublisher(setup.site, setup.settings.lease.lease_s)
        return self._assignments[1]

    def _push(self, message: Message, written_s: float) -> list[Message]:
        """Origins never mix in one stage. Live data takes over from any other, and stays."""
        origin: Origin | None = getattr(message, "origin", None)
        # Only telemetry that is not live can run ahead of the clock, and a deadline follows it.
        is_free = origin not in (None, Origin.LIVE) and self.origin is not Origin.LIVE
        latest = max(written_s, self.newest or 0) if origin is None else written_s
        if is_free:
            self._refuse_a_lone_jump(message.tick, written_s)
        elif message.tick > latest + _MAX_AHEAD_S:
            raise InputError(
                f"tick {message.tick} is {message.tick - written_s:.0f} s in the future; "
                "check the clocks of its writer and of the brokers"
            )
        if origin is None:
            return self._hand_to_stage(message)
        if self.origin is Origin.LIVE and origin is not Origin.LIVE:
            raise InputError(f"{origin} data in a live deployment; give it another kafka.prefix")
        unsigned = origin is Origin.LIVE and self._verifier.took_unsigned
        if self.origin in (None, origin) and not unsigned:
            outputs = self._hand_to_stage(message)
        else:
            outputs = self._push_afresh(message)
        self.origin, self.newest = origin, max(message.tick, self.newest or 0)
        return outputs

    def _refuse_a_lone_jump(self, tick: int, written_s: float) -> None:
        """One frame far ahead would blind the stage. Several in a row mean that time has jumped."""
        room_s = _MAX_FIRST_JUMP_S if self.newest is None else MAX_JUMP_S
        ahead_s = tick - max(written_s, self.newest or 0)
        first, last = self._jump or (tick, tick)
        if not first <= tick <= last + MAX_JUMP_S:
            first = last = tick
        self._jump = None
        if ahead_s > room_s and tick - first < _AGREEING_TICKS:
            self._jump = first, max(tick, last)
            raise InputError(
                f"tick {tick} is {ahead_s:,.0f} s ahead of the clock and of all data before it; "
                "check its writer"
            )

    def _hand_to_stage(self, message: Any) -> list[Message]:
        stage = self.stage
        return stage.begin(message) if isinstance(stage, SiteStage) else stage.push(message)

    def _push_afresh(self, message: Message) -> list[Message]:
        before: tuple[Any, ...] = self.stage, self.timer
        self._build(self._context.setup if self._verifier.took_unsigned else self.latest_setup)
        try:
            outputs = self.stage.push(message)
        except InputError:
            self.stage, self.timer = before
            raise
        if self._verifier.took_unsigned:
            self._retired.clear()
        self.newest, self._verifier.took_unsigned = None, False
        return outputs

    def _obey(self, record: Record, order: OperatorOrder) -> Receipt:
        key, refusal = None, None
        try:
            key = self._verifier.verify(record, order, self.origin is Origin.LIVE)
            if self._verifier.is_new(record):
                if isinstance(order, Reload):
                    self._reload(order, record.time_ms / 1000)
                else:
                    order = with_its_key(order, key)
                    self.stage.push(in_its_turn(order, record, self.origin is Origin.LIVE))
                self._verifier.taken(record)
        except InputError as error:
            refusal = str(error)
        kind, stage = str(order.__struct_config__.tag), str(self.tp)
        return Receipt(order.tick, order_name(record.value), kind, stage, key, refusal)

    def _reload(self, order: Reload, written_s: float) -> None:
        setup = decode_setup(order.setup)
        setup.must_follow(self.stage.setup)
        if order.tick > written_s + _MAX_RELOAD_AHEAD_S:
            raise InputError("the reload is due more than a year ahead; check --at")
        self._retired |= {setup_id(self.stage.setup), setup_id(self.latest_setup)}
        self._retired.discard(setup_id(setup))
        self.stage.pending_config = order.tick, setup
