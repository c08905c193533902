"""Runs code that may block for ever, where it holds up neither the loop nor the process's exit."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future

from wattkeep_sinks.outbox import TryAgain

_POLL_S = 0.02


class SideThread:
    """One call at a time. A retry waits for the call that is under way, and starts no other."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._running: tuple[bytes, Future[None]] | None = None
        self._turn = asyncio.Lock()

    async def run(self, body: bytes, call: Callable[[bytes], None]) -> None:
        """Raises what the call raises, or TryAgain."""
        try:
            async with asyncio.timeout(self._timeout_s), self._turn:
                if self._running and self._running[0] != body:
                    await self._finished(self._running[1])
                    self._running = None
                self._running = self._running or (body, _started(call, body))
                await self._finished(outcome := self._running[1])
        except TimeoutError:
            raise TryAgain(f"no answer within {self._timeout_s:g} s") from None
        self._running = None
        outcome.result()

    @staticmethod
    async def _finished(outcome: Future[None]) -> None:
        while not outcome.done():  # noqa: ASYNC110 - The thread may outlive the loop.
            await asyncio.sleep(_POLL_S)


def _started(call: Callable[[bytes], None], body: bytes) -> Future[None]:
    outcome: Future[None] = Future()

    def work() -> None:
        try:
            call(body)
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome
