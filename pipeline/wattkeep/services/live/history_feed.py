"""Feeds a live site's history from the results on the bus. All writing is done in a thread.

After a restart it goes on from a little before its last write. A row has a key, so to write it
again changes nothing.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from wattkeep.bus.protocol import Bus
from wattkeep.bus.topics import Topics
from wattkeep.model.errors import InputError, RunError
from wattkeep.model.messages.results import Result
from wattkeep.schema.deployment.run import RunConfig
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.result_records import is_new, result_in
from wattkeep.services.worker.recovery import setup_in_force
from wattkeep.store import layout
from wattkeep.store.durable import DAMAGED
from wattkeep.store.history import History
from wattkeep.store.live_folder import folder_bytes
from wattkeep.system.executor import SerialExecutor
from wattkeep.wire.site_config import setup_id

log = logging.getLogger(__name__)

_READ_S, _WRITE_S, _REVIEW_S, _EXPIRE_S = 0.5, 5.0, 60.0, 3600.0
_OVERLAP_S = 10
_MOST_HELD = 5000
_PATIENCE_S = 600.0
_HISTORY_SHARE = 0.95
"""Of the room that is left in the folder. It grows by the rest until the next review."""


class HistoryFeed:
    def __init__(
        self,
        bus: Bus,
        topics: Topics,
        folder: Path,
        config: RunConfig,
        setup: SiteConfig,
        title: str,
        in_shadow: bool,
    ) -> None:
        """Raises InputError."""
        self._bus, self._topics, self._folder, self._config = bus, topics, folder, config
        self._history, self._setup_id = History(folder, setup, title, in_shadow), setup_id(setup)
        self._executor = SerialExecutor()
        self._offset: int | None = None
        self._marks: dict[str, tuple[int, int]] = {}
        self._held: list[Result] = []
        self._until_s = self._history.written_until_s

    async def follow(
        self, show: Callable[[Sequence[Result]], None], report: Callable[[str | None], None]
    ) -> None:
        """`show` is given each result once, and `report` why writing fails, or None."""
        jobs = (_WRITE_S, self._write), (_REVIEW_S, self._review), (_EXPIRE_S, self._expire)
        due_s = [time.monotonic() + min(every_s, _REVIEW_S) for every_s, _ in jobs]
        while True:
            await asyncio.sleep(_READ_S)
            await self._read(show)
            for i, (every_s, job) in enumerate(jobs):
                if time.monotonic() >= due_s[i] or (job == self._write and self._is_full):
                    due_s[i] = time.monotonic() + every_s
                    try:
                        await job()
                    except RunError as error:
                        report(str(error))
                    else:
                        if job == self._write:
                            report(None)

    async def finish(self, show: Callable[[Sequence[Result]], None]) -> None:
        """Write what is left, and close. Raises RunError."""
        try:
            while await self._read(show) or self._held:
                await self._write()
        finally:
            if not self._executor.busy:
                self._history.close()

    @property
    def _is_full(self) -> bool:
        return len(self._held) >= _MOST_HELD

    async def _read(self, show: Callable[[Sequence[Result]], None]) -> bool:
        """Whether there was anything. What it has no room for waits on the bus."""
        (tp,) = self._topics.results.tps
        async with self._bus.log() as bus_log:
            _, end = await bus_log.bounds(tp)
            if self._offset is None:
                start = await bus_log.offset_at(tp, min(self._until_s, time.time()) - _OVERLAP_S)
                self._offset = end if start is None else start
            before, shown = self._offset, len(self._held)
            try:
                async for record in bus_log.read(tp, before, end):
                    if self._is_full:
                        break
                    self._offset, self._until_s = record.offset + 1, record.time_ms / 1000
                    # One that an older or newer wattkeep left on disk may be unreadable.
                    with suppress(InputError):
                        if is_new(record, self._marks):
                            self._held.append(result_in(record)[0])
            finally:
                show(self._held[shown:])
        return self._offset > before

    async def _write(self) -> None:
        held, until_s = list(self._held), self._until_s
        await self._in_thread(lambda: self._history.write(held, until_s))
        del self._held[: len(held)]

    async def _review(self) -> None:
        await self._in_thread(self._keep_to_size)
        async with self._bus.log() as bus_log:
            setup = await setup_in_force(bus_log, self._topics)
        if setup and setup_id(setup) != self._setup_id:
            await self._in_thread(lambda: self._history.describe(setup))
            self._setup_id = setup_id(setup)

    async def _expire(self) -> None:
        await self._in_thread(lambda: self._history.forget_older_than(self._config.retention_s))

    def _keep_to_size(self) -> None:
        if folder_bytes(self._folder) > _HISTORY_SHARE * self._config.max_size:
            for file in self._folder.glob(f"*{DAMAGED}*"):
                log.warning("%s is deleted, to keep the folder within run.max_size", file)
                file.unlink()
        others = folder_bytes(self._folder) - (self._folder / layout.DATABASE).stat().st_size
        self._history.shrink_to(round(_HISTORY_SHARE * (self._config.max_size - others)))

    async def _in_thread(self, call: Callable[[], None]) -> None:
        try:
            await self._executor.run(call, time.monotonic() + _PATIENCE_S)
        except TimeoutError:
            raise RunError(f"{self._folder}: the disk does not answer; check it") from None
        except (OSError, sqlite3.DatabaseError) as error:
            raise RunError(f"{self._folder / layout.DATABASE}: {error}; check the disk") from None
