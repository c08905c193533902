"""What the `control` commands share: sign an order, send it, and say what the workers answered."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from wattkeep.model.commands import OperatorOrder, Receipt, Reload
from wattkeep.model.deployment import load_deployment
from wattkeep.model.errors import RunError
from wattkeep.model.frames import Origin
from wattkeep.model.setup import Setup
from wattkeep.model.units import format_seconds, format_time
from wattkeep.runtime.ordering import send_orders
from wattkeep.runtime.recovery import workers_view
from wattkeep.runtime.remote import first_free_tick
from wattkeep.transport.cluster import find_topics
from wattkeep.transport.topics import Topics
from wattkeep.wire.setup import encode_setup
from wattkeep_cli.choices import choose_site
from wattkeep_cli.json_output import json_line
from wattkeep_cli.keyring import order_signer
from wattkeep_cli.options import seconds
from wattkeep_cli.signals import run_until_signal

_NOT_RELOADED = "Nothing was reloaded"
_UNDO_WAIT_S = 2.0

Orders: TypeAlias = tuple[Sequence[OperatorOrder], str]
"""With what is true once they are taken."""


class OrderDesk:
    def __init__(
        self,
        config: Path | None,
        site: str | None,
        key: Path | None,
        wait: str,
        as_json: bool,
        overrides: list[str] | None = None,
    ) -> None:
        """Raises InputError."""
        self._wait_s, self._as_json = seconds("--wait", wait), as_json
        self.deployment = deployment = load_deployment(config)
        settings = deployment.settings.with_overrides(overrides or ())
        self.setup = Setup(choose_site(deployment, site), settings)
        self._signer = order_signer(deployment, key)

    def send(self, make: Callable[[int, Setup], Orders]) -> None:
        """`make` is given the present tick and the workers' set-up. Raises RunError."""
        answer: dict[str, Any] = {}

        async def run() -> None:
            answer.update(await self._send(make))

        run_until_signal(run())
        if not answer:
            raise RunError("stopped before an answer; the order may have been sent")
        if self._as_json:
            print(json_line(answer))
        if answer["refusals"]:
            stage, cause = next(iter(answer["refusals"].items()))
            took = f" ({len(answer['taken_by'])} other stages took it)" * bool(answer["taken_by"])
            undone = ". Nothing was reloaded" * (answer["effect"] == _NOT_RELOADED)
            raise RunError(f"{stage} refused the order{took}: {cause}{undone}")
        if answer["unanswered"]:
            raise RunError(
                f"{', '.join(answer['unanswered'])} gave no answer in "
                f"{format_seconds(self._wait_s)}; the order waits in Kafka, and a worker will "
                "judge it when it gets there"
            )
        if not self._as_json:
            signed = f"signed by key {answer['key_id']}" if answer["key_id"] else "unsigned"
            print(f"{answer['effect']} ({signed}).")

    async def _send(self, make: Callable[[int, Setup], Orders]) -> dict[str, Any]:
        kafka = self.deployment.kafka
        topics = Topics(kafka, self.setup.site)
        await find_topics(kafka, [topics.receipts.name], "no worker has run with this kafka.prefix")
        view = await workers_view(kafka, topics)
        is_live = view is not None and view.origin is Origin.LIVE
        # A fast simulation is ahead of the clock, and its present is its newest frame.
        now = int(time.time()) if is_live else await first_free_tick(kafka, topics)
        orders, effect = make(now, view.latest if view else self.setup)
        answers = await send_orders(kafka, topics, self._signer, orders, self._wait_s)
        given: list[Receipt] = list(filter(None, answers.values()))
        if view and isinstance(orders[0], Reload) and any(each.refusal for each in given):
            # The others go back before its tick, or frames and stages would no longer fit.
            tick, before = view.coming or (orders[0].tick, view.setup)
            undo = Reload(max(tick, orders[0].tick), encode_setup(before))
            await send_orders(kafka, topics, self._signer, [undo], _UNDO_WAIT_S)
            effect, given = _NOT_RELOADED, [each for each in given if each.refusal]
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
