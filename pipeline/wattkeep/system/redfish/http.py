"""Requests to one BMC, and its replies.

Credentials go with every request, so nothing is ever sent to another origin, whatever a link, a
redirect or a proxy variable says. A BMC's prose can quote the request, password included, so errors
repeat only the names of its messages.
"""

import json
import os
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import aiohttp
from yarl import URL

from wattkeep.model.errors import DeviceError, InputError
from wattkeep.system.retry import retry_after_s

ROOT = "/redfish/v1/"
_LARGEST_REPLY_BYTES = 1 << 20
_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 3
_HEADERS = {"Accept": "application/json", "Accept-Encoding": "identity", "OData-Version": "4.0"}
_REMEDIES = {
    403: "; give the account a role that may read and set power limits",
    429: "; the BMC is busy",
    503: "; the BMC is busy or starting",
}


class ResourceError(DeviceError):
    """One resource is out of order. The BMC answers, and its other resources may be sound."""


class MissingResource(ResourceError):
    """A link leads nowhere."""


def dig(document: object, *keys: str) -> Any:
    """The value under these keys, or None if the document has another shape."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def link(document: object, *keys: str) -> str | None:
    target = dig(document, *keys, "@odata.id")
    return target if isinstance(target, str) and target else None


def items(document: object, *keys: str) -> list[Any]:
    array = dig(document, *keys)
    return array if isinstance(array, list) else []


def natural_order(path: str) -> str:
    """Sorts GPU_2 before GPU_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), path)


@dataclass(frozen=True, slots=True, repr=False)
class Reply:
    request: str
    status: int
    headers: Mapping[str, str]
    body: dict[str, Any] | None
    """None unless it is a JSON object."""

    @property
    def retry_after_s(self) -> float:
        return retry_after_s(self.headers.get("Retry-After"), time.time())

    @property
    def complaints(self) -> list[str]:
        """Names of the messages that report trouble, such as `PropertyValueOutOfRange`."""
        names = {
            str(dig(message, "MessageId")).rpartition(".")[2]
            for message in self._messages()
            if (dig(message, "MessageSeverity") or dig(message, "Severity")) != "OK"
        }
        return sorted(n for n in names - {"None", "Success"} if re.fullmatch(r"\w{1,60}", n))[:4]

    def _messages(self) -> Iterator[object]:
        yield from items(self.body, "Messages")
        for part in (self.body, dig(self.body, "error"), dig(self.body, "PowerLimitWatts")):
            for key in part if isinstance(part, dict) else ():
                if key.endswith("@Message.ExtendedInfo"):
                    yield from items(part, key)

    def check(self) -> None:
        if 200 <= self.status < 300:
            return
        said = "".join(f" {name}" for name in self.complaints)
        message = f"{self.request}: HTTP {self.status}{said}{_REMEDIES.get(self.status, '')}"
        if self.status == 429 or self.retry_after_s:
            raise DeviceError(message, self.retry_after_s)
        raise (MissingResource if self.status == 404 else ResourceError)(message)

    def document(self) -> dict[str, Any]:
        self.check()
        if self.body is None:
            raise ResourceError(f"{self.request}: the reply is not a JSON object")
        return self.body


class Connection:
    """It has no time-out of its own: the caller's covers all the requests of a call."""

    def __init__(self, host: str, url: str, tls: ssl.SSLContext | bool) -> None:
        self.origin = _origin(host, url)
        self._tls = tls
        self._client: aiohttp.ClientSession | None = None

    def resolve(self, target: str) -> URL:
        try:
            url = self.origin.join(URL(target))
        except ValueError:
            raise ResourceError("the BMC gave a link that is not a URL") from None
        here = self.origin
        if (url.scheme, url.host, url.port) != (here.scheme, here.host, here.port) or url.user:
            raise ResourceError(
                f"the BMC points away from {here}, and is not followed; check the BMC's URL"
            )
        return url

    async def send(
        self, method: str, target: str, headers: Mapping[str, str], body: object = None
    ) -> Reply:
        for _ in range(1 + _MOST_REDIRECTS):
            reply = await self._exchange(method, self.resolve(target), headers, body)
            # A write goes only where it was aimed.
            if method != "GET" or reply.status not in _REDIRECTS:
                break
            target = reply.headers.get("Location", target)
        return reply

    async def _exchange(
        self, method: str, url: URL, headers: Mapping[str, str], body: object
    ) -> Reply:
        self._client = self._client or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls, limit=1),
            headers=_HEADERS,
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            trust_env=False,
        )
        request, raw = f"{method} {url.raw_path[:200]}", bytearray()
        try:
            async with self._client.request(
                method, url, headers=headers, json=body, allow_redirects=False
            ) as response:
                async for chunk in response.content.iter_any():
                    raw += chunk
                    if len(raw) > _LARGEST_REPLY_BYTES:
                        raise ResourceError(f"{request}: the reply is larger than 1 MiB")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise DeviceError(f"{self.origin}: {_cause(error)}") from None
        return Reply(request, response.status, response.headers, _json_object(raw))

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()


def _origin(host: str, url: str) -> URL:
    try:
        parsed = URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and "@" not in url:
            return parsed.origin()
    except ValueError:
        pass
    raise InputError(f"{host}: the BMC's URL must be like https://bmc-1, with no user or password")


def _json_object(raw: bytearray) -> dict[str, Any] | None:
    try:
        document = json.loads(raw.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else None


def _cause(error: Exception) -> str:
    """aiohttp's own words can hold headers, and so the token."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", "it cannot be verified")
        return (
            f"its TLS certificate is not trusted ({why}); give the CA file that signed it, "
            "and use the name that it was issued for"
        )
    if isinstance(error, aiohttp.ClientSSLError):
        return "TLS failed; check that this port serves HTTPS, with TLS 1.2 or later"
    if isinstance(error, aiohttp.ClientConnectorError):
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        return f"cannot connect ({why}); check the BMC's URL and the network"
    return f"the reply was cut off or garbled ({type(error).__name__}); check the BMC and its URL"
