"""A bounded queue that delivers in order from a task of its own, and retries.

Whoever puts never waits. When the queue is full the oldest items go, since the newest are what a
person on call needs, and everything that goes is counted.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count
from typing import Generic, TypeVar

from wattkeep.system.retry import back_off_s, retry_after_s

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True)
class RetryPolicy:
    first_retry_s: float = 0.25
    longest_retry_s: float = 8.0
    request_s: float = 10.0
    close_s: float = 3.0
    """At the end, give up once nothing has been delivered for this long."""
    longest_close_s: float = 60.0


class TryAgain(Exception):
    """The receiver may take the same batch later. The message holds no secret."""

    def __init__(self, cause: str, retry_after: str | None = None) -> None:
        super().__init__(cause)
        self.after_s = retry_after_s(retry_after, time.time())


class Outbox(Generic[T]):
    def __init__(
        self,
        name: str,
        send: Callable[[list[T]], Awaitable[None]],
        capacity: int,
        batch: int,
        retries: RetryPolicy,
    ) -> None:
        self.dropped = 0
        self._name = name
        self._send = send
        self._batch = batch
        self._retries = retries
        self._waiting: deque[T] = deque(maxlen=capacity)
        self._capacity = capacity
        self._sending: list[T] = []
        self._filled = asyncio.Event()
        self._progress = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def __len__(self) -> int:
        return len(self._waiting) + len(self._sending)

    def __iter__(self) -> Iterator[T]:
        return chain(self._sending, self._waiting)

    def start(self) -> None:
        self._task = asyncio.create_task(self._deliver())

    def put(self, items: Iterable[T]) -> None:
        for item in items:
            if len(self._waiting) == self._capacity:
                if not self.dropped:
                    log.warning("%s is too far behind; dropping the oldest", self._name)
                self.dropped += 1
            self._waiting.append(item)
            self._filled.set()

    async def close(self) -> None:
        if self._task is None:
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(self._retries.longest_close_s):
                while len(self):
                    self._progress.clear()
                    await asyncio.wait_for(self._progress.wait(), self._retries.close_s)
        self.dropped += len(self)
        await self.let_go()

    async def drain(self) -> None:
        """Wait, for as long as it takes, until nothing is left."""
        while len(self):
            self._progress.clear()
            await self._progress.wait()

    async def let_go(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._waiting.clear()
        self._sending = []

    async def _deliver(self) -> None:
        while True:
            await self._filled.wait()
            size = min(self._batch, len(self._waiting))
            self._sending = [self._waiting.popleft() for _ in range(size)]
            if not self._waiting:
                self._filled.clear()
            await self._send_until_taken(self._sending)
            self._sending = []
            self._progress.set()

    async def _send_until_taken(self, batch: list[T]) -> None:
        policy = self._retries
        for failures in count(1):
            try:
                await self._send(batch)
                return
            except TryAgain as failure:
                if failures == 1:
                    log.warning("%s: %s; trying again", self._name, failure)
                wait_s = back_off_s(failures, policy.first_retry_s, policy.longest_retry_s)
                await asyncio.sleep(max(wait_s, failure.after_s))
