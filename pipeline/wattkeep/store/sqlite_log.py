"""How a database that must outlast a power cut is written."""

import sqlite3

LOG_BYTES = 2 << 20
"""What its log grows to in steady use."""
_PAGE_BYTES = 4096


def use_write_ahead_log(database: sqlite3.Connection) -> None:
    """Each commit is then on the disk when it returns, and readers hold up no writer."""
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = FULL")
    database.execute(f"PRAGMA wal_autocheckpoint = {LOG_BYTES // _PAGE_BYTES}")
    database.execute(f"PRAGMA journal_size_limit = {LOG_BYTES}")
    # Some builds overwrite what is deleted, which would double the writing.
    database.execute("PRAGMA secure_delete = OFF")
