"""Runs each poller in a task of its own, so that one that hangs delays no other."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeAlias

from wattkeep.ingest.sources.pollers.protocol import Poll, Poller
from wattkeep.model.errors import DeviceError
from wattkeep.model.names import printable
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.system.schedule import until_next_reading_s
from wattkeep.system.tasks import until_first_ends

log = logging.getLogger(__name__)

TakePoll: TypeAlias = Callable[[str, Poll], Awaitable[None]]

_CLOSE_S = 3.0
_REMIND_S = 600.0
_MOST_CAUSES = 100
_SPARE_THREADS = 8


async def poll_once(poller: Poller) -> Poll:
    """Within the poller's time. Raises DeviceError."""
    try:
        async with asyncio.timeout(poller.timeout_s):
            return await poller.poll()
    except TimeoutError:
        raise DeviceError(f"it did not answer within {poller.timeout_s:g} s") from None


async def close_all(pollers: Sequence[Poller]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_CLOSE_S):
            await asyncio.gather(*(each.close() for each in pollers))


async def poll_forever(pollers: Sequence[Poller], take: TakePoll, metrics: ServiceMetrics) -> None:
    # Each HTTP client looks its name up in this pool, and may hang there. Threads start on demand.
    asyncio.get_running_loop().set_default_executor(
        ThreadPoolExecutor(len(pollers) + _SPARE_THREADS)
    )
    turns = [i / len(pollers) for i in range(len(pollers))]
    try:
        await until_first_ends(
            *(_follow(each, turn, take, metrics) for each, turn in zip(pollers, turns, strict=True))
        )
    finally:
        await close_all(pollers)


async def _follow(poller: Poller, turn: float, take: TakePoll, metrics: ServiceMetrics) -> None:
    news, is_up = _News(poller.name), metrics.poller_up.labels(poller.name)
    while True:
        await asyncio.sleep(until_next_reading_s(time.time(), poller.interval_s, turn))
        try:
            poll = await poll_once(poller)
        except DeviceError as error:
            is_up.set(0)
            news.failed(str(error))
            await asyncio.sleep(error.retry_after_s)
        # No reply of one device may stop the reading of all others.
        except Exception as error:
            is_up.set(0)
            news.failed(f"its reply cannot be read ({type(error).__name__})")
        else:
            is_up.set(1)
            news.answered(poll.doubts)
            await take(poller.name, poll)


class _News:
    """Logs each cause once in a while, however often it comes and goes."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._told_s: dict[str, float] = {}
        self._awaits_answer = False

    def failed(self, cause: str) -> None:
        self._awaits_answer |= self._tell(f"{cause}. Its readings are absent until it answers")

    def answered(self, doubts: Sequence[str]) -> None:
        if self._awaits_answer:
            self._awaits_answer = False
            log.warning("%s answers again", self._name)
        for doubt in doubts:
            self._tell(f"a reading is left out. {doubt}")

    def _tell(self, words: str) -> bool:
        now_s = time.monotonic()
        if now_s - self._told_s.get(words, -math.inf) < _REMIND_S:
            return False
        if len(self._told_s) >= _MOST_CAUSES:
            self._told_s.clear()
        self._told_s[words] = now_s
        log.warning("%s: %s", self._name, printable(words))
        return True
