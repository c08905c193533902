"""Once a process has started, it outlasts any outage of the brokers."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from wattkeep.model.errors import InputError, RunError
from wattkeep.services.metrics import ServiceMetrics

log = logging.getLogger(__name__)

_RETRY_S = 1.0
_REMIND_S = 60.0


async def through_outages(
    part: str,
    session: Callable[[], Awaitable[None]],
    metrics: ServiceMetrics | None = None,
) -> None:
    """Run `session` until it returns. After a RunError it begins again, with new connections."""
    told_s = -_REMIND_S
    while True:
        try:
            return await session()
        # Secrets are read for each connection, and their files can be away for a moment.
        except (RunError, InputError) as error:
            if metrics:
                metrics.outages.labels(part).inc()
                metrics.trouble(part, str(error))
            if time.monotonic() - told_s >= _REMIND_S:
                told_s = time.monotonic()
                log.warning("%s: %s; trying again", part, error)
        await asyncio.sleep(_RETRY_S)
