"""Blocking calls that may never return, made one at a time.

A call into a driver or a user's function cannot be cancelled. So no call starts until the one
before it has returned, even if its caller gave up: an old write can never land after a newer one,
and a hung device costs one thread. The thread is a daemon, since the standard executor's would be
waited for at exit.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class SerialExecutor:
    """For one task at a time. Deadlines are on `time.monotonic`."""

    def __init__(self) -> None:
        self._last: Future[Any] | None = None
        self._last_deadline_s = 0.0
        self._overdue_key: Hashable = None

    @property
    def busy(self) -> bool:
        return self._last is not None and not self._last.done()

    async def run(self, call: Callable[[], T], deadline_s: float, key: Hashable = None) -> T:
        """Raises TimeoutError at the deadline, or at once while an earlier call is overdue.

        A retry with the `key` of a call that timed out waits for that call, and starts no other.
        """
        if key is None or key != self._overdue_key:
            await self.settle(deadline_s)
            if self.busy or time.monotonic() >= deadline_s:
                raise TimeoutError
            self._last = self._start(call)
        self._last_deadline_s, self._overdue_key = deadline_s, key
        await self.settle(deadline_s)
        assert self._last
        if not self.busy:
            self._overdue_key = None
        outcome: T = self._last.result(timeout=0)
        return outcome

    @staticmethod
    def _start(call: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=work, name="wattkeep-blocking", daemon=True).start()
        return future

    async def settle(self, deadline_s: float) -> None:
        """Give the call in flight, whose caller may have been cancelled, the rest of its time."""
        left_s = min(deadline_s, self._last_deadline_s) - time.monotonic()
        if self._last is None or self._last.done() or left_s <= 0:
            return
        ended = asyncio.wrap_future(self._last)
        # Its outcome is taken from `_last`, so asyncio must not log it as overlooked.
        ended.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.wait([ended], timeout=left_s)
        finally:
            ended.cancel()
