"""What every type of receiver offers. No error's text holds a URL or a secret."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import ClassVar

from wattkeep.system.executor import SerialExecutor
from wattkeep_sinks.outbox import TryAgain


class Refused(Exception):
    """The receiver is gone for good."""


class Failed(Exception):
    """It cannot be told whether another try would help, so a few are made."""


class Receiver:
    """A constructor raises ValueError for a set-up that cannot work, and opens nothing."""

    REPEAT_S: ClassVar[float | None] = None
    """How often it must hear again of what is still firing."""
    TAKES_ACKNOWLEDGEMENTS: ClassVar[bool] = False
    """It is told when someone takes an incident on. Another would take that for a new page."""

    async def send(self, body: bytes) -> None:
        """`body` is a notice. Raises TryAgain, Failed or Refused."""
        raise NotImplementedError

    async def close(self) -> None:
        """It may be used again afterwards."""


class BlockingSender:
    """Runs a send that may block for ever, where it holds up neither the loop nor the exit."""

    def __init__(self, send: Callable[[bytes], None], timeout_s: float) -> None:
        self._send, self._timeout_s = send, timeout_s
        self._executor, self._turn = SerialExecutor(), asyncio.Lock()

    async def send(self, body: bytes) -> None:
        """Raises what the call raises, or TryAgain."""
        deadline_s = time.monotonic() + self._timeout_s
        try:
            async with self._turn:
                await self._executor.run(partial(self._send, body), deadline_s, key=body)
        except TimeoutError:
            raise TryAgain(f"no answer within {self._timeout_s:g} s") from None
