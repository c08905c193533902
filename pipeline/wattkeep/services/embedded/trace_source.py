"""A recorded trace as a source of ticks."""

from collections.abc import AsyncIterator

from wattkeep.ingest.sources.files.coolant_trace import CoolantTrace
from wattkeep.ingest.sources.files.port_trace import PortTrace
from wattkeep.ingest.sources.files.trace import Trace
from wattkeep.model.messages.commands import Command
from wattkeep.services.interfaces import TickInput


class TraceSource:
    def __init__(self, trace: Trace | CoolantTrace) -> None:
        self._trace = trace
        self._given = 0

    def progress(self) -> float:
        """The share of the trace's ticks that has been given."""
        return self._given / self._trace.ticks

    async def ticks(self) -> AsyncIterator[TickInput]:
        for tick, frames in self._trace.frames():
            self._given += 1
            yield TickInput(tick, frames)

    def obey(self, command: Command) -> None:
        """Recorded load does not react, so a replay is open loop."""


class PortSource:
    def __init__(self, trace: PortTrace) -> None:
        self._trace = trace
        self._tick: int | None = None

    def progress(self) -> float:
        return 0.0 if self._tick is None else self._trace.share_done(self._tick)

    async def ticks(self) -> AsyncIterator[TickInput]:
        for tick, frames in self._trace.frames():
            self._tick = tick
            yield TickInput(tick, frames)

    def obey(self, command: Command) -> None:
        """Recorded ports do not react either."""
