"""Asks one HTTP server. Credentials go only to the given URL, and into no message."""

import ssl
from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import urlsplit

import aiohttp

from wattkeep.model.errors import InputError, RunError

MAX_REPLY_BYTES = 32 << 20


class TooMuchError(RunError):
    """The request asks for more than the server, or this client, takes at once."""


class HttpClient:
    """It connects at its first request, and again after `close`."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        tls: ssl.SSLContext,
        place: str,
        timeout_s: float,
    ) -> None:
        """`place` is the flag or key that messages name."""
        self._url, self._place, self._timeout_s = url, place, timeout_s
        self._headers, self._tls = headers, tls
        self._session: aiohttp.ClientSession | None = None
        self.name = urlsplit(url).netloc

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def fetch(self, path: str, parameters: Mapping[str, str]) -> tuple[int, bytes]:
        """The status and the body. Raises InputError or RunError."""
        return await self._request("GET", path, params=parameters)

    async def send(self, method: str, path: str, body: bytes, media: str) -> tuple[int, bytes]:
        """Like `fetch`."""
        return await self._request(method, path, data=body, headers={"Content-Type": media})

    async def _request(self, method: str, path: str, **options: Any) -> tuple[int, bytes]:
        self._session = self._session or aiohttp.ClientSession(
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(self._timeout_s),
            connector=aiohttp.TCPConnector(ssl=self._tls),
        )
        url, body = self._url.rstrip("/") + path if path else self._url, bytearray()
        try:
            async with self._session.request(
                method, url, allow_redirects=False, **options
            ) as reply:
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
