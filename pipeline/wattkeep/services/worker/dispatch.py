"""Sends a stage's outputs, and runs the actions that must wait until the bus holds them."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from wattkeep.bus.headers import ORIGIN_HEADER, STAGE_HEADER, Position
from wattkeep.bus.protocol import Receipts
from wattkeep.bus.publisher import Publisher
from wattkeep.bus.records import Record
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import CapCommand, ForHosts, Receipt
from wattkeep.model.messages.frames import Message
from wattkeep.model.messages.results import Table
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.worker.partition_state import PartitionState

log = logging.getLogger(__name__)

_MAX_UNCONFIRMED = 2048
_FLUSH_S = 0.1
# Further from the clock, a tick is a backlog's or a fast simulation's, and waiting only slows it.
_PRESENT_S = 5


class Dispatch:
    """Every method can raise RunError."""

    def __init__(self, publisher: Publisher, metrics: ServiceMetrics) -> None:
        self._publisher, self._metrics = publisher, metrics
        self._steps: asyncio.Queue[Receipts | Callable[[], object]] = asyncio.Queue(
            _MAX_UNCONFIRMED
        )

    async def confirm(self) -> None:
        """Run each action as the bus confirms what was sent before it. Call this in a task of its
        own.
        """
        while True:
            step = await self._steps.get()
            if callable(step):
                step()
            else:
                await self._publisher.confirm(step)

    async def after(self, action: Callable[[], object]) -> None:
        """Do this once the brokers hold all that has been sent so far."""
        await self._steps.put(action)

    async def refuse(self, record: Record, reason: str) -> None:
        self._metrics.dropped.labels("dead_letter").inc()
        letter = await self._publisher.enqueue_dead_letter(record.source, record.value, reason)
        await self._steps.put(letter)

    async def send_and_flush(
        self,
        state: PartitionState,
        record: Record,
        commands: Sequence[CapCommand],
        commanding: bool,
    ) -> None:
        """Send these, and wait a moment for the brokers: the client writes only while we wait."""
        await self.send(state, record, commands, commanding)
        if commanding and any(abs(time.time() - each.tick) < _PRESENT_S for each in commands):
            confirmed = asyncio.Event()
            await self.after(confirmed.set)
            with suppress(TimeoutError):
                async with asyncio.timeout(_FLUSH_S):
                    await confirmed.wait()

    async def send(
        self, state: PartitionState, record: Record, outputs: Sequence[Message], commanding: bool
    ) -> None:
        """Commands go first, since hosts wait for them, and only while they could still act."""
        if not outputs:
            return
        headers = {STAGE_HEADER: state.name} | (
            {ORIGIN_HEADER: state.origin} if state.origin else {}
        )
        for command in (each for each in outputs if isinstance(each, ForHosts)):
            if not commanding or command.expires <= time.time():
                self._metrics.dropped.labels("stale_command").inc()
            elif await self._enqueue(record, [command], headers) and type(command) is CapCommand:
                await self.after(partial(self._time, command))
        others = [each for each in outputs if not isinstance(each, ForHosts | Table)]
        await self._enqueue(record, others, headers)
        first = Position(f"{state.tp}/{state.epoch}", record.offset, 0)
        await self._enqueue(record, [x for x in outputs if isinstance(x, Table)], headers, first)
        for receipt in (each for each in others if isinstance(each, Receipt)):
            await self._note(record, receipt)

    async def _enqueue(
        self,
        record: Record,
        messages: Sequence[Message],
        headers: dict[str, str],
        first: Position | None = None,
    ) -> bool:
        """Returns False for messages too large to send, so that the alert about them still goes."""
        try:
            if messages:
                await self._steps.put(await self._publisher.enqueue(messages, headers, first))
        except InputError as error:
            await self.refuse(record, str(error))
            return False
        return True

    async def _note(self, record: Record, receipt: Receipt) -> None:
        self._metrics.orders.labels("refused" if receipt.refusal else "taken").inc()
        if receipt.refusal:
            await self.refuse(record, receipt.refusal)
        else:
            signed = f"signed by key {receipt.key_id}" if receipt.key_id else "unsigned"
            log.info("%s took order %s: %s, %s", record.source, receipt.order, receipt.kind, signed)

    def _time(self, command: CapCommand) -> None:
        # A simulation can be ahead of the clock.
        self._metrics.latency.observe(max(time.time() - command.tick - 1, 0))
