"""Copies a deployment's frames and orders from Kafka into a recording. It only listens.

It follows the site log as the site stage does. So it knows from which tick an order took effect,
and which reports came too late, and a replay can repeat even the decisions made in a takeover.
"""

import asyncio
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from wattkeep.bus.protocol import Bus
from wattkeep.bus.records import Record
from wattkeep.bus.topics import Topics, partitions_of
from wattkeep.core.tick_gate import TickGate
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import Maintenance, OperatorOrder, Reload
from wattkeep.model.messages.frames import Message, NicFrame, Origin, PowerFrame
from wattkeep.model.messages.reports import Deadline, DomainReport, Late, Miss, Skipped
from wattkeep.model.topology.site import Site
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.control.verify import OrderVerifier, in_its_turn, with_its_key
from wattkeep.store.recording import Kind, RecordingWriter
from wattkeep.wire.codec import decode, encode
from wattkeep.wire.signing import KEY_ID_HEADER, SIGNATURE_HEADER, TrustedKeys
from wattkeep.wire.site_config import decode_setup, encode_setup

log = logging.getLogger(__name__)

_FETCH_MS = 200


@dataclass
class Recorded:
    power_frames: int = 0
    nic_frames: int = 0
    orders: int = 0
    misses: int = 0
    """Reports that came after their tick was decided, and stretches that were never decided."""
    rejected: int = 0
    first_tick: int | None = None
    last_tick: int | None = None
    origins: set[str] = field(default_factory=set)


class Recorder:
    def __init__(
        self, setup: SiteConfig, writer: RecordingWriter, operators: TrustedKeys | None = None
    ) -> None:
        self.recorded = Recorded()
        self._setups, self._writer = [setup], writer
        self._verifier, self._has_keys = OrderVerifier(operators), operators is not None
        self._decisions: TickGate[None] = TickGate(range(setup.site.domains))
        self._decided: int | None = None
        self._reported = dict.fromkeys(range(setup.site.domains), -1)
        # For each fabric stage, the last tick of which it had every chunk.
        self._stepped = dict.fromkeys(range(len(setup.site.networks)), -1)

    async def run(
        self,
        bus: Bus,
        topics: Topics,
        duration_s: float | None,
        on_listening: Callable[[], None],
    ) -> None:
        """Record from now, for `duration_s` by the clock or until cancelled. Raises RunError."""
        loop = asyncio.get_running_loop()
        async with bus.reader(partitions_of([topics.power, topics.nic, topics.site_log])) as reader:
            on_listening()
            until_s = loop.time() + (duration_s or math.inf)
            while loop.time() < until_s:
                for columns in await reader.fetch(_FETCH_MS):
                    for record in columns.records():
                        self.take(record, record.tp.topic == topics.site_log.name)

    def take(self, record: Record, in_site_log: bool) -> None:
        try:
            message = decode(record.value)
            if isinstance(message, PowerFrame | NicFrame):
                self._keep_frame(message, record.value)
            elif isinstance(message, OperatorOrder):
                # A reload is in every partition.
                if in_site_log != isinstance(message, Maintenance):
                    self._keep_order(message, record)
            elif in_site_log:
                self._follow(message)
        except InputError as error:
            self.recorded.rejected += 1
            # Warn at 1, 2, 4, 8..., so that a flood cannot fill the disk.
            if self.recorded.rejected.bit_count() == 1:
                log.warning("%s is not recorded: %.300r", record.source, str(error))

    def expect(self, tick: int, setup: SiteConfig) -> None:
        """A reload that the workers have taken."""
        self._setups = [*self._setups[-2:], setup]
        self._writer.append(Kind.ORDER, tick, encode(Reload(tick, encode_setup(setup))))

    def _keep_frame(self, frame: PowerFrame | NicFrame, payload: bytes) -> None:
        recorded, tick = self.recorded, frame.tick
        if not any(_fits(setup.site, frame) for setup in self._setups):
            raise InputError("the frame is of another site; give both ends the same site file")
        if isinstance(frame, PowerFrame):
            self._writer.append(Kind.POWER, tick, payload)
            recorded.power_frames += 1
        else:
            self._writer.append(Kind.NIC, tick, payload)
            recorded.nic_frames += 1
            stepped = tick if frame.chunk + 1 == frame.chunks else tick - 1
            self._stepped[frame.network] = max(self._stepped[frame.network], stepped)
        recorded.origins.add(frame.origin.value)
        recorded.first_tick = min(tick, recorded.first_tick or tick)
        recorded.last_tick = max(tick, recorded.last_tick or tick)

    def _keep_order(self, order: OperatorOrder, record: Record) -> None:
        # Without keys, the recorder cannot tell whether the workers accept a signature.
        if self._has_keys or SIGNATURE_HEADER not in record.headers:
            self._verifier.verify(record, order, Origin.LIVE in self.recorded.origins)
        if not self._verifier.is_new(record):
            return
        if not isinstance(order, Reload):
            order = with_its_key(order, record.headers.get(KEY_ID_HEADER))
            order = in_its_turn(order, record, Origin.LIVE in self.recorded.origins)
        tick = max(order.tick, self._too_late_for(order) + 1)
        if isinstance(order, Reload):
            setup = decode_setup(order.setup)
            setup.must_follow(self._setups[-1])
            self.expect(tick, setup)
        else:
            self._writer.append(Kind.ORDER, tick, encode(order))
        self._verifier.taken(record)
        self.recorded.orders += 1

    def _follow(self, message: Message) -> None:
        tick, decided = message.tick, self._decided
        if isinstance(message, DomainReport) and tick > self._reported.get(message.domain, tick):
            self._reported[message.domain] = tick
            if decided is not None and tick <= decided:
                self._miss(Late(tick, message.domain))
                return
            self._decisions.add(tick, message.domain, None)
            self._decide([whole for whole, _ in self._decisions.release()])
        elif isinstance(message, Deadline) and (decided is None or tick > decided):
            self._decide([*(due for due, _ in self._decisions.release(tick)), tick])

    def _decide(self, ticks: list[int]) -> None:
        for tick in ticks:
            if self._decided is not None and tick > self._decided + 1:
                self._miss(Skipped(self._decided + 1, tick - 1))
            self._decided = tick

    def _miss(self, miss: Miss) -> None:
        # Before the first frame there is nothing that it could change.
        if self.recorded.first_tick is not None:
            self._writer.append(Kind.MISS, miss.tick, encode(miss))
            self.recorded.misses += 1

    def _too_late_for(self, order: OperatorOrder) -> int:
        """The last tick that the order's stage had decided without it."""
        if not isinstance(order, Maintenance):
            return -1 if self._decided is None else self._decided
        if order.network not in self._stepped:
            raise InputError(f"the site has no network {order.network}; check the site file")
        return self._stepped[order.network]


def _fits(site: Site, frame: PowerFrame | NicFrame) -> bool:
    if isinstance(frame, NicFrame):
        known = 0 <= frame.network < len(site.networks)
        return known and frame.layout == site.networks[frame.network].digest
    if not 0 <= frame.domain < site.domains:
        return False
    start, stop = site.sensors.domain_bounds[frame.domain : frame.domain + 2]
    return frame.layout == site.sensors.digests[frame.domain] and len(frame.sensors) == stop - start
