"""Makes a run folder so that it appears whole or not at all.

The run is built in a hidden draft folder and moved into place at the end. The only files that
are ever replaced are an earlier run's or answer's own;
whatever else lies beside them stays.
"""

import fcntl
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count, takewhile
from pathlib import Path

from wattkeep.model.errors import InputError, RunError, os_cause
from wattkeep.store.layout import DATABASE, STATE, is_run_database

RUNS = Path("runs")
_DRAFT_PREFIX = ".wattkeep-draft-"


@dataclass(frozen=True)
class RunFolder:
    path: Path
    """Where the run will be."""
    draft: Path
    """Where to write it."""

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Gives the draft. Raises RunError if the block cannot write there."""
        try:
            yield self.draft
        except OSError as error:
            raise RunError(
                f"{self.path}: {os_cause(error)}; free some space, or choose another --out"
            ) from None


@contextmanager
def new_run_folder(out: Path | None, title: str) -> Iterator[RunFolder]:
    """Refuse a bad `out` at once; put the draft in place if the block ends without an error."""
    missing: list[Path] = []
    claim = ExitStack()
    try:
        try:
            parent = out.parent if out else RUNS
            missing += takewhile(lambda each: not each.exists(), (parent, *parent.parents))
            if out:
                claim.enter_context(_claimed(out))
            folder = _draft_for(out) if out else _draft_under_runs(title)
        except OSError as error:
            raise InputError(
                f"{out or RUNS}: cannot write a run there ({os_cause(error)}); "
                "give --out a folder that you can write to"
            ) from None
        try:
            yield folder
        except BaseException:
            shutil.rmtree(folder.draft, ignore_errors=True)
            raise
        _publish(folder)
    finally:
        claim.close()
        for made in missing:
            with suppress(OSError):  # It holds a run, ours or another's.
                made.rmdir()


@contextmanager
def _claimed(out: Path) -> Iterator[None]:
    """Keeps a second run from the same folder. The system lets go of the lock however we end."""
    lock = out if out.is_dir() else out.with_name(f"{_DRAFT_PREFIX}{out.name[:200]}.lock")
    lock.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(lock, os.O_RDONLY | (0 if lock is out else os.O_CREAT), 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"{out}: another run is writing there, and a folder takes one at a time; "
                "give --out another folder"
            ) from None
        except OSError:
            pass  # Some network file systems have no locks.
        try:
            yield
        finally:
            if lock is not out:
                lock.unlink(missing_ok=True)
    finally:
        os.close(descriptor)


def _draft_for(out: Path) -> RunFolder:
    if out.is_dir():
        if (out / STATE).exists():
            raise InputError(f"{out}: it holds a live site's history; give --out another folder")
        if not _may_fill(out):
            raise InputError(
                f"{out}: the folder is not empty, and is not an earlier run; "
                "give --out a new or empty folder"
            )
        # Inside, not beside: the folder may be a mount point, or its parent read-only.
        home = out
    elif out.exists() or out.is_symlink():
        raise InputError(f"{out}: this is not a folder; give --out a new or empty folder")
    else:
        home = out.parent
    draft = home / f"{_DRAFT_PREFIX}{secrets.token_hex(4)}"
    draft.mkdir(parents=True)
    return RunFolder(out, draft)


def slug(title: str) -> str:
    return re.sub(r"\W+", "-", title)[:40].strip("-") or "run"


def _draft_under_runs(title: str) -> RunFolder:
    """The draft carries the run's name, so two runs that start together cannot both take it."""
    RUNS.mkdir(exist_ok=True)
    stem = f"{slug(title)}-{datetime.now(UTC):%Y%m%d-%H%M%S}"
    attempts = count(2)
    name = stem
    while True:
        folder = RunFolder(RUNS / name, RUNS / f"{_DRAFT_PREFIX}{name}")
        with suppress(FileExistsError):
            folder.draft.mkdir()
            if not folder.path.exists():
                return folder
            folder.draft.rmdir()
        name = f"{stem}-{next(attempts)}"


def _may_fill(path: Path) -> bool:
    entries = (entry for entry in path.iterdir() if not entry.name.startswith(_DRAFT_PREFIX))
    return is_run_database(path / DATABASE) or all(map(_is_answer, entries))


def _is_answer(file: Path) -> bool:
    """`compare`, `plan`, `report` and `schedule` leave a page, and figures that name it."""
    page, figures = file.with_suffix(".html"), file.with_suffix(".json")
    if file in (page, figures, file.with_suffix(".csv")) and page.is_file() and figures.is_file():
        with suppress(OSError, ValueError, KeyError, TypeError):
            return Path(json.loads(figures.read_bytes())["plot"]).name == page.name
    return False


def _publish(folder: RunFolder) -> None:
    try:
        if folder.path.is_dir() and _may_fill(folder.path):
            if (folder.draft / DATABASE).exists():
                # They were written about the run that is being replaced.
                for file in [*folder.path.glob("compliance-*")]:
                    file.replace(file.with_name(f"stale-{file.name}"))
            for file in sorted(folder.draft.iterdir()):
                file.replace(folder.path / file.name)
            folder.draft.rmdir()
        else:
            # This fails, and harms nothing, if someone has put files there meanwhile.
            folder.draft.rename(folder.path)
    except OSError as error:
        raise RunError(
            f"{folder.path}: cannot put the run there ({os_cause(error)}); it is in {folder.draft}"
        ) from None
