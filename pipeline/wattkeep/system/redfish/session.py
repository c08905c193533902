"""One Redfish session, which is never left behind and never locks the account.

A BMC has few sessions, and one that is abandoned holds its place until it expires. So a login
outlives the call that began it, and each session is marked as ours in its `Context`, by which it
can be found if the reply was lost. A few refused logins lock an account, so each earns a long wait.
"""

import asyncio
import re
import secrets
import socket
import time
from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from wattkeep.model.errors import DeviceError
from wattkeep.system.redfish.http import (
    ROOT,
    Connection,
    Reply,
    ResourceError,
    dig,
    items,
    link,
)

_WAITS_AFTER_REFUSAL_S = (60.0, 300.0, 1800.0)
_LOGIN_TIMEOUTS = 3
"""A login may last as long as this many calls."""
_MOST_PAGES = 100
_BAD_CREDENTIALS = re.compile("Auth|Login|NoValidSession|AccessDenied", re.IGNORECASE)


async def members(get: Callable[[str], Awaitable[dict[str, Any]]], path: str) -> list[str]:
    """The links in all pages of a collection."""
    found: list[str | None] = []
    for _ in range(_MOST_PAGES):
        page = await get(path)
        found += map(link, items(page, "Members"))
        following = page.get("Members@odata.nextLink")
        if not following or not isinstance(following, str):
            return list(dict.fromkeys(member.rstrip("/") for member in found if member))
        path = following
    raise ResourceError(f"a collection does not end after {_MOST_PAGES} pages")


class Session:
    def __init__(self, connection: Connection, user: str, password: str, timeout_s: float) -> None:
        self._connection = connection
        self._user, self._password = user, password
        pair = f"{user}:{password}".encode(errors="surrogateescape")
        self._basic = {"Authorization": f"Basic {b64encode(pair).decode()}"}
        """For clearing up when there is no session to use. Once refused, it is not tried again."""
        self._timeout_s = timeout_s
        self._machine_mark = f"wattkeep {socket.gethostname()[:40]} "
        self._mark = self._machine_mark + secrets.token_hex(4)
        self._collection = f"{ROOT}SessionService/Sessions"
        self._token: dict[str, str] = {}
        self._path: str | None = None
        self._login: asyncio.Task[DeviceError | None] | None = None
        self._may_have_strays = False
        self._refusals = 0
        self._no_login_before_s = 0.0

    async def get(self, path: str) -> dict[str, Any]:
        return (await self.send("GET", path)).document()

    async def send(
        self, method: str, path: str, headers: Mapping[str, str] = {}, body: object = None
    ) -> Reply:
        for _ in range(2):
            await self._ensure_login()
            reply = await self._connection.send(method, path, {**headers, **self._token}, body)
            if reply.status != 401:
                self._refusals = 0
                return reply
            self._token, self._may_have_strays = {}, True
        raise self._refuse()

    async def close(self) -> None:
        with suppress(DeviceError, TimeoutError):
            async with asyncio.timeout(self._timeout_s):
                if self._login:
                    await self._login
                await self._log_out()
        self._token, self._path, self._login = {}, None, None

    async def _log_out(self) -> None:
        if self._token:
            with suppress(DeviceError):
                if self._path:
                    (await self._connection.send("DELETE", self._path, self._token)).check()
                    self._token = {}
        self._path = None
        if (self._token or self._may_have_strays) and time.monotonic() >= self._no_login_before_s:
            await self._delete_marked(self._mark, self._basic)

    async def _ensure_login(self) -> None:
        if self._login and self._login.done():
            self._login = None
        if self._login is None and not self._token:
            if time.monotonic() < self._no_login_before_s:
                raise self._refusal()
            self._login = asyncio.create_task(self._try_login())
        if self._login and (error := await asyncio.shield(self._login)):
            # Not a ResourceError, or the caller would try again for each GPU.
            raise DeviceError(str(error), error.retry_after_s)

    async def _try_login(self) -> DeviceError | None:
        """Log in. An error is returned and not raised, because the caller may have timed out."""
        try:
            async with asyncio.timeout(_LOGIN_TIMEOUTS * self._timeout_s):
                await self._log_in()
        except TimeoutError:
            return DeviceError("no answer to the login; check the BMC and the network")
        except DeviceError as error:
            return error
        return None

    async def _log_in(self) -> None:
        root = await self._connection.send("GET", ROOT, {})
        if root.status != 401:
            self._collection = link(root.document(), "Links", "Sessions") or self._collection
        self._path = None
        reply = await self._post()
        if "SessionLimitExceeded" in reply.complaints:
            # A killed agent on this machine may have left sessions open, which use up the BMC's few
            # slots.
            await self._delete_marked(self._machine_mark, self._basic)
            reply = await self._post()
        if "SessionLimitExceeded" in reply.complaints:
            message = "the BMC has no free session; close those of other clients"
            raise DeviceError(message, reply.retry_after_s)
        if reply.status in (400, 401, 403):
            raise self._refuse()
        reply.check()
        if not (token := reply.headers.get("X-Auth-Token")):
            self._may_have_strays = True
            raise self._refuse()
        self._token = {"X-Auth-Token": token}
        self._path = self._own_path(reply.headers.get("Location") or link(reply.body) or "")
        if self._may_have_strays and self._path:
            await self._delete_marked(self._mark, self._token)

    async def _post(self) -> Reply:
        had_strays, self._may_have_strays = self._may_have_strays, True
        login = {"UserName": self._user, "Password": self._password}
        send = self._connection.send
        reply = await send("POST", self._collection, {}, login | {"Context": self._mark})
        if reply.status == 400 and not _BAD_CREDENTIALS.search(" ".join(reply.complaints)):
            # Older firmware does not know Context.
            reply = await send("POST", self._collection, {}, login)
        self._may_have_strays = had_strays
        return reply

    def _own_path(self, location: str) -> str | None:
        """A BMC may call itself by another name than ours, so only the path's end counts."""
        name = location.partition("/Sessions/")[2].rstrip("/")
        is_plain = re.fullmatch(r"[\w-][\w.:~=+-]*", name)
        return f"{self._collection.rstrip('/')}/{name}" if is_plain else None

    async def _delete_marked(self, mark: str, credentials: Mapping[str, str]) -> None:
        async def get(path: str) -> dict[str, Any]:
            reply = await self._connection.send("GET", path, credentials)
            if reply.status == 401 and credentials is self._basic:
                self._basic = {}
            return reply.document()

        if not credentials:
            return
        with suppress(DeviceError):
            for path in map(self._own_path, await members(get, self._collection)):
                if path and path != self._path:
                    session = await self._connection.send("GET", path, credentials)
                    if str(dig(session.body, "Context")).startswith(mark):
                        await self._connection.send("DELETE", path, credentials)
            self._may_have_strays = False

    def _refuse(self) -> DeviceError:
        wait_s = _WAITS_AFTER_REFUSAL_S[min(self._refusals, len(_WAITS_AFTER_REFUSAL_S) - 1)]
        self._refusals += 1
        self._no_login_before_s = time.monotonic() + wait_s
        return self._refusal()

    def _refusal(self) -> DeviceError:
        return DeviceError(
            "the BMC refused the login; check the user and password, and that the account is "
            "neither locked nor due for a new password",
            max(0.0, self._no_login_before_s - time.monotonic()),
        )
