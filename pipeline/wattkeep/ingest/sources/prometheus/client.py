"""Asks Prometheus's HTTP API. Credentials go only to the given URL, and into no message."""

import re
from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import urlsplit

import aiohttp

from wattkeep.ingest.formats.metrics.parsing import decode_json
from wattkeep.model.errors import InputError, RunError
from wattkeep.schema.deployment.http_access import HttpAccess

MAX_REPLY_BYTES = 32 << 20
_OVER_A_LIMIT = re.compile(r"too many|exceed|limit|maximum|timed out|timeout", re.IGNORECASE)


class TooMuchError(RunError):
    """The query asks for more than the server, or this client, takes at once."""


class PrometheusClient:
    def __init__(self, url: str, access: HttpAccess, place: str, timeout_s: float) -> None:
        """`place` is the flag or key that messages name. Raises InputError."""
        self._url, self._place, self._timeout_s = url.rstrip("/"), place, timeout_s
        self._headers, self._tls = access.headers(place), access.tls(place)
        self.name = urlsplit(url).netloc

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(self._timeout_s),
            connector=aiohttp.TCPConnector(ssl=self._tls),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def get(self, path: str, parameters: Mapping[str, str]) -> Any:
        """The reply's `data`. Raises InputError if the request is at fault, or else RunError."""
        status, body = await self._fetch(f"{self._url}/api/v1/{path}", parameters)
        if status in (401, 403):
            remedy = (
                "check its token or password" if self._headers else "give a token or a password"
            )
            raise InputError(f"{self._place}: {self.name} refuses access ({status}); {remedy}")
        try:
            reply = decode_json(body)
            if status == 200:
                return reply["data"]
            cause = str(reply["error"])[:300]
        except (ValueError, TypeError, KeyError):
            if status in (413, 504):
                raise TooMuchError(f"{self._place}: {self.name} answered {status}") from None
            raise (RunError if status >= 500 else InputError)(
                f"{self._place}: {self.name} answered {status}, and not as Prometheus does; "
                "give the URL under which /api/v1 lies"
            ) from None
        kind = (
            TooMuchError
            if _OVER_A_LIMIT.search(cause)
            else RunError
            if status >= 500
            else InputError
        )
        raise kind(f"{self._place}: {self.name} refused the query: {cause!r}")

    async def _fetch(self, url: str, parameters: Mapping[str, str]) -> tuple[int, bytes]:
        body = bytearray()
        try:
            async with self._session.get(url, params=parameters, allow_redirects=False) as reply:
                async for piece in reply.content.iter_any():
                    body += piece
                    if len(body) > MAX_REPLY_BYTES:
                        raise TooMuchError(
                            f"{self._place}: {self.name} sent more than {MAX_REPLY_BYTES >> 20} MB"
                        )
                return reply.status, bytes(body)
        except TimeoutError:
            raise TooMuchError(
                f"{self._place}: {self.name} did not answer within {self._timeout_s:g} s"
            ) from None
        except aiohttp.ClientConnectorCertificateError:
            raise InputError(
                f"{self._place}: the certificate of {self.name} is not trusted, or is another "
                "host's; give the CA file that signed it"
            ) from None
        except (aiohttp.ClientError, OSError, UnicodeError) as error:
            raise RunError(
                f"{self._place}: {self.name} cannot be reached ({type(error).__name__}); "
                "check the URL"
            ) from None
