"""One enforcing agent for each GPU on this machine: two would undo each other's limits.

The kernel drops a `flock` when its holder dies, so no lock is ever stale. The files are never
removed, since that would let two agents lock two different files of one name.
"""

import fcntl
import hashlib
import os
import re
import stat
from contextlib import ExitStack
from pathlib import Path

from wattkeep.model.errors import DeviceError, os_cause


class GpuLocks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[str, int] = {}

    def hold(self, identity: str) -> None:
        """Take the GPU until `close`, or raise DeviceError. Never waits."""
        if identity in self._held:
            return
        path = self._folder / _file_name(identity)
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._held[identity] = _lock(path, identity)
        except OSError as error:
            raise DeviceError(
                f"{path}: cannot lock GPU {identity!r}: {os_cause(error)}; "
                "use a folder for locks that only the agent's user can write, with no links"
            ) from error

    def close(self) -> None:
        while self._held:
            os.close(self._held.popitem()[1])


def _file_name(identity: str) -> str:
    """Readable for an operator; the digest keeps apart identities that read the same."""
    readable = re.sub(r"[^A-Za-z0-9-]", "_", identity[:64])
    digest = hashlib.sha256(identity.encode(errors="surrogatepass")).hexdigest()
    return f"{readable}.{digest[:16]}.lock"


def _lock(path: Path, identity: str) -> int:
    with ExitStack() as always, ExitStack() as on_failure:
        folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        always.callback(os.close, folder)
        file = os.open(path.name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600, dir_fd=folder)
        on_failure.callback(os.close, file)
        # The agent runs as root and is about to empty this file, so it must be nothing else.
        found = os.fstat(file)
        if not stat.S_ISREG(found.st_mode) or found.st_nlink != 1:
            raise OSError(0, "Not a plain file")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            pid = os.pread(file, 16, 0).strip()
            raise DeviceError(
                f"GPU {identity!r} is held by another wattkeep agent "
                f"(pid {pid.decode() if pid.isdigit() else 'unknown'}); "
                "stop that agent, or give the two different scopes"
            ) from None
        os.ftruncate(file, 0)
        os.write(file, b"%d\n" % os.getpid())
        on_failure.pop_all()
        return file
