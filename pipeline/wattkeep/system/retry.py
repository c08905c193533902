"""When to try again: the one back-off, the one reconnecting loop, and HTTP's Retry-After."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from email.utils import parsedate_to_datetime

from wattkeep.model.errors import InputError, RunError

log = logging.getLogger(__name__)

_LONGEST_RETRY_AFTER_S = 300.0
_REMIND_S = 60.0
# A session that lasted this long had worked, so its end begins a new outage.
_SOUND_S = 120.0


def back_off_s(failures: int, first_s: float = 0.5, longest_s: float = 8.0) -> float:
    """The wait after so many failures in a row. It doubles each time."""
    return min(longest_s, first_s * 2.0 ** min(failures - 1, 16))


async def reconnect_forever(
    part: str,
    session: Callable[[], Awaitable[None]],
    on_failure: Callable[[str, str], None] | None = None,
    longest_s: float = 1.0,
) -> None:
    """Run `session` until it returns. After an error it begins again, with new connections.

    `on_failure` is given the part and the cause.
    """
    failures, told_s = 0, -math.inf
    while True:
        began_s = time.monotonic()
        try:
            return await session()
        # Secrets are read for each connection, and their files can be away for a moment.
        except (RunError, InputError) as error:
            now_s = time.monotonic()
            failures = 1 if now_s - began_s > _SOUND_S else failures + 1
            if on_failure:
                on_failure(part, str(error))
            if now_s - told_s >= _REMIND_S:
                told_s = now_s
                log.warning("%s: %s; trying again", part, error)
        await asyncio.sleep(back_off_s(failures, longest_s=longest_s))


async def despite_bugs(part: str, work: Callable[[], Awaitable[None]]) -> None:
    """For a part that shares its process with control, and must never take that down."""
    while True:
        try:
            return await work()
        except Exception:
            log.exception("%s failed, and will start again; this is a bug in wattkeep", part)
        await asyncio.sleep(_REMIND_S)


def retry_after_s(header: str | None, now_s: float) -> float:
    """The header holds seconds or a date. Zero if it holds neither, and at most five minutes."""
    if not header:
        return 0.0
    try:
        wait_s = (
            int(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp() - now_s
        )
    except (ValueError, OverflowError):
        return 0.0
    return max(0.0, min(wait_s, _LONGEST_RETRY_AFTER_S))
