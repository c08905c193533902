"""Serves `/metrics`, `/healthz` and `/readyz`. It changes nothing."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from wattkeep.model.errors import RunError
from wattkeep.services.metrics import ServiceMetrics

log = logging.getLogger(__name__)


@asynccontextmanager
async def serving(
    app: web.Application, host: str, port: int, option: str = "--listen"
) -> AsyncIterator[str]:
    """Start serving, and give the URL. `option` is what chose the address. Raises RunError."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            known = error.errno is not None and error.errno > 0
            cause = os.strerror(error.errno or 0) if known else error.strerror or "it failed"
            raise RunError(
                f"cannot listen on {host}:{port}: {cause.lower()}; choose another {option}"
            ) from None
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def monitor_routes(metrics: ServiceMetrics) -> list[web.RouteDef]:
    async def scrape(_: web.Request) -> web.Response:
        headers = {"content-type": CONTENT_TYPE_LATEST}
        return web.Response(body=generate_latest(metrics.registry), headers=headers)

    async def healthz(_: web.Request) -> web.Response:
        # Restarting this process would not mend a broker, so `/healthz` fails only if it does not
        # answer.
        return web.json_response({"alive": True})

    async def readyz(_: web.Request) -> web.Response:
        answer = {"ready": not metrics.troubles, "troubles": metrics.troubles}
        return web.json_response(answer, status=503 if metrics.troubles else 200)

    return [web.get("/metrics", scrape), web.get("/healthz", healthz), web.get("/readyz", readyz)]


@asynccontextmanager
async def monitored(
    metrics: ServiceMetrics, address: tuple[str, int] | None
) -> AsyncIterator[None]:
    """Serve while the block runs, or do nothing if there is no address. Raises RunError."""
    if address is None:
        yield
        return
    app = web.Application()
    app.add_routes(monitor_routes(metrics))
    async with serving(app, *address) as url:
        log.info("Serving %s/metrics, /healthz and /readyz", url)
        yield
