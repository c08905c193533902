"""From records of the results topic to sinks.

Results that a stage made twice, in a replay or after a stall, are known by their position and
passed on once. Otherwise an old state of an episode could overwrite its end, or page again.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from typing import TypeAlias

from wattkeep.bus.headers import (
    FABRIC_STAGE,
    SITE_STAGE,
    STAGE_HEADER,
)
from wattkeep.bus.records import Record
from wattkeep.model.errors import InputError, RunError
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import Result
from wattkeep.services.interfaces import FedSink
from wattkeep.services.result_records import is_new, result_in
from wattkeep.services.worker.page_gate import PageGate
from wattkeep.wire.checkpoints import Checkpoint

SinksFor: TypeAlias = Callable[[Origin], Sequence[FedSink]]


class SinkDispatch(AsyncExitStack):
    """From records to sinks. Each origin has its own, which start when its first result comes."""

    def __init__(self, sinks_for: SinksFor, lease_s: int | None, kept: Checkpoint) -> None:
        """With `lease_s` the sinks reach people, and get only what `PageGate` lets through."""
        super().__init__()
        self.next_offset = kept.next_offset
        self._sinks_for, self._kept = sinks_for, kept
        self._marks = dict(kept.marks)
        self._gate = None if lease_s is None else PageGate(lease_s, kept.held, kept.paged)
        self._sinks: dict[Origin, Sequence[FedSink]] = {}

    @property
    def sinks(self) -> list[FedSink]:
        return [sink for sinks in self._sinks.values() for sink in sinks]

    async def resume(self) -> None:
        """Start the sinks of the checkpoint, with what they had not delivered. Raises RunError."""
        for origin in self._kept.sinks:
            await self._started(origin)

    async def take(self, record: Record) -> bool:
        """False for a repeat. Raises InputError, or RunError if a sink cannot start."""
        stage = record.headers.get(STAGE_HEADER)
        # Only the site stage raises alerts, and only its ticks say how far they have come.
        if self._gate and stage not in (SITE_STAGE, FABRIC_STAGE):
            self.next_offset = record.offset + 1
            return True
        result, origin = result_in(record)
        sinks = await self._started(origin)
        self.next_offset = record.offset + 1
        if not is_new(record, self._marks):
            return False
        results: Sequence[Result] = [result]
        if self._gate:
            passing = self._gate.pass_on if stage == SITE_STAGE else self._gate.pass_reroute
            results = passing(result, time.time())
        for sink in sinks:
            sink.offer(results)
        return True

    async def checkpoint(self, committed: int) -> Checkpoint:
        """Waits until the sinks can lose nothing from before it."""
        gate = self._gate
        held, paged = (dict(gate.held), set(gate.paged)) if gate else ({}, set())
        kept = Checkpoint(self.next_offset, committed, dict(self._marks), held, paged)
        for origin, sinks in list(self._sinks.items()):
            kept.sinks[origin] = {sink.name: await sink.settle() for sink in sinks}
        return kept

    async def _started(self, origin: Origin) -> Sequence[FedSink]:
        if origin not in self._sinks:
            try:
                sinks = self._sinks_for(origin)
            except InputError as error:
                # A secret's file may be away for a moment, and the record is not to blame.
                raise RunError(str(error)) from None
            for sink in sinks:
                self.push_async_callback(sink.let_go)
                await sink.start()
                if kept := self._kept.sinks.get(origin, {}).get(sink.name):
                    sink.resume(kept)
            self._sinks[origin] = sinks
        return self._sinks[origin]
