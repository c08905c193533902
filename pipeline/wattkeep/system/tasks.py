"""Running jobs side by side."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from wattkeep.model.errors import RunError


async def until_first_ends(*jobs: Coroutine[Any, Any, object]) -> None:
    """Cancel the others when one returns or fails. Its error is raised as it is, not in a group."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


async def all_to_their_end(*jobs: Awaitable[object]) -> None:
    """Side by side. The first error is raised only once every job has ended."""
    for outcome in await asyncio.gather(*jobs, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


async def with_graceful_shutdown(
    work: Coroutine[Any, Any, None], shut_down: Callable[[], Awaitable[None]], within_s: float
) -> None:
    """When this is cancelled, the work goes on until `shut_down` ends or its time is up."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        with suppress(TimeoutError, RunError):
            await asyncio.wait_for(shut_down(), within_s)
        raise
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
