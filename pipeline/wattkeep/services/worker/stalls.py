"""Notices that this process has stood still for long enough to have been replaced."""

import asyncio
import logging
import time

from wattkeep.bus.protocol import HEARTBEAT_S, SESSION_S

log = logging.getLogger(__name__)

_STALL_S = SESSION_S - HEARTBEAT_S
# By then a heartbeat has told it whether it is still in its groups.
_DOUBT_S = 2 * HEARTBEAT_S


class Stalls:
    def __init__(self) -> None:
        self.count = 0
        self._running_s = time.monotonic()
        self._doubt_until_s = 0.0

    def in_doubt(self) -> bool:
        """Whether the process has just stalled. Call it before any outside action, in whichever
        task wakes first.
        """
        now_s = time.monotonic()
        if (stood_s := now_s - self._running_s) > _STALL_S:
            log.warning("this process stood still for %.0f s, and may have been replaced", stood_s)
            self.count += 1
            self._doubt_until_s = now_s + _DOUBT_S
        self._running_s = now_s
        return now_s < self._doubt_until_s

    async def watch(self) -> None:
        self._running_s = time.monotonic()
        while True:
            self.in_doubt()
            await asyncio.sleep(HEARTBEAT_S / 4)
