"""Operators' orders, as a limit on the site and a hold on raises."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from msgspec.structs import replace

from wattkeep.model.messages.commands import Curtail, EndCurtail, Freeze, Resume
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.results import Curtailment
from wattkeep.model.state import Processor, stored, stored_as
from wattkeep.model.topology.site import SITE
from wattkeep.model.units import format_time, format_watts

# Start cutting one window and one actuation delay early, so that power is down when the order
# starts.
LEAD_S = 15

CapOrder: TypeAlias = Freeze | Resume | Curtail | EndCurtail


@stored_as("booking")
@dataclass(slots=True)
class Booking:
    """One curtailment, from when it is ordered until its line has risen out of reach."""

    order: Curtail
    line_w: float = math.inf
    refusal: str | None = None


class Orders(Processor, tag="cap_orders"):
    """Any number of curtailments stand at once, and the lowest line among them is the site's."""

    _waiting: list[CapOrder] = stored("waiting")
    frozen: bool = stored("frozen")
    _freeze: Freeze | None = stored("freeze")
    _bookings: list[Booking] = stored("bookings")
    _last: int | None = stored("last")
    # The booking that binds first. Older snapshots have only these, and older readers take them.
    _curtail: Curtail | None = stored("curtail")
    _line_w: float = stored("line_w")
    _refusal: str | None = stored("refusal")

    def __init__(self) -> None:
        self._waiting, self._bookings = [], []
        self.frozen, self._freeze, self._last = False, None, None
        self._curtail, self._line_w, self._refusal = None, math.inf, None
        self.results: list[Curtailment] = []
        """Of the last step."""

    def _after_restore(self) -> None:
        if self._curtail and not self._bookings:
            self._bookings = [Booking(self._curtail, self._line_w, self._refusal)]

    def add(self, order: CapOrder) -> None:
        self._waiting.append(order)

    def step(self, tick: int, power_w: float, full_w: float) -> float:
        """The power that the site must stay under now. `full_w` is what it could draw uncapped."""
        # No step is taken while nothing is ordered, and that time is no part of a ramp.
        if not self._bookings:
            self._last = None
        self.results = []
        for due in [order for order in self._waiting if order.tick <= tick]:
            self._waiting.remove(due)
            self._take(due, tick, power_w)
        elapsed_s, self._last = tick - (tick if self._last is None else self._last), tick
        for each in self._bookings:
            _move_line(each, tick, elapsed_s, power_w, full_w)
        self._bookings = [x for x in self._bookings if tick < x.order.end or x.line_w < math.inf]
        self._bookings.sort(key=lambda each: (each.line_w, each.order.start))
        self._curtail, self._line_w, self._refusal = None, math.inf, None
        for first in self._bookings[:1]:
            self._curtail, self._line_w, self._refusal = first.order, first.line_w, first.refusal
        return self._line_w

    def _take(self, order: CapOrder, tick: int, power_w: float) -> None:
        if isinstance(order, Freeze | Resume):
            self._freeze = order if isinstance(order, Freeze) else None
            self.frozen = self._freeze is not None
            return
        live = [each for each in self._bookings if tick < each.order.end]
        if isinstance(order, EndCurtail):
            own = [each for each in live if each.order.id == order.id]
            begun = [x for x in own if x.line_w < math.inf or x.order.start <= tick]
            for each in begun or sorted(own, key=lambda each: each.order.start)[:1]:
                self._end(each, tick)
            return
        replaced = [each for each in live if order.replaces(each.order)]
        for each in replaced:
            self._end(each, tick)
        # One that begins at once takes over the line where it stands. Otherwise that line climbs.
        line_w = min((each.line_w for each in replaced), default=math.inf)
        if planned_w(order, tick) > line_w:
            line_w = math.inf
        self._bookings.append(Booking(order, line_w, too_late(order, tick, power_w)))
        self.results.append(_result(tick, order))

    def _end(self, booking: Booking, tick: int) -> None:
        booking.order = replace(booking.order, end=tick)
        self.results.append(_result(tick, booking.order))

    def standing(self, tick: int) -> list[Freeze | Curtail]:
        """What is in force or booked, with the orders that wait for the next tick."""
        after = Orders()
        after._bookings = [dataclasses.replace(each) for each in self._bookings]
        after._freeze = self._freeze or (Freeze(0) if self.frozen else None)
        for order in self._waiting:
            after._take(order, tick, 0)
        booked = (each.order for each in after._bookings if tick < each.order.end)
        return [*filter(None, [after._freeze]), *sorted(booked, key=lambda each: each.start)]

    @property
    def curtailments(self) -> list[Curtail]:
        return [each.order for each in self._bookings]

    def open_results(self, tick: int) -> list[Curtailment]:
        return [_result(tick, each) for each in self.curtailments]

    def conditions(self, lowest_w: float, sheddable_w: float = 0) -> Iterator[Condition]:
        """`lowest_w` is what the site would draw with every job at its floor, and `sheddable_w`
        what stopping jobs may take off that.
        """
        if self.frozen:
            summary = "Caps are frozen: none rises, though cuts still happen. Resume to end this."
            yield Condition("frozen", SITE, Severity.INFO, summary)
        if (order := self._curtail) is None:
            return
        summary = f"The site is curtailed to {_wanted(order)} until {format_time(order.end)}."
        yield Condition("curtailment", SITE, Severity.INFO, summary)
        for each in self._bookings:
            order, refusal = each.order, each.refusal
            if lowest_w - sheddable_w > order.power_w and (self._last or 0) < order.end:
                refusal = (
                    f"with every job at its floor the site draws {format_watts(lowest_w)}. "
                    f"Pause jobs worth {format_watts(lowest_w - order.power_w)}."
                )
            if refusal:
                summary = f"Caps cannot hold the site to {_wanted(order)}: {refusal}"
                yield Condition("curtailment-infeasible", SITE, Severity.CRITICAL, summary)
                return

    @property
    def idle(self) -> bool:
        return not (self._waiting or self.frozen or self._bookings)


