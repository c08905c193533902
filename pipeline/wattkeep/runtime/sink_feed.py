"""Feeds sinks from the results topic, so that control never waits for one."""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack
from typing import TypeAlias, cast

from wattkeep.model.errors import InputError
from wattkeep.model.frames import Origin
from wattkeep.model.results import Result, Table
from wattkeep.runtime.backlog import PageGate
from wattkeep.runtime.ports import Sink
from wattkeep.runtime.stage_host import FABRIC_STAGE, ORIGIN_HEADER, SITE_STAGE, STAGE_HEADER
from wattkeep.transport.publisher import Publisher
from wattkeep.transport.readers import Record
from wattkeep.wire.codec import decode

SinksFor: TypeAlias = Callable[[Origin], Sequence[Sink]]


class SinkFeed(AsyncExitStack):
    """Each origin has its own sinks, which start when its first result comes."""

    def __init__(self, sinks_for: SinksFor, gate: PageGate | None = None) -> None:
        super().__init__()
        self._sinks_for = sinks_for
        self._gate = gate
        self._sinks: dict[Origin, Sequence[Sink]] = {}

    async def open(self) -> bool:
        """Start the live sinks, so that a wrong set-up shows at once. False if there are none."""
        return bool(await self._started(Origin.LIVE))

    async def run(self, records: AsyncIterator[Record], publisher: Publisher) -> None:
        async for record in records:
            stage = record.headers.get(STAGE_HEADER)
            if self._gate and stage not in (SITE_STAGE, FABRIC_STAGE):
                continue
            try:
                result, origin = _result_in(record)
            except InputError as error:
                await publisher.dead_letter(record, str(error))
                continue
            results = self._passed(result, stage)
            for sink in await self._started(origin):
                sink.offer(results)

    def _passed(self, result: Result, stage: str | None) -> Sequence[Result]:
        if self._gate is None:
            return [result]
        # Only the site stage raises alerts, and only its ticks say how far they have come.
        if stage == SITE_STAGE:
            return self._gate.pass_on(result, time.time())
        return self._gate.pass_reroute(result, time.time())

    async def _started(self, origin: Origin) -> Sequence[Sink]:
        if origin not in self._sinks:
            self._sinks[origin] = self._sinks_for(origin)
            for sink in self._sinks[origin]:
                await sink.start()
                self.push_async_callback(sink.close)
        return self._sinks[origin]


def _result_in(record: Record) -> tuple[Result, Origin]:
    message = decode(record.value)
    if not isinstance(message, Table):
        raise InputError(f"a {type(message).__name__} is not a result")
    try:
        return cast(Result, message), Origin(record.headers.get(ORIGIN_HEADER, ""))
    except ValueError:
        raise InputError(f'the "{ORIGIN_HEADER}" header is missing or unknown') from None
