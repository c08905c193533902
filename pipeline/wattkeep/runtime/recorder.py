"""Copies a deployment's frames and orders from Kafka into a recording. It only listens."""

import asyncio
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from wattkeep.core.tick_gate import TickGate
from wattkeep.model.commands import Maintenance, Order
from wattkeep.model.deployment import KafkaConfig
from wattkeep.model.errors import InputError
from wattkeep.model.frames import Message, NicFrame, PowerFrame
from wattkeep.model.reports import Deadline, DomainReport
from wattkeep.model.site import Site
from wattkeep.store.recording import Kind, RecordingWriter
from wattkeep.transport.cluster import ensure_topics
from wattkeep.transport.readers import open_batches
from wattkeep.transport.topics import Topics
from wattkeep.wire.codec import decode

log = logging.getLogger(__name__)

_FETCH_MS = 200


@dataclass
class Recorded:
    power_frames: int = 0
    nic_frames: int = 0
    orders: int = 0
    rejected: int = 0
    first_tick: int | None = None
    last_tick: int | None = None
    origins: set[str] = field(default_factory=set)


class Recorder:
    def __init__(self, site: Site, writer: RecordingWriter) -> None:
        self.recorded = Recorded()
        self._site, self._writer = site, writer
        # Follows the site stage, to know from which tick an order took effect.
        self._decisions: TickGate[None] = TickGate(range(site.domains))
        self._decided = -1
        # The same for each fabric stage: the last tick of which it had every chunk.
        self._stepped = dict.fromkeys(range(len(site.networks)), -1)

    async def run(
        self, config: KafkaConfig, duration_s: float | None, on_listening: Callable[[], None]
    ) -> None:
        """Record from now, for `duration_s` by the clock or until cancelled. Raises RunError."""
        topics, loop = Topics(config, self._site), asyncio.get_running_loop()
        await ensure_topics(config, topics.all)
        async with open_batches(config, (topics.power, topics.nic, topics.site_log)) as batches:
            on_listening()
            until_s = loop.time() + (duration_s or math.inf)
            while loop.time() < until_s:
                for batch in await batches.fetch(_FETCH_MS):
                    for each in batch:
                        self.take(f"{each.topic}/{each.partition}@{each.offset}", each.value or b"")

    def take(self, place: str, payload: bytes) -> None:
        try:
            self._keep(decode(payload), payload)
        except InputError as error:
            self.recorded.rejected += 1
            # Warn at 1, 2, 4, 8..., so that a flood cannot fill the disk.
            if self.recorded.rejected.bit_count() == 1:
                log.warning("%s is not recorded: %.300r", place, str(error))

    def _keep(self, message: Message, payload: bytes) -> None:
        recorded, decisions, tick = self.recorded, self._decisions, message.tick
        if isinstance(message, PowerFrame | NicFrame):
            if not _fits(self._site, message):
                raise InputError("the frame is of another site; give both ends the same site file")
            if isinstance(message, PowerFrame):
                self._writer.append(Kind.POWER, tick, payload)
                recorded.power_frames += 1
            else:
                self._writer.append(Kind.NIC, tick, payload)
                recorded.nic_frames += 1
                stepped = tick if message.chunk + 1 == message.chunks else tick - 1
                self._stepped[message.network] = max(self._stepped[message.network], stepped)
            recorded.origins.add(message.origin.value)
            recorded.first_tick = min(tick, recorded.first_tick or tick)
            recorded.last_tick = max(tick, recorded.last_tick or tick)
        elif isinstance(message, Order):
            self._writer.append(Kind.ORDER, max(tick, self._too_late_for(message) + 1), payload)
            recorded.orders += 1
        elif isinstance(message, DomainReport):
            decisions.add(tick, message.domain, None)
            self._decided = max([self._decided, *(whole for whole, _ in decisions.release())])
        elif isinstance(message, Deadline):
            self._decided = max([self._decided, tick, *(due for due, _ in decisions.release(tick))])

    def _too_late_for(self, order: Order) -> int:
        """The last tick that the order's stage had decided without it."""
        if not isinstance(order, Maintenance):
            return self._decided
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