def planned_w(order: Curtail, tick: int) -> float:
    """Where its line stands on the way down, if it was ordered in time."""
    return order.power_w + order.ramp_w_per_s * max(order.start - LEAD_S - tick, 0)


def _move_line(booking: Booking, tick: int, elapsed_s: int, power_w: float, full_w: float) -> None:
    order, step_w = booking.order, booking.order.ramp_w_per_s * elapsed_s
    if tick >= order.end:
        booking.line_w, booking.refusal = booking.line_w + step_w, None
        if booking.line_w > full_w:
            booking.line_w = math.inf
    elif planned_w(order, tick) > max(full_w, order.power_w) and not booking.line_w <= full_w:
        # The order does not bind yet: the site could not reach the line if it tried.
        booking.line_w = math.inf
    else:
        # Even when it is late, the line falls no faster than the ramp from where the site stands.
        from_w = booking.line_w if math.isfinite(booking.line_w) else power_w
        booking.line_w = max(planned_w(order, tick), from_w - step_w)


def _wanted(order: Curtail) -> str:
    return f"{format_watts(order.power_w)} from {format_time(order.start)}"


def _result(tick: int, order: Curtail) -> Curtailment:
    figures = order.start, max(order.end, order.start), order.power_w, order.ramp_w_per_s
    return Curtailment(tick, order.id, *figures, order.by)


def too_late(order: Curtail, tick: int, power_w: float) -> str | None:
    """Why its ramp cannot get there by its start, if it cannot."""
    ready = tick + LEAD_S + math.ceil((power_w - order.power_w) / order.ramp_w_per_s)
    if power_w <= order.power_w or ready <= order.start:
        return None
    return (
        f"at the given ramp it gets there at {format_time(ready)}. "
        "Order a steeper ramp or a later start."
    )
