"""Runs a live site with its page and its sinks, and sums up what happened since it started."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

from wattkeep.model.errors import RunError, os_cause
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import Alert, Result
from wattkeep.model.units import format_time
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.services.live.site import LiveSite
from wattkeep.services.monitor import monitor_routes
from wattkeep.services.results_reader import ResultsReader
from wattkeep.store import layout
from wattkeep.store.reading import open_run
from wattkeep.store.writing import save_summary
from wattkeep.system.retry import despite_bugs
from wattkeep_sinks.alert_log import alert_log
from wattkeep_sinks.configured import history_sinks, hooks
from wattkeep_sinks.kept_run import whole_summary
from wattkeep_sinks.summary.sink import SummarySink
from wattkeep_sinks.views.dashboard.server import serve
from wattkeep_sinks.views.dashboard.state import DashboardState
from wattkeep_sinks.views.report.page import write_report

log = logging.getLogger(__name__)

_MOST_LISTED = 1000
_TRIM_EVERY_S = 60
_LARGEST_REPORTED_BYTES = 100 << 20
"""A report on a larger history would hold up a restart."""


class LiveRun:
    def __init__(self, site: LiveSite, deployment: Deployment, notes: Sequence[str] = ()) -> None:
        """`notes` go into the summary."""
        self.site, self._deployment, self._notes = site, deployment, list(notes)
        self._tally, self.board = SummarySink(site.setup.site), DashboardState(dated=True)
        self._began_s = self._ended_s = time.time()
        self._is_trimmed = self._is_complete = False
        self.has_begun = False

    async def run(
        self,
        addresses: Sequence[tuple[str, int]],
        token: str,
        announce: Callable[[str], None],
        duration_s: float | None,
    ) -> None:
        """Until cancelled, or for the duration. Raises InputError or RunError.

        The page takes the first of the `addresses` that is free, and `announce` gets its URL.
        """
        site, deployment = self.site, self._deployment
        # The same after a restart, so that a repeated point overwrites itself.
        run = deployment.kafka.prefix
        receivers = partial(hooks, deployment, site.setup, run=run, notify=False)
        sinks = {
            "history": partial(history_sinks, deployment, site.setup.site, run=run),
            "hooks": partial(receivers, checkpointed=True),
        }
        page = ResultsReader(site.bus, site.setup, self.board, site.title, site.folder)
        async with AsyncExitStack() as stack:
            url = await self._serve(stack, addresses, token)
            await stack.enter_async_context(site.opened(self._show))
            self.has_begun, self._began_s = True, time.time()
            announce(url)
            await site.run(
                sinks, receivers, despite_bugs("the page", page.run), self._last_for(duration_s)
            )

    def conclude(self) -> dict[str, Any]:
        """Leave the summary and the report in the folder, and return the first. Raises RunError."""
        site, counts, notes = self.site, self.site.intake.counts, self._notes
        duration_s = round(self._ended_s - self._began_s)
        if self._is_trimmed:
            notes.append(f"Only the last {_MOST_LISTED:,} alerts, faults and jobs are listed.")
        figures = self._tally.figures() | {
            "shadow": site.in_shadow,
            "input": {"start": format_time(self._began_s), "duration_s": duration_s}
            | asdict(counts),
            "agent": vars(site.agent.summary) if site.agent else None,
            "notes": notes,
        }
        summary = whole_summary(
            site.setup.site, site.title, Origin.LIVE, site.folder, not self._is_complete, figures
        )
        try:
            save_summary(site.folder, summary)
            if (site.folder / layout.DATABASE).stat().st_size <= _LARGEST_REPORTED_BYTES:
                write_report(open_run(site.folder))
        except OSError as error:
            raise RunError(f"{site.folder}: {os_cause(error)}; free some space") from None
        return summary

    async def _serve(
        self, stack: AsyncExitStack, addresses: Sequence[tuple[str, int]], token: str
    ) -> str:
        page = serve(self.board, *addresses[0], token, monitor_routes(self.site.metrics))
        try:
            return await stack.enter_async_context(page)
        except RunError:
            if len(addresses) == 1:
                raise
            return await self._serve(stack, addresses[1:], token)

    async def _last_for(self, duration_s: float | None) -> None:
        self._is_complete = duration_s is None
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(duration_s):
                    while True:
                        await asyncio.sleep(_TRIM_EVERY_S)
                        self._is_trimmed |= self._tally.trim(_MOST_LISTED)
            self._is_complete = True
        finally:
            self._ended_s = time.time()

    def _show(self, results: Sequence[Result]) -> None:
        alerts = []
        for result in filter(self._is_news, results):
            self._tally.offer([result])
            alerts += [result] if isinstance(result, Alert) else []
        for _, moment in groupby(alerts, attrgetter("tick")):
            for level, line in alert_log(list(moment)):
                log.log(level, "%s", line)

    def _is_news(self, result: Result) -> bool:
        """A restart first shows what was in force, and then replays the last moments before it."""
        if isinstance(result, Alert):
            known = self._tally.alert(result.id)
            return known is None or result.tick > known.tick
        return not self.has_begun or result.tick >= self._began_s
