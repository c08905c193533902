"""Asks Prometheus's HTTP API."""

import re
from collections.abc import Mapping
from typing import Any

from wattkeep.ingest.formats.metrics.parsing import decode_json
from wattkeep.ingest.sources.http_client import HttpClient, TooMuchError
from wattkeep.model.errors import InputError, RunError
from wattkeep.schema.deployment.http_access import HttpAccess

_OVER_A_LIMIT = re.compile(r"too many|exceed|limit|maximum|timed out|timeout", re.IGNORECASE)


class PrometheusClient(HttpClient):
    def __init__(self, url: str, access: HttpAccess, place: str, timeout_s: float) -> None:
        super().__init__(url, access.headers(place), access.tls(place), place, timeout_s)

    async def get(self, path: str, parameters: Mapping[str, str]) -> Any:
        """The reply's `data`. Raises InputError if the request is at fault, or else RunError."""
        status, body = await self.fetch(f"/api/v1/{path}", parameters)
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
