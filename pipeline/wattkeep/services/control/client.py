"""Sends an operator's orders to a deployment, and sums up what its stages answered."""

import time
from collections.abc import Sequence
from typing import Any

from wattkeep.bus.protocol import Bus
from wattkeep.bus.topics import Topics
from wattkeep.core.power.feasibility import CurtailmentForecast
from wattkeep.core.site_stage import SiteStage
from wattkeep.model.messages.commands import Curtail, OperatorOrder, Receipt, Reload
from wattkeep.model.messages.frames import Origin
from wattkeep.model.units import format_time
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.control.sending import send_orders
from wattkeep.services.control.status import Status, read_status
from wattkeep.services.source_publisher import first_free_tick
from wattkeep.services.worker.recovery import WorkersView, newest_stored, workers_view
from wattkeep.wire.signing import Signer
from wattkeep.wire.site_config import encode_setup

NOT_RELOADED = "Nothing was reloaded"
_UNDO_WAIT_S = 2.0


class ControlClient:
    def __init__(self, bus: Bus, own: SiteConfig, signer: Signer | None, wait_s: float) -> None:
        """`own` is the config to assume until the workers have stored theirs."""
        self._bus, self._topics, self._own = bus, Topics(bus.config, own.site), own
        self._signer, self._wait_s = signer, wait_s
        self._view: WorkersView | None = None

    async def present(self) -> tuple[int, SiteConfig]:
        """The tick and the config that an order is made for. Raises RunError."""
        bus, topics = self._bus, self._topics
        await bus.find_topics([topics.receipts.name], "no worker has run with this kafka.prefix")
        self._view = view = await workers_view(bus, topics)
        is_live = view is not None and view.origin is Origin.LIVE
        # A fast simulation is ahead of the clock, and its present is its newest frame.
        now = int(time.time()) if is_live else await first_free_tick(bus, topics)
        return now, view.latest if view else self._own

    async def status(self) -> Status:
        """Raises RunError."""
        return await read_status(self._bus, self._topics, (await self.present())[0])

    async def forecast(self, order: Curtail) -> CurtailmentForecast | None:
        """None until the whole site has been heard. Raises RunError."""
        async with self._bus.log() as bus_log:
            state = await newest_stored(bus_log, self._topics, self._topics.stages[0])
        return state.stage.forecast(order) if state and isinstance(state.stage, SiteStage) else None

    async def send(self, orders: Sequence[OperatorOrder], effect: str) -> dict[str, Any]:
        """Call `present` first. Raises RunError."""
        bus, topics, view = self._bus, self._topics, self._view
        answers = await send_orders(bus, topics, self._signer, orders, self._wait_s)
        given: list[Receipt] = list(filter(None, answers.values()))
        if view and isinstance(orders[0], Reload) and any(each.refusal for each in given):
            # One stage refused the reload, so cancel it at the others before its tick. Otherwise
            # frames and stages would no longer fit.
            tick, before = view.pending_config or (orders[0].tick, view.setup)
            undo = Reload(max(tick, orders[0].tick), encode_setup(before))
            await send_orders(bus, topics, self._signer, [undo], _UNDO_WAIT_S)
            effect, given = NOT_RELOADED, [each for each in given if each.refusal]
            answers = {each.stage: each for each in given}
        return {
            "ok": len(given) == len(answers) and not any(each.refusal for each in given),
            "order": str(orders[0].__struct_config__.tag),
            "at": format_time(orders[0].tick),
            "effect": effect,
            "key_id": self._signer.key_id if self._signer else None,
            "taken_by": [each.stage for each in given if not each.refusal],
            "refusals": {each.stage: each.refusal for each in given if each.refusal},
            "unanswered": [stage for stage, receipt in answers.items() if receipt is None],
        }
