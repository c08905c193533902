"""Keeps strangers from a server of ours. Beyond loopback, every request needs its token."""

import base64
import hmac
import ipaddress
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from wattkeep.model.errors import InputError

_SHORTEST_TOKEN = 16
_OPEN_PATHS = ("/healthz", "/ping")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_token(place: str, host: str, token: str, remedy: str) -> None:
    """Raises InputError if a server on this host would be open to the network."""
    if not is_loopback(host) and len(token) < _SHORTEST_TOKEN:
        raise InputError(
            f"{place}: beyond loopback it needs a token of {_SHORTEST_TOKEN} characters or more; "
            f"{remedy}"
        )


def require_token(token: str) -> Middleware:
    """It is taken as `Bearer` or `Token`, or as the password that a browser asks for."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in _OPEN_PATHS or hmac.compare_digest(_given(request), token.encode()):
            return await handler(request)
        raise web.HTTPUnauthorized(
            headers={"WWW-Authenticate": 'Basic realm="wattkeep"'},
            text="give the token, as a bearer token or as the password of any user",
        )

    return check


def _given(request: web.Request) -> bytes:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode(errors="replace")
