"""Orders to a site in one process, through a socket in its folder that only its owner can open."""

import errno
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
from aiohttp import web

from wattkeep.core.power.feasibility import CurtailmentForecast
from wattkeep.model.errors import InputError, RunError, os_cause
from wattkeep.model.messages.commands import Curtail, OperatorOrder
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.control.client import ControlClient
from wattkeep.services.control.status import Status
from wattkeep.wire.chunks import MAX_MESSAGE_BYTES
from wattkeep.wire.codec import decode, encode
from wattkeep.wire.site_config import decode_setup, encode_setup

SOCKET = "control.sock"
_LONGEST_SOCKET_PATH = 100
_SPARE_S = 15.0


class _Present(msgspec.Struct):
    tick: int
    setup: bytes


class _Orders(msgspec.Struct):
    orders: list[bytes]
    effect: str
    wait_s: float


@asynccontextmanager
async def serving_orders(
    folder: Path,
    client_for: Callable[[float], ControlClient],
    adjust: Callable[[OperatorOrder], OperatorOrder],
    store: Callable[[], Awaitable[None]],
    commands: Callable[[], Awaitable[list[bytes]]],
) -> AsyncIterator[None]:
    """`client_for` is given how long to wait, each order goes through `adjust`, and `store` puts
    what was sent on disk. `commands` gives the latest for jobs and networks. Raises RunError.
    """

    async def present(_: web.Request) -> web.Response:
        tick, setup = await client_for(0).present()
        return web.Response(body=msgspec.json.encode(_Present(tick, encode_setup(setup))))

    async def order(request: web.Request) -> web.Response:
        try:
            given = msgspec.json.decode(await request.read(), type=_Orders)
            orders = [each for each in map(decode, given.orders) if isinstance(each, OperatorOrder)]
            if not orders:
                raise InputError("there is no order in the request")
            await (client := client_for(given.wait_s)).present()
            answer = await client.send(list(map(adjust, orders)), given.effect)
        except (InputError, RunError, msgspec.DecodeError) as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        try:
            await store()
        except RunError as error:
            text = f"the order was sent, but would not outlast a restart: {error}"
            raise web.HTTPInsufficientStorage(text=text) from None
        return web.json_response(answer | {"key_id": None})

    async def status(_: web.Request) -> web.Response:
        return web.Response(body=msgspec.json.encode(await client_for(0).status()))

    async def forecast(request: web.Request) -> web.Response:
        order = msgspec.json.decode(await request.read(), type=Curtail)
        return web.Response(body=msgspec.json.encode(await client_for(0).forecast(order)))

    async def latest(_: web.Request) -> web.Response:
        return web.Response(body=msgspec.json.encode(await commands()))

    app = web.Application(client_max_size=2 * MAX_MESSAGE_BYTES)
    app.add_routes(
        [web.get("/present", present), web.post("/orders", order), web.get("/commands", latest)]
    )
    app.add_routes([web.get("/status", status), web.post("/forecast", forecast)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        await web.SockSite(runner, _bound(folder)).start()
        yield
    finally:
        await runner.cleanup()
        with suppress(OSError):
            (folder / SOCKET).unlink()


class LocalControlClient:
    """Has the methods of `ControlClient`."""

    def __init__(self, folder: Path, wait_s: float) -> None:
        self._folder, self._wait_s = folder, wait_s

    async def present(self) -> tuple[int, SiteConfig]:
        present = msgspec.json.decode(await self._ask("GET", "/present"), type=_Present)
        return present.tick, decode_setup(present.setup)

    async def send(self, orders: Sequence[OperatorOrder], effect: str) -> dict[str, Any]:
        request = msgspec.json.encode(_Orders(list(map(encode, orders)), effect, self._wait_s))
        return msgspec.json.decode(await self._ask("POST", "/orders", request), type=dict[str, Any])

    async def status(self) -> Status:
        return msgspec.json.decode(await self._ask("GET", "/status"), type=Status)

    async def forecast(self, order: Curtail) -> CurtailmentForecast | None:
        answer = await self._ask("POST", "/forecast", msgspec.json.encode(order))
        return None if answer == b"null" else msgspec.json.decode(answer, type=CurtailmentForecast)

    async def commands(self) -> list[bytes]:
        """The latest for jobs, and for each network."""
        return msgspec.json.decode(await self._ask("GET", "/commands"), type=list[bytes])

    async def _ask(self, method: str, route: str, body: bytes | None = None) -> bytes:
        timeout = aiohttp.ClientTimeout(self._wait_s + _SPARE_S)
        try:
            with _socket_path(self._folder) as path:
                async with (
                    aiohttp.ClientSession(connector=aiohttp.UnixConnector(path)) as session,
                    session.request(
                        method, f"http://localhost{route}", data=body, timeout=timeout
                    ) as reply,
                ):
                    if not reply.ok:
                        raise RunError(f"{self._folder}: {await reply.text()}")
                    return await reply.read()
        except (aiohttp.ClientError, OSError) as error:
            raise RunError(f"{self._folder}: {_unreachable(error)}") from None


def is_running(folder: Path) -> bool:
    """True also of a site that is another user's. One that was killed has left a dead socket."""
    try:
        with _socket_path(folder) as path, socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            probe.connect(path)
    except OSError as error:
        return isinstance(error, PermissionError | BlockingIOError)
    return True


def _unreachable(error: Exception) -> str:
    code = getattr(error, "errno", None)
    if code in (errno.EACCES, errno.EPERM):
        return "only the user who runs wattkeep there may give it orders; be that user"
    if code in (errno.ENOENT, errno.ECONNREFUSED, errno.ENOTDIR):
        return "`wattkeep run` is not running there; start it, or give --run its folder"
    return "wattkeep gave no answer there; the order may have been taken"


def _bound(folder: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        with _socket_path(folder) as path:
            Path(path).unlink(missing_ok=True)
            listener.bind(path)
            # Nobody can connect until it listens, which is after this.
            Path(path).chmod(0o600)
    except OSError as error:
        listener.close()
        raise RunError(f"{folder / SOCKET}: {os_cause(error)}; choose another --out") from None
    return listener


@contextmanager
def _socket_path(folder: Path) -> Iterator[str]:
    """A socket's path may hold only some hundred bytes, so a deep folder goes by its descriptor."""
    if len(os.fsencode(folder / SOCKET)) <= _LONGEST_SOCKET_PATH:
        yield str(folder / SOCKET)
        return
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{SOCKET}"
    finally:
        os.close(descriptor)
