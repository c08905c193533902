"""Gathers one message from each of several senders into whole ticks."""

from collections.abc import Collection, Iterator
from typing import Generic, TypeVar

from wattkeep.model.state import Processor, stored

T = TypeVar("T")


class TickGate(Processor, Generic[T], tag="tick_gate"):
    """Ticks come out in order, each once. A message for a closed tick is too late for control."""

    _open: dict[int, dict[int, T]] = stored("open")
    awaited: set[int] = stored("awaited")
    closed: int | None = stored("closed")
    late: int = stored("late")

    def __init__(self, senders: Collection[int]) -> None:
        self._open = {}
        self.awaited = set(senders)
        self.closed = None
        self.late = 0

    def add(self, tick: int, sender: int, message: T) -> None:
        self.awaited.add(sender)
        if self.closed is not None and tick <= self.closed:
            self.late += 1
        else:
            self._open.setdefault(tick, {}).setdefault(sender, message)

    def has_whole_tick(self) -> bool:
        for messages in self._open.values():  # noqa: SIM110 - any() doubles the cost of a frame.
            if len(messages) >= len(self.awaited):
                return True
        return False

    def release(self, through: int | None = None) -> Iterator[tuple[int, dict[int, T]]]:
        """Every tick up to the newest whole one, or up to `through` if that is later."""
        ticks = sorted(self._open)
        due = [tick for tick in ticks if len(self._open[tick]) >= len(self.awaited)]
        if through is not None:
            due.append(through)
        last = max(due, default=None)
        for tick in ticks:
            if last is not None and tick <= last:
                self.closed = tick
                yield tick, self._open.pop(tick)

    @property
    def pending(self) -> Collection[int]:
        return self._open.keys()
