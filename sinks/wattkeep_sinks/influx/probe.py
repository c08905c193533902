"""Tries an InfluxDB's token and bucket, and changes nothing there.

Versions 1.8 and 2 answer an empty write as they would any other. Version 3 would first create the
database, with no end to its retention, so there it is looked up instead.
"""

from dataclasses import dataclass
from http import HTTPStatus

import aiohttp
import msgspec

from wattkeep.schema.deployment.file import InfluxConfig

_DATABASES = "/api/v3/configure/database"
# Servers that refuse an empty body do so after they have accepted the token and the bucket.
_EMPTY = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)


@dataclass(frozen=True)
class Probe:
    version: str | None
    date: str
    """The `Date` header of its answer to a ping."""
    status: int | None
    """As a write would get it, with 204 for any success. None if that cannot be told."""


async def probe_influx(config: InfluxConfig, token: str, timeout_s: float) -> Probe:
    """Raises aiohttp.ClientError or OSError."""
    headers = {"Authorization": f"Token {token}"} if token else {}
    timeout = aiohttp.ClientTimeout(timeout_s)
    async with aiohttp.ClientSession(headers=headers, timeout=timeout) as session:
        async with session.get(f"{config.url}/ping", allow_redirects=False) as ping:
            version = ping.headers.get("X-Influxdb-Version")
        is_version_3 = (version or "").lstrip("v").startswith("3")
        status = await (_look_up if is_version_3 else _write_nothing)(session, config)
    return Probe(version, ping.headers.get("Date", ""), status)


async def _write_nothing(session: aiohttp.ClientSession, config: InfluxConfig) -> int:
    query = {"org": config.org, "bucket": config.bucket, "precision": "ns"}
    url = f"{config.url}/api/v2/write"
    async with session.post(url, params=query, data=b"", allow_redirects=False) as reply:
        is_taken = reply.status // 100 == 2 or reply.status in _EMPTY
        return HTTPStatus.NO_CONTENT if is_taken else reply.status


async def _look_up(session: aiohttp.ClientSession, config: InfluxConfig) -> int | None:
    url = config.url + _DATABASES
    async with session.get(url, params={"format": "json"}, allow_redirects=False) as reply:
        if reply.status != HTTPStatus.OK:
            # A token for one database may write to it, and still not list any.
            return reply.status if reply.status == HTTPStatus.UNAUTHORIZED else None
        try:
            rows = msgspec.json.decode(await reply.read(), type=list[dict[str, object]])
        except msgspec.DecodeError:
            return None
    is_there = any(row.get("iox::database") == config.bucket for row in rows)
    return HTTPStatus.NO_CONTENT if is_there else HTTPStatus.NOT_FOUND
