"""The folder of a live site. One process has it at a time, and goes on from what it finds there."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from wattkeep.model.errors import InputError, os_cause
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.store import layout
from wattkeep.store.folder import RUNS, slug
from wattkeep.store.reading import open_run
from wattkeep.store.recent import RECENT_PREFIX


def usual_folder(deployment: Deployment, site_name: str) -> Path:
    usual = Path(deployment.folder or "") / RUNS / f"live-{slug(site_name)}"
    return Path(deployment.run.folder or usual)


@contextmanager
def claim_live_folder(folder: Path) -> Iterator[None]:
    """The system lets go of it however the process ends. Raises InputError."""
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o750, parents=True, exist_ok=True)
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _tidy(folder)
        except BlockingIOError:
            raise InputError(
                f"{folder}: wattkeep is running there already; stop it, or give another --out"
            ) from None
        except OSError as error:
            raise InputError(
                f"{folder}: cannot keep a site there ({os_cause(error)}); give --out a folder on a "
                "local disk that you can write to"
            ) from None
        yield


def _tidy(folder: Path) -> None:
    names = {each.name for each in folder.iterdir()} - {"lost+found"}
    if names and layout.STATE not in names and not _has_live_history(folder):
        raise InputError(
            f"{folder}: the folder is not empty, and is not a live site's; give --out a new or "
            "empty folder"
        )
    (folder / layout.STATE).touch()
    # They are of the last start, and the history is about to move on.
    for name in (layout.SUMMARY, layout.REPORT):
        (folder / name).unlink(missing_ok=True)
    for left_behind in folder.glob(f"{RECENT_PREFIX}*"):
        shutil.rmtree(left_behind)


def _has_live_history(folder: Path) -> bool:
    try:
        return open_run(folder).origin is Origin.LIVE
    except InputError:
        return False


def folder_bytes(folder: Path) -> int:
    total = 0
    for file in folder.rglob("*"):
        with suppress(OSError):
            total += file.lstat().st_size
    return total
