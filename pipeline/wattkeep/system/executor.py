"""Blocking calls that may never return, made one at a time.

A call into a driver cannot be cancelled. So no call starts until the one before it has returned,
even if its caller gave up: an old write can never land after a newer one, and a hung device costs
one thread. The thread is a daemon, since an executor's would be waited for at exit.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class SerialExecutor:
    """For one task at a time. Deadlines are on `time.monotonic`."""

    def __init__(self) -> None:
        self._last: Future[Any] | None = None
        self._last_deadline_s = 0.0

    @property
    def busy(self) -> bool:
        return self._last is not None and not self._last.done()

    async def run(self, call: Callable[[], T], deadline_s: float) -> T:
        """Raises TimeoutError at the deadline, or at once while an earlier call is overdue."""
        await self.settle(deadline_s)
        if self.busy or time.monotonic() >= deadline_s:
            raise TimeoutError
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=work, name="wattkeep-driver", daemon=True).start()
        self._last, self._last_deadline_s = future, deadline_s
        await self.settle(deadline_s)
        return future.result(timeout=0)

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
