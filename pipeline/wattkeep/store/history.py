"""The history of a live site: a `run.db` that grows at one end, and is cut at the other.

It is on a write-ahead log, so a power cut leaves it whole, and others can read it meanwhile. Every
call blocks, and can raise RunError.
"""

import logging
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from wattkeep.model.errors import RunError
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import Result, Table
from wattkeep.model.topology.site import SITE
from wattkeep.schema.site_config import SiteConfig
from wattkeep.store import layout
from wattkeep.store.durable import open_versioned, set_aside, use_write_ahead_log
from wattkeep.store.retention import forget_before
from wattkeep.store.shadow import note_start
from wattkeep.store.writing import describe_run, explained, put_metadata, write_results

log = logging.getLogger(__name__)

_WRITTEN_UNTIL = "written_until_s"
_CUT_TO = 0.9
"""A cut reads whole tables, so it makes room for a while: down to this share of the bound."""
_ALWAYS_KEPT_S = 600


class History:
    def __init__(
        self, folder: Path, setup: SiteConfig, title: str, in_shadow: bool = False
    ) -> None:
        """Raises InputError for a history from a newer wattkeep."""
        self._path, self._title, self._setup = folder / layout.DATABASE, title, setup
        self._in_shadow, self._began = in_shadow, int(time.time())
        self._database: sqlite3.Connection | None = None
        self.written_until_s = 0.0
        """When the last result that it holds was sent."""
        # Control matters more than its past, so it starts without one. Each write tries again.
        with suppress(RunError), self._opened():
            pass

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """Damage can show at any time. The file is then set aside, and the next call starts one."""
        try:
            with explained(self._path):
                self._database = self._database or self._open()
                yield self._database
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:
                raise
            if self._database:
                self._database.close()
            self._database, aside = None, set_aside(self._path)
            log.error("%s is damaged (%s), and is now %s", self._path, error, aside.name)
            raise RunError(f"{self._path} was damaged, and a new history begins") from None

    def _open(self) -> sqlite3.Connection:
        database = open_versioned(self._path, layout.FORMAT_VERSION)
        with ExitStack() as on_failure:
            on_failure.callback(database.close)
            database.execute("PRAGMA auto_vacuum = INCREMENTAL")
            # Before the log is turned on, since a run is known by the header of its main file.
            describe_run(database, self._setup, Origin.LIVE, self._title)
            with database:
                database.execute("DELETE FROM metadata WHERE name = 'summary'")
                note_start(database, self._began, self._in_shadow)
            select = "SELECT total(json) FROM metadata WHERE name = ?"
            (self.written_until_s,) = database.execute(select, [_WRITTEN_UNTIL]).fetchone()
            use_write_ahead_log(database)
            on_failure.pop_all()
        return database

    def describe(self, setup: SiteConfig) -> None:
        self._setup = setup
        with self._opened() as database:
            describe_run(database, setup, Origin.LIVE, self._title)

    def write(self, results: Sequence[Result], until_s: float) -> None:
        by_kind: dict[type[Table], list[Result]] = defaultdict(list)
        for result in results:
            by_kind[type(result)].append(result)
        with self._opened() as database, database:
            write_results(database, by_kind)
            put_metadata(database, {_WRITTEN_UNTIL: until_s})
        self.written_until_s = until_s

    def forget_older_than(self, retention_s: float) -> None:
        """Counted in the seconds that it holds, so that a wrong clock costs no history."""
        select = "SELECT tick FROM power WHERE device = ? ORDER BY tick DESC LIMIT 1 OFFSET ?"
        with self._opened() as database:
            if oldest := database.execute(select, [SITE, round(retention_s) - 1]).fetchone():
                forget_before(database, oldest[0])

    def shrink_to(self, max_bytes: int) -> None:
        """The oldest rows go first. The last minutes stay, whatever the bound."""
        with self._opened() as database:
            if _bytes(database, "page_count") <= max_bytes:
                return
            while (
                used := _bytes(database, "page_count") - _bytes(database, "freelist_count")
            ) > _CUT_TO * max_bytes:
                ticks = _ticks(database)
                share = max(1 - _CUT_TO * max_bytes / used, 0.02)
                forget_before(
                    database,
                    min(ticks.start + round(share * len(ticks)), ticks.stop - _ALWAYS_KEPT_S),
                )
                if _ticks(database) == ticks:
                    break
            database.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        """It leaves one plain file, unless a reader has it open."""
        if self._database is None:
            return
        with closing(self._database) as database, suppress(sqlite3.OperationalError):
            database.execute("PRAGMA busy_timeout = 0")
            database.execute("PRAGMA journal_mode = DELETE")


def _ticks(database: sqlite3.Connection) -> range:
    ends = (f"(SELECT {end}(tick) FROM power WHERE device = ?1)" for end in ("min", "max"))
    first, last = database.execute(f"SELECT {', '.join(ends)}", [SITE]).fetchone()
    return range(0) if first is None else range(first, last + 1)


def _bytes(database: sqlite3.Connection, pages: str) -> int:
    count, size = (database.execute(f"PRAGMA {x}").fetchone()[0] for x in (pages, "page_size"))
    return int(count * size)
