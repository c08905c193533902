"""Serves the page and its views. It answers GET alone, and changes nothing."""

import gzip
import hashlib
import re
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from functools import cache
from string import Template

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from wattkeep.services.monitor import serving
from wattkeep.services.tokens import is_loopback, require_token
from wattkeep_sinks.views.dashboard.state import DashboardState
from wattkeep_sinks.views.dashboard.views import VIEWS
from wattkeep_sinks.views.document import asset, plotly_js

_SHARED_SCRIPTS = (
    "charts.js",
    "elements.js",
    "terms.js",
    "spectrogram.js",
    "cooling.js",
    "page.js",
)
_OWN_SCRIPTS = ("patch.js", "parts.js", "views.js", "app.js")
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}

# Plotly makes an empty style element, which is what the hash is of, and fills it through the CSSOM.
# It also sets style attributes, which can neither run nor load anything under this policy.
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data: blob:; "
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='; "
    "style-src-attr 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-resource-policy": "same-origin",
}


def serve(
    board: DashboardState, host: str, port: int, token: str = "", more: Sequence[web.RouteDef] = ()
) -> AbstractAsyncContextManager[str]:
    """Gives its URL. Raises RunError."""

    async def view(request: web.Request) -> web.Response:
        name, at = request.match_info["view"], request.query.get("at")
        if name not in VIEWS:
            raise web.HTTPNotFound(text=f"there is no such view; they are {', '.join(VIEWS)}")
        if at is not None and not re.fullmatch("[0-9]{1,12}", at):
            raise web.HTTPBadRequest(text="at is a time in whole Unix seconds")
        subject = request.query.get("name", "").encode(errors="replace").decode()
        answer = board.answer(name, subject, None if at is None else int(at))
        response = web.Response(body=msgspec.json.encode(answer), content_type="application/json")
        response.headers["cache-control"] = "no-store"
        response.enable_compression()
        return response

    guards = [require_token(token)] if token else [_local_names_only] * is_loopback(host)
    app = web.Application(middlewares=guards)
    app.add_routes(more)
    app.on_response_prepare.append(_secure)
    app.router.add_get("/api/{view}", view, allow_head=False)
    app.router.add_get(r"/{file:(page\.css|page\.js|plotly\.js)?}", _file, allow_head=False)
    return serving(app, host, port)


@web.middleware
async def _local_names_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A web site can point its own name at 127.0.0.1, and would then be let read the page."""
    named = re.fullmatch(r"(?:\[(.+)\]|([^:]+))(?::[0-9]+)?", request.headers.get("host", ""))
    if not (named and is_loopback(named[1] or named[2])):
        raise web.HTTPForbidden(text="this page answers only to localhost and loopback addresses")
    return await handler(request)


async def _secure(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


async def _file(request: web.Request) -> web.Response:
    name = request.match_info["file"] or "index.html"
    packed, tag = _packed(name)
    headers = {"etag": tag, "cache-control": "no-cache", "vary": "accept-encoding"}
    if request.headers.get("if-none-match") == tag:
        return web.Response(status=304, headers=headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        headers["content-encoding"] = "gzip"
    body = packed if "content-encoding" in headers else gzip.decompress(packed)
    kind = _TYPES[name.rpartition(".")[2]]
    return web.Response(body=body, headers=headers, content_type=kind, charset="utf-8")


@cache
def _packed(name: str) -> tuple[bytes, str]:
    text = _text(name).encode()
    return gzip.compress(text, 1), f'W/"{hashlib.sha256(text).hexdigest()[:32]}"'


def _text(name: str) -> str:
    if name == "plotly.js":
        return plotly_js()
    if name == "page.css":
        return asset("report.css") + asset("dashboard.css", __package__)
    if name == "page.js":
        own = (asset(each, __package__) for each in _OWN_SCRIPTS)
        return "\n".join(['"use strict";', *map(asset, _SHARED_SCRIPTS), *own])
    # Plotly would add the styles of its maps inline, unless an element has their id already.
    ids = re.findall(r'getElementById\("([0-9a-f]{64})"\)', plotly_js())
    taken = "".join(f'<template id="{each}"></template>' for each in set(ids))
    return Template(asset(name, __package__)).substitute(taken=taken)
