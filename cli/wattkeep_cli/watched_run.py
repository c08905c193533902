"""An embedded run on the live page. The server shares the run's event loop, and outlasts it."""

import asyncio
import signal
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from wattkeep.model.messages.frames import Origin
from wattkeep.schema.site_config import SiteConfig
from wattkeep.store.reading import open_run
from wattkeep.store.recent import RecentRun
from wattkeep_cli.commands.dashboard import announce
from wattkeep_sinks.views.dashboard.server import serve
from wattkeep_sinks.views.dashboard.state import DashboardState


@dataclass(frozen=True)
class Page:
    runner: asyncio.Runner
    board: DashboardState
    url: str

    def stay(self, folder: Path) -> None:
        """Show the whole of the finished run, until Ctrl-C or SIGTERM."""

        async def wait() -> None:
            stop = asyncio.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
            print(f"The run has ended, and stays at {self.url} until Ctrl-C.", file=sys.stderr)
            await stop.wait()

        self.board.show(open_run(folder))
        sys.stdout.flush()
        self.runner.run(wait())


class ShownRun(RecentRun):
    """Recent results that the live page shows for as long as the run lasts."""

    def __init__(
        self, board: DashboardState, setup: SiteConfig, origin: Origin, title: str
    ) -> None:
        super().__init__(setup.site, setup.settings, origin, title)
        self._board = board

    async def start(self) -> None:
        await super().start()
        self._board.show(self)

    async def close(self) -> None:
        self._board.show(None)
        await super().close()


@contextmanager
def open_page(address: tuple[str, int]) -> Iterator[Page]:
    """Serve the live page from a new event loop. Raises RunError."""
    board, served = DashboardState(), AsyncExitStack()
    with asyncio.Runner() as runner:
        url = runner.run(served.enter_async_context(serve(board, *address)))
        announce(url, address[0])
        try:
            yield Page(runner, board, url)
        finally:
            runner.run(served.aclose())
