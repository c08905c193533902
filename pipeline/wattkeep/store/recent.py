"""The last minutes of an endless stream of results, kept as a run that its readers can open.

A row goes once it is older than the window, so the size depends on the site alone.
"""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import PowerRows, Result
from wattkeep.model.topology.site import SITE, Site
from wattkeep.schema.settings import Settings
from wattkeep.store.reading import Run, open_run
from wattkeep.store.retention import forget_before
from wattkeep.store.writing import RunWriter

WINDOW_S = 900
RECENT_PREFIX = "wattkeep-recent-"
_FORGET_EVERY_S = 60


def window_for(site: Site, settings: Settings) -> int:
    """Long enough to hold a whole rollup."""
    return max(WINDOW_S, 3 * settings.results.rollup_for(len(site.tree)))


class RecentRun(RunWriter):
    """A sink. It lives in a temporary folder, which `close` removes."""

    def __init__(
        self, site: Site, settings: Settings, origin: Origin, title: str, parent: Path | None = None
    ) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix=RECENT_PREFIX, dir=parent)
        super().__init__(Path(self._folder.name), site, settings, origin, title)
        self._window_s = window_for(site, settings)
        self._forgotten = 0
        self.newest: int | None = None
        """The last tick that the site stage has decided."""
        self.heard_s = 0.0
        """When that came, by the wall clock."""
        self.offers = 0

    async def start(self) -> None:
        await super().start()
        self.run: Run = open_run(self._folder.name)
        """It shows what was offered before the last `flush`."""

    def offer(self, results: Sequence[Result], heard_s: float | None = None) -> None:
        self.offers += 1
        for result in results:
            is_total = isinstance(result, PowerRows) and result.device[:1] == (SITE,)
            if is_total and (self.newest is None or result.tick > self.newest):
                self.newest, self.heard_s = result.tick, heard_s or time.time()
        super().offer(results)

    def flush(self) -> None:
        super().flush()
        if self.newest is not None and self.newest >= self._forgotten + _FORGET_EVERY_S:
            self._forgotten = self.newest
            with self._transaction() as database:
                forget_before(database, self.newest - self._window_s)

    async def close(self) -> None:
        with self._folder:
            await super().close()
