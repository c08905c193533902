"""Watches the one outcome that matters, whatever may break: that cap commands keep going out.

It reads the commands topic as a host does, on connections of its own. Commands are expected:

1. always, in a live deployment, where even a silence of telemetry brings them;
2. in a simulation or a replay, if frames were coming when the last command did, or have come since.
"""

import asyncio
import logging
import math
import time
from contextlib import suppress

from wattkeep.bus.protocol import Bus, ReadDenied
from wattkeep.bus.reading import last_records, open_tail, until_quiet
from wattkeep.bus.topics import Topics, partitions_of
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.frames import Origin, PowerFrame
from wattkeep.model.topology.site import SITE
from wattkeep.model.units import format_time
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.worker.service_alerts import ServiceAlerts
from wattkeep.services.worker.stalls import Stalls
from wattkeep.system.retry import reconnect_forever
from wattkeep.system.tasks import until_first_ends
from wattkeep.wire.codec import decode

log = logging.getLogger(__name__)

NO_COMMANDS = "no-commands"
_PART = "commands"
_REVIEW_S = 0.25
_FRAMES_POLL_S = 1.0
_FRAMES_STOPPED_S = 5.0


class CommandGap:
    """Whether a command is overdue. `now_s` is on a clock that never steps."""

    def __init__(self, lease_s: int, origin: Origin | None, now_s: float, wall_s: float) -> None:
        self.origin = origin
        self.patience_s = lease_s / 2
        self.since_tick = int(wall_s)
        """Of the last command, or else when the first was expected."""
        self._since_s = now_s
        self._heard_s = self._frames_s = -math.inf

    def hear_command(self, command: CapCommand, now_s: float, wall_s: float) -> None:
        is_live = command.origin is Origin.LIVE
        if command.expires <= wall_s or (self.origin is Origin.LIVE and not is_live):
            return
        self.origin, self.since_tick = command.origin, command.tick
        self.patience_s = (command.expires - command.tick) / 2
        # A fast simulation leaves its commands ahead of the clock, where they still hold.
        self._heard_s, self._since_s = (
            now_s,
            now_s + (0 if is_live else max(command.tick - wall_s, 0)),
        )

    def hear_frames(self, origin: Origin, now_s: float, wall_s: float) -> None:
        if not self._is_expected():
            self._since_s, self.since_tick = max(self._since_s, now_s), int(wall_s)
        self._frames_s = now_s
        if self.origin is not Origin.LIVE:
            self.origin = origin

    def wait_afresh(self, now_s: float) -> None:
        """For a process that could not listen."""
        self._since_s = max(self._since_s, now_s)

    def is_overdue(self, now_s: float) -> bool:
        return self._is_expected() and now_s - self._since_s > self.patience_s

    def _is_expected(self) -> bool:
        return self.origin is Origin.LIVE or self._frames_s > self._heard_s - _FRAMES_STOPPED_S


class CommandWatch:
    def __init__(self, bus: Bus, topics: Topics, gap: CommandGap, alerts: ServiceAlerts) -> None:
        self._bus, self._topics, self._gap, self._alerts = bus, topics, gap, alerts
        self._has_heard = self._is_denied = False

    async def run(self, metrics: ServiceMetrics, stalls: Stalls) -> None:
        await until_first_ends(
            reconnect_forever("the watch on commands", self._listen),
            reconnect_forever("the watch on frames", self._count_frames),
            self._review(metrics, stalls),
        )

    async def _listen(self) -> None:
        while True:
            try:
                async with open_tail(self._bus, self._topics.commands.tps) as records:
                    async for record in until_quiet(records, self._gap.patience_s):
                        self._hear(record.value)
                self._is_denied = False
            except ReadDenied:
                # An ACL that was never granted is no outage. One that is taken away may be.
                self._is_denied = not self._has_heard
                raise

    def _hear(self, payload: bytes) -> None:
        self._has_heard, self._is_denied = True, False
        with suppress(InputError):
            if isinstance(command := decode(payload), CapCommand):
                self._gap.hear_command(command, time.monotonic(), time.time())

    async def _count_frames(self) -> None:
        gap, tps = self._gap, partitions_of([self._topics.power])
        async with self._bus.log() as bus_log:
            before = await bus_log.ends(tps)
            while gap.origin is not Origin.LIVE:
                await asyncio.sleep(_FRAMES_POLL_S)
                ends = await bus_log.ends(tps)
                if ends != before and (origin := gap.origin or await self._origin_of_frames()):
                    gap.hear_frames(origin, time.monotonic(), time.time())
                before = ends
        await asyncio.Event().wait()

    async def _origin_of_frames(self) -> Origin | None:
        for record in await last_records(self._bus, self._topics.power):
            with suppress(InputError):
                if isinstance(frame := decode(record.value), PowerFrame):
                    return frame.origin
        return None

    async def _review(self, metrics: ServiceMetrics, stalls: Stalls) -> None:
        gap, overdue_tick = self._gap, 0
        while True:
            await asyncio.sleep(_REVIEW_S)
            if stalls.in_doubt() or self._is_denied:
                gap.wait_afresh(time.monotonic())
            if gap.origin and gap.is_overdue(time.monotonic()):
                overdue_tick = gap.since_tick
                cause = f"no cap command has gone out since {format_time(overdue_tick)}"
                metrics.trouble(_PART, cause)
                summary = f"Control has stopped: {cause}. Hosts fall back when their leases end."
                condition = Condition(NO_COMMANDS, SITE, Severity.CRITICAL, summary)
                await self._alerts.fire([condition], overdue_tick, gap.origin)
            elif _PART in metrics.troubles and gap.since_tick != overdue_tick:
                log.warning("Commands go out again.")
                metrics.trouble(_PART, None)
                self._alerts.resolve(NO_COMMANDS, int(time.time()))
