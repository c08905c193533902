"""How a database that must outlast a power cut is opened and written."""

import sqlite3
from contextlib import ExitStack, suppress
from pathlib import Path

from wattkeep.model.errors import InputError

DAMAGED = ".damaged"
_LOG_BYTES = 2 << 20
"""What its log grows to in steady use."""
_PAGE_BYTES = 4096


def open_versioned(path: Path, newest: int, alone: bool = False) -> sqlite3.Connection:
    """For one thread at a time. Raises InputError if its format is newer, or sqlite3's errors.

    `alone` keeps other readers out, and then reading it takes no room on the disk.
    """
    database = sqlite3.connect(path, check_same_thread=False)
    with ExitStack() as on_failure:
        on_failure.callback(database.close)
        if alone:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
        if (version := database.execute("PRAGMA user_version").fetchone()[0]) > newest:
            raise InputError(
                f"{path}: it has format {version}, and this wattkeep reads up to {newest}; "
                "upgrade wattkeep"
            )
        on_failure.pop_all()
    return database


def set_aside(path: Path) -> Path:
    """Move a damaged database and its log out of the way, and return its new path."""
    aside = path.with_suffix(DAMAGED)
    for suffix in ("", "-wal", "-shm"):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").replace(f"{aside}{suffix}")
    return aside


def use_write_ahead_log(database: sqlite3.Connection) -> None:
    """Each commit is then on the disk when it returns, and readers hold up no writer."""
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = FULL")
    database.execute(f"PRAGMA wal_autocheckpoint = {_LOG_BYTES // _PAGE_BYTES}")
    database.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
    # Some builds overwrite what is deleted, which would double the writing.
    database.execute("PRAGMA secure_delete = OFF")
