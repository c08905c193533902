"""Follows a deployment's results from outside: no group, no commit and no write.

A session builds its record afresh, from the snapshots and the last minutes of results, and shows
it only once it has caught up. So a start, an outage and a reload are one case.
"""

import asyncio
import logging
import time
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Protocol

from msgspec.structs import asdict

from wattkeep.bus.protocol import Bus, Log
from wattkeep.bus.records import Record
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.model.errors import InputError, RunError
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import Result
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.current_results import current_results
from wattkeep.services.result_records import is_new, result_in
from wattkeep.services.worker.recovery import setup_in_force
from wattkeep.store.recent import RecentRun, window_for
from wattkeep.system.retry import reconnect_forever
from wattkeep.wire.checks import LAST_TICK
from wattkeep.wire.site_config import setup_id

log = logging.getLogger(__name__)

_POLL_S = 0.25
_MAX_AHEAD_S = 10


class Viewer(Protocol):
    def show(self, record: RecentRun | None) -> None:
        """The record to read from now on. The one before it may be closed after this call."""

    def warn(self, trouble: str | None) -> None:
        """Why no results can be read, or None once they can."""


class RunsByOrigin(AsyncExitStack):
    """From records of the results topic to a `RecentRun` for each origin, since they never mix."""

    def __init__(self, setup: SiteConfig, title: str = "", folder: Path | None = None) -> None:
        super().__init__()
        self._setup, self._title, self._folder = setup, title or setup.site.name, folder
        self._runs: dict[Origin, RecentRun] = {}
        self._marks: dict[str, tuple[int, int]] = {}
        self.skipped = 0

    @property
    def current(self) -> RecentRun | None:
        """As in the stages, live data takes over from any other, and stays."""
        newest = max(self._runs.values(), key=lambda run: run.heard_s, default=None)
        return self._runs.get(Origin.LIVE, newest)

    async def run_of(self, origin: Origin) -> RecentRun:
        if origin not in self._runs:
            setup = self._setup
            run = RecentRun(setup.site, setup.settings, origin, self._title, self._folder)
            await run.start()
            self.push_async_callback(run.close)
            self._runs[origin] = run
        return self._runs[origin]

    async def take(self, record: Record) -> None:
        try:
            result, origin = _sound_result(record)
        except InputError as error:
            self.skipped += 1
            if self.skipped.bit_count() == 1:
                log.warning(
                    "%s is skipped (%d so far): %.300r", record.source, self.skipped, str(error)
                )
            return
        # After a takeover, the repeat of an alert's start would otherwise undo its end.
        if is_new(record, self._marks):
            (await self.run_of(origin)).offer([result], min(record.time_ms / 1000, time.time()))


class ResultsReader:
    def __init__(
        self, bus: Bus, own: SiteConfig, viewer: Viewer, title: str = "", folder: Path | None = None
    ) -> None:
        """`own` is the config to assume until the workers have stored theirs. The record is kept
        under `folder`, or else with the system's temporary files.
        """
        self._title, self._folder = title, folder
        self._bus, self._own, self._viewer = bus, own, viewer
        self._topics = Topics(bus.config, own.site)
        self._results = TopicPartition(self._topics.results.name, 0)
        self._shown = RunsByOrigin(own)

    async def reach(self) -> None:
        """Raises RunError if no broker answers, which is an error only at the start."""
        async with self._bus.log():
            pass

    async def run(self) -> None:
        """Follow the results until cancelled."""
        try:
            while True:
                await reconnect_forever("dashboard", self._session)
        finally:
            self._viewer.show(None)
            await self._shown.aclose()

    async def _session(self) -> None:
        """Follow the results, and return when the workers have switched to another config."""
        names = self._topics.results.name, self._topics.snapshots.name
        try:
            await self._bus.find_topics(names, "start a worker, or check kafka.prefix")
            async with self._bus.log() as bus_log:
                setup = await setup_in_force(bus_log, self._topics) or self._own
                await self._keep_up(bus_log, setup, await self._catch_up(bus_log, setup))
        except RunError as error:
            self._viewer.warn(str(error))
            raise

    async def _catch_up(self, bus_log: Log, setup: SiteConfig) -> int:
        first, end = await bus_log.bounds(self._results)
        # Back from the last result, since a snapshot is as old as that if the workers are gone.
        last = [each async for each in bus_log.read(self._results, max(first, end - 1), end)]
        until_s = min([time.time(), *(each.time_ms / 1000 for each in last)])
        back_s = max(window_for(setup.site, setup.settings), 2 * self._bus.config.snapshot_s)
        since = max(0, int(until_s - back_s))
        current = await current_results(bus_log, Topics(self._bus.config, setup.site), since)
        start = await bus_log.offset_at(self._results, since)
        end = (await bus_log.ends([self._results]))[self._results]
        spare = RunsByOrigin(setup, self._title, self._folder)
        try:
            for origin, results in current.items():
                (await spare.run_of(origin)).offer(results)
            async for record in bus_log.read(self._results, first if start is None else start, end):
                await spare.take(record)
            self._shown, spare = spare, self._shown
            self._viewer.show(self._shown.current)
            self._viewer.warn(None)
        finally:
            await spare.aclose()
        return end

    async def _keep_up(self, bus_log: Log, setup: SiteConfig, offset: int) -> None:
        store, stored = self._topics.snapshot_partition(self._topics.stages[0]), None
        while True:
            ends = await bus_log.ends([self._results, store])
            if ends[self._results] < offset:
                raise RunError(f"{self._results} has become shorter")
            async for record in bus_log.read(self._results, offset, ends[self._results]):
                await self._shown.take(record)
            offset = ends[self._results]
            self._viewer.show(self._shown.current)
            if ends[store] != stored:
                stored, in_force = ends[store], await setup_in_force(bus_log, self._topics)
                if in_force and setup_id(in_force) != setup_id(setup):
                    return
            await asyncio.sleep(_POLL_S)


def _sound_result(record: Record) -> tuple[Result, Origin]:
    message, origin = result_in(record)
    # One tick from a wrong clock would push all the true ones out of the window.
    if origin is Origin.LIVE and message.tick > record.time_ms / 1000 + _MAX_AHEAD_S:
        raise InputError(f"tick {message.tick} is in the future")
    for name, value in asdict(message).items():
        low, high = (0, LAST_TICK) if name in ("start", "end") else (-(2**63), 2**63 - 1)
        if isinstance(value, int if low else int | float) and not low <= value <= high:
            raise InputError(f"{name} is out of range")
    return message, origin
