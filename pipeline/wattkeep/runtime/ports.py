"""What a runtime is plugged into: telemetry on one side, sinks on the other."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from wattkeep.model.commands import Command, Order
from wattkeep.model.frames import Frame
from wattkeep.model.results import Result


@dataclass(frozen=True, slots=True)
class TickInput:
    """All that a source has for one tick."""

    tick: int
    frames: Sequence[Frame]
    orders: Sequence[Order] = ()


class Source(Protocol):
    def ticks(self) -> AsyncIterator[TickInput]:
        """Ticks in rising order, as fast as they are asked for. The runtime sets the pace."""

    def obey(self, command: Command) -> None:
        """Hand a command to the hosts. A recording ignores it."""


class Sink(Protocol):
    async def start(self) -> None:
        """Get ready. Raises InputError or RunError if the set-up is wrong."""

    def offer(self, results: Sequence[Result]) -> None:
        """Take results without waiting on a network. What cannot be held is dropped and counted."""

    async def close(self) -> None:
        """Deliver what is held, within a bounded time, and let go of everything."""
