"""The protocols of what feeds the core and of what it feeds: sources and sinks."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from wattkeep.model.messages.blocks import FrameBlock
from wattkeep.model.messages.commands import Command, Order
from wattkeep.model.messages.frames import Frame, NicFrame
from wattkeep.model.messages.reports import Miss
from wattkeep.model.messages.results import Result
from wattkeep.schema.site_config import SiteConfig


@dataclass(frozen=True, slots=True)
class TickInput:
    """All that a source has for one tick."""

    tick: int
    frames: Sequence[Frame]
    orders: Sequence[Order] = ()
    misses: Sequence[Miss] = ()
    setup: SiteConfig | None = None
    """What decides from this tick on, where a recorded deployment was reloaded."""


@dataclass(frozen=True, slots=True)
class BlockInput:
    """Many ticks of a recording's power, and its ports' frames up to their end."""

    block: FrameBlock | None
    ports: Sequence[NicFrame] = ()


class Source(Protocol):
    def ticks(self) -> AsyncIterator[TickInput]:
        """Ticks in rising order, as fast as they are asked for. The caller sets the pace."""

    def obey(self, command: Command) -> None:
        """Hand a command to the hosts. A recording ignores it."""


class BlockSource(Protocol):
    """A recorded trace. Its load does not react, so it may run ahead of the pipeline."""

    def ticks(self) -> AsyncIterator[BlockInput]: ...

    def obey(self, command: Command) -> None: ...


class Sink(Protocol):
    async def start(self) -> None:
        """Get ready. Raises InputError or RunError if the set-up is wrong."""

    def offer(self, results: Sequence[Result]) -> None:
        """Take results without waiting on a network. What cannot be held is dropped and counted."""

    async def close(self) -> None:
        """Deliver what is held, within a bounded time, and let go of everything."""


class FedSink(Sink, Protocol):
    """A sink that is fed from Kafka, and whose work another worker can take over."""

    @property
    def name(self) -> str:
        """The same in every worker. It holds no secret."""

    @property
    def waiting(self) -> int: ...

    @property
    def dropped(self) -> int: ...

    @property
    def rejected(self) -> int: ...

    @property
    def unsettled(self) -> bool:
        """Whether the sink wants a checkpoint now."""

    async def settle(self) -> bytes:
        """Make all that was offered safe: wait until it is delivered, or return it for `resume`."""

    def stored(self) -> None:
        """Called once the bus holds what `settle` last returned."""

    def resume(self, kept: bytes) -> None:
        """After `start`, go on from what a predecessor's `settle` returned."""

    async def let_go(self) -> None:
        """Close at once, even if `start` failed. What is not delivered falls to a successor."""
