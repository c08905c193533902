"""The orders that stand in a deployment and its open alerts, from its stages' snapshots.

A stage is stored as soon as it takes an order, so orders are current. Alerts are as old as the
snapshot, which is `kafka.snapshot_s` at most.
"""

from typing import Any

import msgspec

from wattkeep.bus.protocol import Bus
from wattkeep.bus.topics import Topics
from wattkeep.core.fabric_stage import FabricStage
from wattkeep.core.site_stage import SiteStage
from wattkeep.model.messages.commands import Acknowledge, Curtail, Maintenance, Order, Silence
from wattkeep.model.messages.results import Alert
from wattkeep.model.units import format_time, format_watts
from wattkeep.services.worker.recovery import newest_stored
from wattkeep.wire.site_config import setup_id


class Status(msgspec.Struct):
    tick: int
    orders: list[Order] = []
    alerts: list[Alert] = []
    reload: tuple[int, str] | None = None
    """When another set-up takes over, and its id."""
    heard: int | None = None
    """The newest tick that the site stage had when it was stored."""

    @property
    def curtailments(self) -> list[Curtail]:
        return [each for each in self.orders if isinstance(each, Curtail)]


async def read_status(bus: Bus, topics: Topics, tick: int) -> Status:
    """Raises RunError."""
    status = Status(tick)
    async with bus.log() as bus_log:
        for tp in (each for each in topics.stages if each.topic != topics.power.name):
            state = await newest_stored(bus_log, topics, tp)
            if state and isinstance(stage := state.stage, SiteStage | FabricStage):
                status.orders += stage.standing_orders(tick)
            if state and isinstance(stage := state.stage, SiteStage):
                status.alerts, status.heard = [*stage.firing], state.newest
                if stage.pending_config and stage.pending_config[0] > tick:
                    status.reload = stage.pending_config[0], setup_id(stage.pending_config[1])
    return status


def status_figures(status: Status) -> dict[str, Any]:
    """As plain values."""
    orders = [_order_figures(each, status) for each in status.orders]
    if status.reload:
        start, setup = format_time(status.reload[0]), status.reload[1]
        orders.append(_NO_ORDER | {"order": "reload", "start": start, "what": f"set-up {setup}"})
    taken = {each.alert: each.by for each in status.orders if isinstance(each, Acknowledge)}
    alerts = [
        {key: getattr(each, key) for key in ("id", "rule", "subject", "severity", "summary")}
        | {"start": format_time(each.start), "acknowledged_by": taken.get(each.id)}
        for each in sorted(status.alerts, key=lambda each: each.start)
    ]
    heard = None if status.heard is None else format_time(status.heard)
    return {"at": format_time(status.tick), "heard": heard, "orders": orders, "alerts": alerts}


_NO_ORDER: dict[str, Any] = dict.fromkeys(("id", "start", "end", "power_w", "by", "given"))


def _order_figures(order: Order, status: Status) -> dict[str, Any]:
    figures = _NO_ORDER | {"order": order.__struct_config__.tag, "by": order.by or None}
    figures |= {"given": format_time(order.tick) if order.tick else None, "what": "no cap rises"}
    if isinstance(order, Curtail | Silence | Maintenance):
        figures |= {"start": format_time(order.start), "end": format_time(order.end)}
    match order:
        case Curtail():
            ramp = format_watts(order.ramp_w_per_s * 60)
            what = f"under {format_watts(order.power_w)}, at {ramp} a minute"
            return figures | {"id": order.id or None, "power_w": order.power_w, "what": what}
        case Silence() if order.rules:
            return figures | {"what": f"{', '.join(order.rules)} at {', '.join(order.match)}"}
        case Silence() | Maintenance():
            links = " (links)" * isinstance(order, Maintenance)
            return figures | {"order": "maintenance", "what": ", ".join(order.match) + links}
        case Acknowledge():
            own = (f"{x.rule} at {x.subject}" for x in status.alerts if x.id == order.alert)
            return figures | {"id": order.alert, "what": next(own, "an alert")}
    return figures
