"""The history of a live site: a `run.db` that grows at one end, and is cut at the other.

It is on a write-ahead log, so a power cut leaves it whole, and others can read it meanwhile. Every
call blocks, and can raise RunError.
"""

import logging
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import Result, Table
from wattkeep.model.topology.site import SITE
from wattkeep.schema.site_config import SiteConfig
from wattkeep.store import layout
from wattkeep.store.durable import open_versioned, set_aside, use_write_ahead_log
from wattkeep.store.retention import forget_before
from wattkeep.store.writing import describe_run, explained, put_metadata, write_results

log = logging.getLogger(__name__)

_WRITTEN_UNTIL = "written_until_s"
_CUT_TO = 0.9
"""A cut reads whole tables, so it makes room for a while: down to this share of the bound."""
_ALWAYS_KEPT_S = 600


class History:
    def __init__(self, folder: Path, setup: SiteConfig, title: str) -> None:
        """Raises InputError for a history from a newer wattkeep."""
        self._path, self._title = folder / layout.DATABASE, title
        try:
            self._open(setup)
        # Control matters more than its past, so it starts without one.
        except (sqlite3.DatabaseError, ValueError) as error:
            aside = set_aside(self._path)
            log.error("%s is damaged (%s), and is now %s", self._path, error, aside.name)
            self._open(setup)

    def _open(self, setup: SiteConfig) -> None:
        with explained(self._path):
            self._database = database = open_versioned(self._path, layout.FORMAT_VERSION)
            database.execute("PRAGMA auto_vacuum = INCREMENTAL")
            # Before the log is turned on, since a run is known by the header of its main file.
            self.describe(setup)
            with database:
                database.execute("DELETE FROM metadata WHERE name = 'summary'")
            select = "SELECT max(json) FROM metadata WHERE name = ?"
            self.written_until_s = float(
                database.execute(select, [_WRITTEN_UNTIL]).fetchone()[0] or 0
            )
            """When the last result that it holds was sent."""
            use_write_ahead_log(database)

    def describe(self, setup: SiteConfig) -> None:
        with explained(self._path):
            describe_run(self._database, setup, Origin.LIVE, self._title)

    def write(self, results: Sequence[Result], until_s: float) -> None:
        by_kind: dict[type[Table], list[Result]] = defaultdict(list)
        for result in results:
            by_kind[type(result)].append(result)
        with explained(self._path), self._database as database:
            write_results(database, by_kind)
            put_metadata(database, {_WRITTEN_UNTIL: until_s})
        self.written_until_s = until_s

    def forget_older_than(self, retention_s: float) -> None:
        """Counted from its newest row, so that a wrong clock at boot costs no history."""
        with explained(self._path):
            if (ticks := self._ticks()) and len(ticks) > retention_s:
                forget_before(self._database, ticks.stop - round(retention_s))

    def shrink_to(self, max_bytes: int) -> None:
        """The oldest rows go first. The last minutes stay, whatever the bound."""
        database = self._database
        with explained(self._path):
            if self._bytes("page_count") <= max_bytes:
                return
            while (
                used := self._bytes("page_count") - self._bytes("freelist_count")
            ) > _CUT_TO * max_bytes:
                ticks = self._ticks()
                share = max(1 - _CUT_TO * max_bytes / used, 0.02)
                forget_before(
                    database,
                    min(ticks.start + round(share * len(ticks)), ticks.stop - _ALWAYS_KEPT_S),
                )
                if self._ticks() == ticks:
                    break
            database.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        """It leaves one plain file, unless a reader has it open."""
        with closing(self._database) as database, suppress(sqlite3.OperationalError):
            database.execute("PRAGMA busy_timeout = 0")
            database.execute("PRAGMA journal_mode = DELETE")

    def _ticks(self) -> range:
        ends = (f"(SELECT {end}(tick) FROM power WHERE device = ?1)" for end in ("min", "max"))
        first, last = self._database.execute(f"SELECT {', '.join(ends)}", [SITE]).fetchone()
        return range(0) if first is None else range(first, last + 1)

    def _bytes(self, pages: str) -> int:
        count, size = (
            self._database.execute(f"PRAGMA {x}").fetchone()[0] for x in (pages, "page_size")
        )
        return int(count * size)
