"""A recorded trace as a source of ticks."""

from collections.abc import AsyncIterator, Iterator
from itertools import chain

from wattkeep.ingest.sources.files.coolant_trace import CoolantTrace
from wattkeep.ingest.sources.files.port_trace import PortTrace
from wattkeep.ingest.sources.files.trace import Trace
from wattkeep.model.messages.blocks import FrameBlock
from wattkeep.model.messages.commands import CapCommand, Command
from wattkeep.model.messages.frames import NicFrame
from wattkeep.services.interfaces import BlockInput, TickInput


class TraceSource:
    def __init__(
        self, trace: Trace | CoolantTrace, ports: PortTrace | None = None, paced: bool = False
    ) -> None:
        """A `paced` run is watched as it goes, so each of its blocks is one tick."""
        self._trace, self._ports, self._paced = trace, ports, paced
        self._given = self._into_block = self._block_start = 0

    def progress(self) -> float:
        """The share of the trace's ticks that has been given."""
        return (self._given + self._into_block) / self._trace.ticks

    async def ticks(self) -> AsyncIterator[BlockInput]:
        ports = self._ports.frames() if self._ports else iter(())
        waiting = next(ports, None)
        for block in self._blocks():
            due: list[NicFrame] = []
            while waiting and waiting[0] < block.ticks[-1]:
                due += waiting[1]
                waiting = next(ports, None)
            self._into_block, self._block_start = 0, block.ticks.item(0)
            yield BlockInput(block, due)
            self._given += block.ticks.item(-1) - self._block_start
            self._into_block = 0
        for _, frames in chain([waiting], ports) if waiting else ():
            yield BlockInput(None, frames)

    def _blocks(self) -> Iterator[FrameBlock]:
        if isinstance(self._trace, Trace) and not self._paced:
            return self._trace.blocks()
        return (FrameBlock.repeating(frames, t, t + 1) for t, frames in self._trace.frames())

    def obey(self, command: Command) -> None:
        """Recorded load does not react, so a replay is open loop. A command tells its progress."""
        if isinstance(command, CapCommand):
            self._into_block = command.tick - self._block_start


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
