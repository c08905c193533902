"""What the commands of a Kafka deployment share: finding their site, and ending on a signal."""

import asyncio
import logging
import signal
from collections.abc import Coroutine
from typing import Any

from wattkeep.model.deployment import Deployment
from wattkeep.model.errors import InputError
from wattkeep.model.site import Site
from wattkeep.model.site_file import load_site
from wattkeep.runtime.tasks import until_first_ends
from wattkeep_generators.scenario import Scenario, load_scenario


def choose_scenario(deployment: Deployment, name: str | None) -> Scenario:
    if name is not None or deployment.scenario is None:
        return load_scenario("demo" if name is None else name)
    try:
        return load_scenario(deployment.scenario, deployment.folder)
    except InputError as error:
        raise InputError(f"{deployment.document.place(('scenario',))}: {error}") from None


def choose_site(deployment: Deployment, name: str | None, scenario: Scenario | None = None) -> Site:
    """The flag's, else the deployment file's, else the scenario's."""
    if name is not None:
        return load_site(name)
    if deployment.site is None:
        return load_site((scenario or choose_scenario(deployment, None)).site)
    try:
        return load_site(deployment.site, deployment.folder)
    except InputError as error:
        raise InputError(f"{deployment.document.place(('site',))}: {error}") from None


def run_until_signal(work: Coroutine[Any, Any, None]) -> None:
    """SIGINT and SIGTERM cancel the work, which then cleans up. Neither is an error."""
    # The clients log every retry, many times a second. We report what comes of them.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    for library in ("faust", "mode"):
        logging.getLogger(library).setLevel(logging.ERROR)

    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await until_first_ends(work, stop.wait())

    asyncio.run(main())
