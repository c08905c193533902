"""Posts JSON to a URL, which is often the only credential and so is never shown."""

from collections.abc import Mapping
from http import HTTPStatus

import aiohttp

from wattkeep.schema.references import http_url
from wattkeep_sinks.outbox import TryAgain
from wattkeep_sinks.paging.receiver import Failed, Receiver, Refused

_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def judge_status(status: int, retry_after: str | None = None) -> None:
    if status in _PASSING or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        raise TryAgain(f"HTTP {status}", retry_after)
    if status == HTTPStatus.GONE:
        raise Refused(f"HTTP {status}; check its URL")
    # A receiver that is being deployed again can answer 404 or a redirect for a moment.
    if status >= HTTPStatus.MULTIPLE_CHOICES:
        raise Failed(f"HTTP {status}; check its URL")


class HttpReceiver(Receiver):
    def __init__(self, url: str, timeout_s: float) -> None:
        self._url, self._timeout_s = http_url(url), timeout_s
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()
        self._session = None

    async def _post(self, body: bytes, headers: Mapping[str, str]) -> None:
        if self._session is None:
            self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(self._timeout_s))
        headers = {"content-type": "application/json", **headers}
        try:
            async with self._session.post(
                self._url, data=body, headers=headers, allow_redirects=False
            ) as reply:
                status, retry_after = reply.status, reply.headers.get("Retry-After")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # The error's own text would hold the URL.
            raise TryAgain(f"no answer ({type(error).__name__})") from None
        judge_status(status, retry_after)
