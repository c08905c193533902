"""Keeps the site's calendar of curtailments in step with the utility's events.

Each interval is an order whose id names its event and that event's modification. So the calendar is
the only state: after a restart, what stands is not judged again, and whatever belongs to no current
event is ended.
"""

import logging
from collections.abc import Sequence
from typing import TypeAlias
from urllib.parse import quote

from msgspec.structs import replace

from wattkeep.core.power.feasibility import CurtailmentForecast
from wattkeep.model.errors import RunError
from wattkeep.model.messages.commands import Curtail, EndCurtail, OperatorOrder
from wattkeep.model.names import printable
from wattkeep.model.units import format_seconds, format_watts
from wattkeep.schema.deployment.openadr import OpenAdrConfig
from wattkeep.services.control.client import ControlClient
from wattkeep.services.control.local import LocalControlClient
from wattkeep.services.control.orders import Span, curtail_order
from wattkeep.services.openadr.events import Event

log = logging.getLogger(__name__)

Client: TypeAlias = ControlClient | LocalControlClient
_PREFIX = "openadr/"


class Booker:
    def __init__(self, config: OpenAdrConfig, client: Client) -> None:
        self._config, self._client = config, client
        self._opted_in: dict[str, bool] = {}
        """By the stem of an event's ids."""
        self._unfinished: set[str] = set()
        """Events of which only some orders may have been taken."""
        self._stems: set[str] | None = None

    async def follow(self, events: Sequence[Event]) -> list[tuple[Event, bool]]:
        """Take all of the server's events, and opt in or out of each. Raises RunError."""
        current = {_stem(each): each for each in events if not each.is_over}
        if current.keys() != self._stems:
            self._stems = None
            status = await self._client.status()
            booked = {each.id for each in status.curtailments if each.id.startswith(_PREFIX)}
            self._opted_in = {
                stem: self._opted_in[stem] for stem in current.keys() & self._opted_in
            }
            whole = current.keys() - self._unfinished
            self._opted_in |= {x: True for x in whole if any(each.startswith(x) for each in booked)}
            for stem in [each for each in current if each not in self._opted_in]:
                self._opted_in[stem] = await self._judge(current[stem])
            # After the new orders, so that a change does not let the power rise in between.
            if void := sorted(each for each in booked if not each.startswith(tuple(current))):
                await self._give([EndCurtail(status.tick, each) for each in void])
                log.info(
                    "Ended %s, which the server no longer asks for", printable(", ".join(void))
                )
            self._stems = set(current)
        return [(each, self._opted_in.get(_stem(each), True)) for each in events]

    async def _judge(self, event: Event) -> bool:
        name = printable(event.id)
        try:
            orders = await self._orders(event)
        except ValueError as error:
            log.warning("Opted out of %s: %s", name, printable(str(error)))
            return False
        if not event.is_test:
            self._unfinished.add(_stem(event))
            await self._give(orders)
            self._unfinished.discard(_stem(event))
        lowest = format_watts(min(x.power_w for x in orders)) if orders else "nothing"
        log.info("Opted in to %s, which asks for %s%s", name, lowest, " as a test" * event.is_test)
        return True

    async def _orders(self, event: Event) -> list[Curtail]:
        """Raises ValueError with why the event is declined."""
        config, (now, setup) = self._config, await self._client.present()
        present_w = (await self._forecast(Curtail(now, 1, now, now + 1, 1.0))).power_w
        intervals = [x for x in event.intervals(config.levels, present_w) if x.end > now]
        if not intervals:
            return []
        if (lowest_w := min(each.power_w for each in intervals)) < config.lowest:
            raise ValueError(f"it asks for {format_watts(lowest_w)}, which is under openadr.lowest")
        if (
            length_s := max(x.end for x in intervals) - min(x.start for x in intervals)
        ) > config.longest_s:
            raise ValueError(
                f"it lasts {format_seconds(length_s)}, which is over openadr.longest_s"
            )
        ramp_w_per_s, orders = config.ramp_per_min and config.ramp_per_min / 60, []
        for i, each in enumerate(intervals):
            order = curtail_order(
                now, setup.site, each.power_w, _fixed(each.start, each.end), ramp_w_per_s
            )
            forecast = await self._forecast(replace(order, start=order.start + config.late_s))
            if not forecast.feasible:
                raise ValueError(
                    f"the site cannot hold {format_watts(each.power_w)}: {forecast.refusal}"
                )
            if (forecast.work_lost or 0) > config.max_loss:
                raise ValueError(
                    f"it would cost {forecast.work_lost:.1%}, which is over openadr.max_loss"
                )
            orders.append(replace(order, id=f"{_stem(event)}{i + 1}"))
        return orders

    async def _forecast(self, order: Curtail) -> CurtailmentForecast:
        if (forecast := await self._client.forecast(order)) is None:
            raise RunError("not all of the site has been heard yet")
        return forecast

    async def _give(self, orders: Sequence[OperatorOrder]) -> None:
        for order in orders:
            await self._client.present()
            answer = await self._client.send(
                [replace(order, by=f"OpenADR, as {self._config.name}")], ""
            )
            if not answer["ok"]:
                raise RunError(next(iter(answer["refusals"].values()), "the site gave no answer"))


def _stem(event: Event) -> str:
    return f"{_PREFIX}{quote(event.id, safe='')}/{event.modification}/"


def _fixed(start: int, end: int) -> Span:
    return lambda _: (start, end)
