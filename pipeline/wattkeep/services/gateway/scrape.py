"""Scrapes Prometheus endpoints, each on its own, so that one that hangs delays no other."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from urllib.parse import urlsplit

import aiohttp

from wattkeep.schema.deployment.file import ScrapeConfig
from wattkeep.system.tasks import until_first_ends

log = logging.getLogger(__name__)

_MAX_BYTES = 32 << 20


async def scrape_forever(
    configs: Sequence[ScrapeConfig], take: Callable[[str, bytes], Awaitable[None]]
) -> None:
    """`take` gets each reply, and a name for its endpoint that is safe to show."""
    # With a limit on connections, endpoints that hang would keep the others waiting.
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await until_first_ends(
            *(
                _follow(session, url, config, config.interval_s * i / len(config.urls), take)
                for config in configs
                for i, url in enumerate(config.urls)
            )
        )


async def _follow(
    session: aiohttp.ClientSession,
    url: str,
    config: ScrapeConfig,
    offset_s: float,
    take: Callable[[str, bytes], Awaitable[None]],
) -> None:
    # A query may hold a token.
    name = urlsplit(url)._replace(query="", fragment="").geturl()
    loop, failing = asyncio.get_running_loop(), False
    start_s = loop.time() + offset_s
    await asyncio.sleep(offset_s)
    while True:
        reply = await _get(session, url, config.timeout_s)
        if isinstance(reply, bytes):
            await take(name, reply)
            if failing:
                log.warning("%s answers again", name)
        elif not failing:
            log.warning("%s %s; its readings are absent until it answers", name, reply)
        failing = isinstance(reply, str)
        await asyncio.sleep(config.interval_s - (loop.time() - start_s) % config.interval_s)


async def _get(session: aiohttp.ClientSession, url: str, timeout_s: float) -> bytes | str:
    """The body, or what went wrong."""
    try:
        async with (
            asyncio.timeout(timeout_s),
            session.get(url, headers={"Accept": "text/plain"}, allow_redirects=False) as reply,
        ):
            if reply.status != 200:
                return f"answered {reply.status}"
            body = bytearray()
            async for piece in reply.content.iter_any():
                body += piece
                if len(body) > _MAX_BYTES:
                    return f"sent more than {_MAX_BYTES >> 20} MiB"
            return bytes(body)
    except TimeoutError:
        return f"did not answer within {timeout_s:g} s"
    except (aiohttp.ClientError, OSError, UnicodeError) as error:
        return f"cannot be reached ({type(error).__name__})"
