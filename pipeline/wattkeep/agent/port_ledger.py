"""The ports that wattkeep has switched off, in a file that outlasts it. Only these are switched on.

The agent and `fabric restore` take turns at it, by a lock that ends with its holder.
"""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import msgspec

from wattkeep.agent.actuators.ports.protocol import SwitchPort
from wattkeep.model.errors import InputError, RunError, os_cause

LEDGER_VERSION = 1
_RETRY_S = 0.1


class TakenPort(msgspec.Struct):
    port: SwitchPort
    since: int
    confirmed: bool = False
    """It was read back as off. An entry is written before the order, which may then have failed."""


class Ledger(msgspec.Struct):
    version: int = LEDGER_VERSION
    taken: dict[str, TakenPort] = {}
    """By the name of the link."""
    spared: set[str] = set()
    """Links that an operator put back. They stay in until the controller stops asking for them."""
    commanded: int = 0
    """When an agent last had a command, to the minute."""


class LedgerFile:
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> Ledger:
        """Raises InputError, since an empty one in its place would leave ports off for good."""
        try:
            ledger = msgspec.json.decode(self.path.read_bytes(), type=Ledger)
        except FileNotFoundError:
            return Ledger()
        except OSError as error:
            raise InputError(f"{self.path}: {os_cause(error)}; check agent.ports.ledger") from None
        except msgspec.DecodeError as error:
            raise InputError(f"{self.path}: it is damaged ({error}); mend it by hand") from None
        if ledger.version > LEDGER_VERSION:
            raise InputError(f"{self.path}: it has format {ledger.version}; upgrade wattkeep")
        return ledger

    def write(self, ledger: Ledger) -> None:
        """It is on the disk when this returns. Raises RunError."""
        draft = self.path.with_name(f"{self.path.name}.new")
        try:
            with draft.open("wb") as file, ExitStack() as stack:
                file.write(msgspec.json.format(msgspec.json.encode(ledger, order="sorted")))
                file.flush()
                os.fsync(file.fileno())
                draft.replace(self.path)
                stack.callback(os.close, folder := os.open(self.path.parent, os.O_RDONLY))
                os.fsync(folder)
        except OSError as error:
            raise self._unwritable(error) from None

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[Ledger]:
        """Raises InputError or RunError."""
        try:
            lock = os.open(f"{self.path}.lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        except OSError as error:
            raise self._unwritable(error) from None
        try:
            while not _takes(lock):  # noqa: ASYNC110 - Another process holds it.
                await asyncio.sleep(_RETRY_S)
            yield self.read()
        finally:
            os.close(lock)

    def _unwritable(self, error: OSError) -> RunError:
        return RunError(
            f"{self.path}: {os_cause(error)}; put agent.ports.ledger where it can be written"
        )


def _takes(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
