"""Which tables a stored run has. One written by an earlier wattkeep lacks the newer ones."""

from wattkeep.store.reading import Run


def has_table(run: Run, name: str) -> bool:
    return bool(run.rows("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?", name))
