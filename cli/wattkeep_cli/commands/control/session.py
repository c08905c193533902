"""What the `control` commands share: read the files, send an order and print the answer."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.model.errors import RunError
from wattkeep.model.units import format_seconds
from wattkeep.schema.deployment.file import load_deployment
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.control.client import NOT_RELOADED, ControlClient
from wattkeep.services.control.orders import Orders
from wattkeep.services.keyring import order_signer
from wattkeep_cli.choices import choose_site
from wattkeep_cli.options import seconds
from wattkeep_cli.output.as_json import json_line
from wattkeep_cli.signals import run_until_signal


class ControlSession:
    def __init__(
        self,
        config: Path | None,
        site: str | None,
        key: Path | None,
        wait: str,
        as_json: bool,
        overrides: list[str] | None = None,
    ) -> None:
        """Read the deployment's files and the key. Raises InputError."""
        self._wait_s, self._as_json = seconds("--wait", wait), as_json
        self.deployment = deployment = load_deployment(config)
        settings = deployment.settings.with_overrides(overrides or ())
        self.setup = SiteConfig(choose_site(deployment, site), settings)
        signer = order_signer(deployment, key)
        self._client = ControlClient(KafkaBus(deployment.kafka), self.setup, signer, self._wait_s)

    def send(self, make: Callable[[int, SiteConfig], Orders]) -> None:
        """`make` is given the present tick and the workers' set-up. Raises RunError."""
        answer: dict[str, Any] = {}

        async def run() -> None:
            answer.update(await self._client.send(make))

        run_until_signal(run())
        if not answer:
            raise RunError("stopped before an answer; the order may have been sent")
        if self._as_json:
            print(json_line(answer))
        if answer["refusals"]:
            stage, cause = next(iter(answer["refusals"].items()))
            took = f" ({len(answer['taken_by'])} other stages took it)" * bool(answer["taken_by"])
            undone = ". Nothing was reloaded" * (answer["effect"] == NOT_RELOADED)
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
