"""Maintenance on the power side. Each window is an alert, so all can see it while it lasts."""

from collections.abc import Iterator

from wattkeep.model.messages.commands import Silence
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.state import Processor, stored
from wattkeep.model.units import format_time


class Silences(Processor, tag="silences"):
    _windows: list[tuple[int, int, str]] = stored("windows")

    def __init__(self) -> None:
        self._windows = []

    def add(self, order: Silence) -> None:
        """It replaces any earlier window for the same name, which is how one is cut short."""
        kept = [window for window in self._windows if window[2] not in order.match]
        self._windows = [*kept, *((order.start, order.end, name) for name in order.match)]

    def conditions(self, tick: int) -> Iterator[Condition]:
        self._windows = [window for window in self._windows if tick < window[1]]
        for start, end, name in self._windows:
            if start <= tick:
                summary = f"{name} is under maintenance until {format_time(end)}."
                yield Condition("maintenance", name, Severity.INFO, summary)
