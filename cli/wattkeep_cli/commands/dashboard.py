"""`wattkeep dashboard`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli import options


def dashboard(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="RUN", help="A run folder.", readable=False, show_default=False),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A deployment file, to follow its results on Kafka."),
    ] = None,
    site: options.SiteName = None,
    listen: options.PageAddress = None,
) -> None:
    """Serve a read-only page of a run or of a live deployment, until stopped.

    With neither RUN nor --config it follows the default deployment, as `wattkeep worker` does.

    Example: wattkeep dashboard --config deployment.yaml
    """
    if folder is not None and (config or site):
        raise InputError(
            f"{folder}: a run folder has its own site; give RUN, or --config and --site"
        )
    address = options.page_address(listen)

    import asyncio

    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep.schema.site_config import SiteConfig
    from wattkeep.store.reading import open_run
    from wattkeep_cli.signals import run_until_signal
    from wattkeep_sinks.views.dashboard.server import serve
    from wattkeep_sinks.views.dashboard.state import DashboardState

    board, reader = DashboardState(dated=True), None
    if folder is None:
        from wattkeep.bus.kafka.bus import KafkaBus
        from wattkeep.services.results_reader import ResultsReader
        from wattkeep_cli.choices import choose_site

        deployment = load_deployment(config)
        own = SiteConfig(choose_site(deployment, site), deployment.settings)
        reader = ResultsReader(KafkaBus(deployment.kafka), own, board)
    else:
        board.show(open_run(folder))

    async def work() -> None:
        if reader:
            await reader.reach()
        async with serve(board, *address) as url:
            announce(url, address[0])
            await (reader.run() if reader else asyncio.Event().wait())

    run_until_signal(work())


def announce(url: str, host: str) -> None:
    from wattkeep.services.tokens import is_loopback

    print(f"Dashboard: {url}", file=sys.stderr, flush=True)
    if not is_loopback(host):
        print("The page has no login: whoever reaches that address can read it.", file=sys.stderr)
