"""Finds a device's address, so that a name server which hangs holds up nothing else."""

import socket
import time
from contextlib import suppress

from wattkeep.model.errors import DeviceError
from wattkeep.system.executor import SerialExecutor


class HostLookup:
    """It has one look-up under way at most, and keeps the last address that it found."""

    def __init__(self, host: str, patience_s: float) -> None:
        self._host, self._patience_s = host, patience_s
        self._executor, self._address = SerialExecutor(), ""

    async def address(self) -> str:
        """Raises DeviceError if none was ever found."""
        with suppress(OSError, UnicodeError):
            deadline_s = time.monotonic() + self._patience_s
            self._address = await self._executor.run(self._look_up, deadline_s, self._host)
        if not self._address:
            raise DeviceError("its name is unknown; check its address")
        return self._address

    def _look_up(self) -> str:
        found = socket.getaddrinfo(self._host, None, type=socket.SOCK_STREAM)
        # Few PDUs and meters answer on IPv6.
        return str(min(found, key=lambda each: each[0] != socket.AF_INET)[4][0])
