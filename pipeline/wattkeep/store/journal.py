"""`state.db`: the records that a bus in memory needs to go on after a restart.

Every call blocks. A disk that fails raises RunError.
"""

import json
import logging
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wattkeep.store import layout
from wattkeep.store.durable import open_versioned, set_aside, use_write_ahead_log
from wattkeep.store.writing import explained

log = logging.getLogger(__name__)

JOURNAL_VERSION = 1
_TABLE = """CREATE TABLE IF NOT EXISTS record (
    topic TEXT, partition INTEGER, offset INTEGER, key TEXT, time_ms INTEGER,
    headers TEXT, value BLOB, PRIMARY KEY (topic, partition, offset))"""
_OF_PARTITION = "FROM record WHERE topic = ? AND partition = ?"


class Entry(NamedTuple):
    offset: int
    key: str | None
    time_ms: int
    headers: Mapping[str, str]
    value: bytes


class Change(NamedTuple):
    """What has happened to one partition."""

    topic: str
    partition: int
    first: int
    """Entries before this offset are gone, and so is any whose key comes again."""
    entries: Sequence[Entry]


class Journal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / layout.STATE

    def open(self, partitions: Iterable[tuple[str, int]]) -> dict[tuple[str, int], list[Entry]]:
        """What it holds of these. It forgets all others. Raises InputError for a newer format."""
        wanted = list(partitions)
        try:
            return self._open(wanted)
        # Control matters more than its past, so it starts without one.
        except (sqlite3.DatabaseError, ValueError) as error:
            aside = set_aside(self._path)
            log.error(
                "%s is damaged (%s), and is now %s. Orders, open alerts and calibration start "
                "afresh: give any freeze or curtailment again",
                *(self._path, error, aside.name),
            )
            return self._open(wanted)

    def _open(self, partitions: Sequence[tuple[str, int]]) -> dict[tuple[str, int], list[Entry]]:
        """It only reads, so that a site can start on a full disk."""
        with explained(self._path):
            self._database = database = open_versioned(self._path, JOURNAL_VERSION, alone=True)
            self._wanted: Sequence[tuple[str, int]] | None = partitions
            if not database.execute("SELECT 1 FROM sqlite_schema").fetchone():
                return {each: [] for each in partitions}
            select = f"SELECT offset, key, time_ms, headers, value {_OF_PARTITION} ORDER BY offset"
            return {
                each: [
                    Entry(offset, key, time_ms, json.loads(headers), value)
                    for offset, key, time_ms, headers, value in database.execute(select, each)
                ]
                for each in partitions
            }

    def start_afresh(self, partitions: Iterable[tuple[str, int]]) -> Path:
        """Set all that it holds aside, and return where."""
        self.close()
        aside = set_aside(self._path)
        self._open(list(partitions))
        return aside

    def _prepare(self, partitions: Sequence[tuple[str, int]]) -> None:
        use_write_ahead_log(self._database)
        with self._database as database:
            database.execute(_TABLE)
            stored = database.execute("SELECT DISTINCT topic, partition FROM record")
            database.executemany(f"DELETE {_OF_PARTITION}", set(stored) - set(partitions))

    def write(self, changes: Sequence[Change], sync: bool) -> None:
        """All or none. Without `sync` it outlasts a kill, but perhaps not a power cut."""
        with explained(self._path):
            if self._wanted is not None:
                self._prepare(self._wanted)
                self._wanted = None
            self._database.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            with self._database as database:
                # Something must be written, or the commits before this one would not be synced.
                database.execute("BEGIN")
                database.execute(f"PRAGMA user_version = {JOURNAL_VERSION}")
                for topic, partition, first, entries in changes:
                    database.execute(
                        f"DELETE {_OF_PARTITION} AND offset < ?", (topic, partition, first)
                    )
                    keys = [
                        (topic, partition, each.key) for each in entries if each.key is not None
                    ]
                    database.executemany(f"DELETE {_OF_PARTITION} AND key = ?", keys)
                    rows = (
                        (topic, partition, *each[:3], json.dumps(each.headers), each.value)
                        for each in entries
                    )
                    database.executemany("REPLACE INTO record VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def close(self) -> None:
        self._database.close()
