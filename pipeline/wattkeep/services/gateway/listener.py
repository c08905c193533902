"""Takes metrics over HTTP, as Telegraf's `http`, `influxdb` and `influxdb_v2` outputs send them."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Self

from aiohttp import web

from wattkeep.ingest.sources.live.intake import MAX_MESSAGE_BYTES
from wattkeep.schema.deployment.pollers import ListenerConfig
from wattkeep.schema.references import split_address
from wattkeep.services.monitor import serving
from wattkeep.services.tokens import check_token, require_token

_WRITE_PATHS = ("/write", "/api/v2/write", "/telegraf")


@dataclass(frozen=True)
class Listener:
    host: str
    port: int
    token: str = field(repr=False)

    @classmethod
    def of(cls, config: ListenerConfig, place: str) -> Self:
        """Raises InputError."""
        (host, port), token = split_address(config.address), config.token(place)
        check_token(place, host, token, "give token_env or token_file")
        return cls(host, port or 0, token)

    def serve(self, take: Callable[[bytes], Awaitable[bool]]) -> AbstractAsyncContextManager[str]:
        """`take` returns False while it can take nothing. Gives the URL. Raises RunError."""

        async def write(request: web.Request) -> web.Response:
            # Any web page can make its reader's browser post to this machine.
            if "Origin" in request.headers:
                raise web.HTTPForbidden(text="browsers may not write here")
            try:
                body = await request.read()
            except web.RequestPayloadError:
                raise web.HTTPBadRequest(text="the body cannot be unpacked") from None
            # Bad lines are answered like good ones, or Telegraf would send their batch for ever.
            return web.Response(status=204 if not body.strip() or await take(body) else 503)

        async def ping(_: web.Request) -> web.Response:
            return web.Response(status=204)

        async def create_database(_: web.Request) -> web.Response:
            return web.json_response({"results": [{"statement_id": 0}]})

        guards = [require_token(self.token)] if self.token else []
        app = web.Application(middlewares=guards, client_max_size=MAX_MESSAGE_BYTES)
        app.add_routes(web.post(path, write) for path in _WRITE_PATHS)
        app.add_routes([web.get("/ping", ping), web.post("/query", create_database)])
        return serving(app, self.host, self.port, "gateway.listen.address")
