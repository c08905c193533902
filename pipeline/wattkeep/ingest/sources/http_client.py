"""Asks one HTTP server. Credentials go only to the given URL, and into no message."""

from collections.abc import Mapping
from typing import Self
from urllib.parse import urlsplit

import aiohttp

from wattkeep.model.errors import InputError, RunError
from wattkeep.schema.deployment.http_access import HttpAccess

MAX_REPLY_BYTES = 32 << 20


class TooMuchError(RunError):
    """The request asks for more than the server, or this client, takes at once."""


class HttpClient:
    def __init__(
        self, url: str, headers: Mapping[str, str], access: HttpAccess, place: str, timeout_s: float
    ) -> None:
        """`place` is the flag or key that messages name. Raises InputError."""
        self._url, self._place, self._timeout_s = url.rstrip("/"), place, timeout_s
        self._headers, self._tls = headers, access.tls(place)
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

    async def fetch(self, path: str, parameters: Mapping[str, str]) -> tuple[int, bytes]:
        """The status and the body. Raises InputError or RunError."""
        body = bytearray()
        try:
            async with self._session.get(
                self._url + path, params=parameters, allow_redirects=False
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
