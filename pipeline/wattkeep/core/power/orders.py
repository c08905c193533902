"""Operators' orders, as a limit on the site and a hold on raises."""

import math
from collections.abc import Iterator
from typing import TypeAlias

from msgspec.structs import replace

from wattkeep.model.messages.commands import Curtail, EndCurtail, Freeze, Resume
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.site import SITE
from wattkeep.model.units import format_time, format_watts

# Start cutting one window and one actuation delay early, so that power is down when the order
# starts.
LEAD_S = 15

CapOrder: TypeAlias = Freeze | Resume | Curtail | EndCurtail


class Orders(Processor, tag="cap_orders"):
    """A new curtailment replaces the one before it."""

    _waiting: list[CapOrder] = stored("waiting")
    frozen: bool = stored("frozen")
    _curtail: Curtail | None = stored("curtail")
    _line_w: float = stored("line_w")
    _last: int | None = stored("last")
    _refusal: str | None = stored("refusal")

    def __init__(self) -> None:
        self._waiting = []
        self.frozen = False
        self._curtail = None
        self._line_w = math.inf
        self._last = None
        self._refusal = None

    def add(self, order: CapOrder) -> None:
        self._waiting.append(order)

    def step(self, tick: int, power_w: float, full_w: float) -> float:
        """The power that the site must stay under now. `full_w` is what it could draw uncapped."""
        # No step is taken while nothing is ordered, and that time is no part of a ramp.
        if self._curtail is None:
            self._last = None
        for due in [order for order in self._waiting if order.tick <= tick]:
            self._waiting.remove(due)
            if isinstance(due, Freeze | Resume):
                self.frozen = isinstance(due, Freeze)
            elif isinstance(due, EndCurtail):
                if self._curtail:
                    self._curtail = replace(self._curtail, end=min(tick, self._curtail.end))
            else:
                self._curtail, self._refusal = due, _too_late(due, tick, power_w)
        elapsed_s, self._last = tick - (tick if self._last is None else self._last), tick
        order = self._curtail
        if order is None:
            return math.inf
        step_w = order.ramp_w_per_s * elapsed_s
        if tick >= order.end:
            self._line_w += step_w
            self._refusal = None
            if self._line_w > full_w:
                self._curtail, self._line_w = None, math.inf
            return self._line_w
        planned_w = order.power_w + order.ramp_w_per_s * max(order.start - LEAD_S - tick, 0)
        if planned_w > max(full_w, order.power_w) and not self._line_w <= full_w:
            # The order does not bind yet: the site could not reach the line if it tried.
            self._line_w = math.inf
            return math.inf
        # Even when it is late, the line falls no faster than the ramp from where the site stands.
        from_w = self._line_w if math.isfinite(self._line_w) else power_w
        self._line_w = max(planned_w, from_w - step_w)
        return self._line_w

    def conditions(self, lowest_w: float, sheddable_w: float = 0) -> Iterator[Condition]:
        """`lowest_w` is what the site would draw with every job at its floor, and `sheddable_w`
        what stopping jobs may take off that.
        """
        if self.frozen:
            summary = "Caps are frozen: none rises, though cuts still happen. Resume to end this."
            yield Condition("frozen", SITE, Severity.INFO, summary)
        if (order := self._curtail) is None:
            return
        wanted = f"{format_watts(order.power_w)} from {format_time(order.start)}"
        summary = f"The site is curtailed to {wanted} until {format_time(order.end)}."
        yield Condition("curtailment", SITE, Severity.INFO, summary)
        refusal = self._refusal
        if lowest_w - sheddable_w > order.power_w and (self._last or 0) < order.end:
            refusal = (
                f"with every job at its floor the site draws {format_watts(lowest_w)}. "
                f"Pause jobs worth {format_watts(lowest_w - order.power_w)}."
            )
        if refusal:
            summary = f"Caps cannot hold the site to {wanted}: {refusal}"
            yield Condition("curtailment-infeasible", SITE, Severity.CRITICAL, summary)

    @property
    def curtailment(self) -> Curtail | None:
        """From when it is ordered until its line has risen out of reach."""
        return self._curtail

    @property
    def idle(self) -> bool:
        return not (self._waiting or self.frozen or self._curtail)


def _too_late(order: Curtail, tick: int, power_w: float) -> str | None:
    ready = tick + LEAD_S + math.ceil((power_w - order.power_w) / order.ramp_w_per_s)
    if power_w <= order.power_w or ready <= order.start:
        return None
    return (
        f"at the given ramp it gets there at {format_time(ready)}. "
        "Order a steeper ramp or a later start."
    )
