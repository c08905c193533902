"""What the `control` commands share: read the files, send an order and print the answer."""

import getpass
import logging
import os
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.model.errors import InputError, RunError
from wattkeep.model.names import printable
from wattkeep.model.units import format_seconds
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.control.client import NOT_RELOADED, ControlClient
from wattkeep.services.control.local import LocalControlClient, is_running
from wattkeep.services.control.orders import Orders
from wattkeep.services.control.running_sites import running_folders
from wattkeep.services.keyring import order_signer
from wattkeep.store.live_folder import usual_folder
from wattkeep_cli.choices import choose_site
from wattkeep_cli.options import seconds
from wattkeep_cli.output.as_json import json_line
from wattkeep_cli.signals import run_until_signal

log = logging.getLogger(__name__)

T = TypeVar("T")


class ControlSession:
    def __init__(
        self,
        config: Path | None,
        site: str | None,
        key: Path | None,
        wait: str,
        as_json: bool,
        run: Path | None,
        overrides: list[str] | None = None,
        signs: bool = True,
    ) -> None:
        """Read the deployment's files and the key. Raises InputError."""
        self._wait_s, self._as_json = seconds("--wait", wait), as_json
        self.deployment = deployment = load_deployment(config)
        settings = deployment.settings.with_overrides(overrides or ())
        self.setup = SiteConfig(choose_site(deployment, site), settings)
        self._folder = run or self._running_folder(config)
        self.client: ControlClient | LocalControlClient
        if self._folder:
            self.client = LocalControlClient(self._folder, self._wait_s)
        else:
            bus, signer = (
                KafkaBus(deployment.kafka),
                order_signer(deployment, key) if signs else None,
            )
            self.client = ControlClient(bus, self.setup, signer, self._wait_s)

    def _running_folder(self, config: Path | None) -> Path | None:
        """That of `wattkeep run`, unless the order is for Kafka. Raises InputError."""
        deployment = self.deployment
        found, usual = running_folders(config), usual_folder(deployment, self.setup.site.name)
        # A trial in shadow beside the real deployment must not get its orders.
        if "kafka" in deployment.document.data:
            for folder in found:
                log.warning("this goes to Kafka; for `wattkeep run`, give --run %s", folder)
            return None
        if len(found) > 1:
            raise InputError(f"--run: wattkeep runs in {' and '.join(map(str, found))}; name one")
        is_there = config and (deployment.run.folder or is_running(usual))
        return found[0] if found else usual if is_there else None

    def ask(self, question: Callable[[], Awaitable[T]]) -> T:
        """Raises RunError."""
        answers: list[T] = []

        async def run() -> None:
            answers.append(await question())

        run_until_signal(run())
        if not answers:
            raise RunError("stopped before an answer; an order may have been sent")
        return answers[0]

    def send(self, make: Callable[[int, SiteConfig], Orders]) -> None:
        """`make` is given the present tick and the workers' set-up. Raises RunError."""

        async def give() -> dict[str, Any]:
            orders, effect = make(*await self.client.present())
            return await self.client.send([replace(each, by=_giver()) for each in orders], effect)

        answer = self.ask(give)
        if self._as_json:
            print(json_line(answer))
        if answer["refusals"]:
            stage, cause = next(iter(answer["refusals"].items()))
            took = f" ({len(answer['taken_by'])} other stages took it)" * bool(answer["taken_by"])
            undone = ". Nothing was reloaded" * (answer["effect"] == NOT_RELOADED)
            raise RunError(f"{stage} refused the order{took}: {cause}{undone}")
        if answer["unanswered"]:
            place = "the process" if self._folder else "Kafka"
            raise RunError(
                f"{', '.join(answer['unanswered'])} gave no answer in "
                f"{format_seconds(self._wait_s)}; the order waits in {place}, "
                "and a worker will judge it when it gets there"
            )
        if not self._as_json:
            signed = f"signed by key {answer['key_id']}" if answer["key_id"] else "unsigned"
            print(f"{answer['effect']} ({f'in {self._folder}' if self._folder else signed}).")


def _giver() -> str:
    """A container's user may have no name."""
    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        user = str(os.getuid())
    return printable(f"{user}@{socket.gethostname()}")
