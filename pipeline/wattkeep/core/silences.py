"""What operators have quieted: maintenance windows, silences and acknowledged alerts.

Each is an alert itself, so all can see it while it lasts, and paging learns of it from there.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import Acknowledge, Silence
from wattkeep.model.messages.conditions import Condition, Severity, silence_subject
from wattkeep.model.messages.results import Alert
from wattkeep.model.state import Processor, stored
from wattkeep.model.units import format_time

_OWN_RULES = "maintenance", "silence", "acknowledged"


class Silences(Processor, tag="silences"):
    _windows: list[tuple[int, int, str]] = stored("windows")
    """Of maintenance, as older snapshots and readers have them."""
    _orders: list[Silence] = stored("orders")
    """Each has one place, and at most one rule."""
    _acknowledged: list[tuple[Acknowledge, Severity]] = stored("acknowledged")

    def __init__(self) -> None:
        self._windows, self._orders, self._acknowledged = [], [], []

    def _after_restore(self) -> None:
        if not self._orders:
            self._orders = [Silence(0, start, end, (name,)) for start, end, name in self._windows]

    def add(self, order: Silence) -> None:
        """It replaces any earlier one for the same names, which is how one is cut short."""
        rules: list[tuple[str, ...]] = [(each,) for each in order.rules] or [()]
        parts = [replace(order, match=(name,), rules=own) for name in order.match for own in rules]
        names = {(each.match, each.rules) for each in parts}
        self._keep([*(x for x in self._orders if (x.match, x.rules) not in names), *parts])

    def acknowledge(self, order: Acknowledge, firing: Iterable[Alert]) -> None:
        """Raises InputError."""
        named = [
            each
            for each in firing
            if order.alert in (each.id, each.rule, each.subject) and each.rule not in _OWN_RULES
        ]
        if not named:
            raise InputError("no such alert is firing; `wattkeep control status` lists them")
        own = {each.id: (replace(order, alert=each.id), each.severity) for each in named}
        others = [each for each in self._acknowledged if each[0].alert not in own]
        self._acknowledged = [*others, *own.values()]

    def standing(self, tick: int) -> list[Silence | Acknowledge]:
        return [*(x for x in self._orders if tick < x.end), *(x for x, _ in self._acknowledged)]

    def conditions(self, tick: int, firing: Iterable[Alert]) -> Iterator[Condition]:
        if self._orders:
            self._keep([each for each in self._orders if tick < each.end])
        for each in (each for each in self._orders if each.start <= tick):
            (name,), until = each.match, format_time(each.end)
            if each.rules:
                subject = silence_subject(each.rules[0], name)
                summary = f"Nobody is paged about {subject} until {until}."
                yield Condition("silence", subject, Severity.INFO, summary)
            else:
                summary = f"{name} is under maintenance until {until}."
                yield Condition("maintenance", name, Severity.INFO, summary)
        if self._acknowledged:
            yield from self._acknowledgements({each.id: each for each in firing})

    def _acknowledgements(self, firing: dict[str, Alert]) -> Iterator[Condition]:
        """One ends with its alert, or when that grows graver."""
        self._acknowledged = [
            (order, severity)
            for order, severity in self._acknowledged
            if order.alert in firing and firing[order.alert].severity is severity
        ]
        for order, _ in self._acknowledged:
            alert = firing[order.alert]
            summary = f"{order.by or 'Someone'} is seeing to {alert.rule} at {alert.subject}."
            yield Condition("acknowledged", alert.id, Severity.INFO, summary)

    def _keep(self, orders: list[Silence]) -> None:
        self._orders = orders
        self._windows = [(x.start, x.end, x.match[0]) for x in orders if not x.rules]
