"""Ends a long-running command cleanly on a signal."""

import asyncio
import logging
import signal
from collections.abc import Coroutine
from typing import Any

from wattkeep.system.tasks import until_first_ends


def run_until_signal(work: Coroutine[Any, Any, None]) -> None:
    """SIGINT, SIGTERM and SIGHUP cancel the work, which then cleans up. None is an error."""
    # The clients log every retry, many times a second. We report what comes of them.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    for library in ("faust", "mode", "wattkeep.bus.kafka.faust_consumer"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    logging.getLogger("asyncio").addFilter(_is_not_the_clients)

    async def main() -> None:
        stop = asyncio.Event()
        # A terminal that closes must not leave GPUs as they are, unless `nohup` is to outlast it.
        hangups = [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN)
        for number in (signal.SIGINT, signal.SIGTERM, *hangups):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await until_first_ends(work, stop.wait())

    asyncio.run(main())


def _is_not_the_clients(record: logging.LogRecord) -> bool:
    """A request that we stopped waiting for leaves its error behind, unread."""
    return not (record.exc_info and type(record.exc_info[1]).__module__.startswith("aiokafka"))
