"""Lets `wattkeep control` find a running site by its deployment file, whatever its --out was.

Each leaves a link to its folder, among the temporary files, in a folder that is its user's alone.
"""

import hashlib
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wattkeep.services.control.local import is_running


@contextmanager
def registered(config: Path | None, folder: Path) -> Iterator[None]:
    """It is only a convenience, so a failure is no error."""
    link = None
    with suppress(OSError):
        _links().mkdir(mode=0o700, exist_ok=True)
        if _is_ours():
            link = _links() / f"{_digest(config)}.{_digest(folder)}"
            link.symlink_to(folder.resolve())
    try:
        yield
    finally:
        if link:
            with suppress(OSError):
                link.unlink()


def running_folders(config: Path | None) -> list[Path]:
    """Of the sites that this user has started with this file, or with none."""
    links = _links().glob(f"{_digest(config)}.*") if _is_ours() else ()
    return sorted(link.resolve() for link in links if is_running(link))


def _links() -> Path:
    return Path(tempfile.gettempdir(), f"wattkeep-{os.getuid()}")


def _is_ours() -> bool:
    with suppress(OSError):
        found = _links().lstat()
        return found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | 0o700
    return False


def _digest(path: Path | None) -> str:
    return hashlib.sha256(os.fsencode(path.resolve() if path else "")).hexdigest()[:16]
