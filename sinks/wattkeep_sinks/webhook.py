"""Alerts as JSON, posted to a URL. The URL is often the only credential, so it is never shown."""

import hashlib
import logging
from collections.abc import Sequence
from http import HTTPStatus

import aiohttp
import msgspec

from wattkeep.model.frames import Origin
from wattkeep.model.results import Alert, Result
from wattkeep.model.units import format_time
from wattkeep_sinks.outbox import Outbox, Patience, TryAgain

log = logging.getLogger(__name__)

PAYLOAD_VERSION = 1
_CAPACITY_ALERTS = 10_000
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class WebhookSink:
    def __init__(
        self,
        name: str,
        url: str,
        site: str,
        origin: Origin,
        run: str,
        patience: Patience | None = None,
    ) -> None:
        self.rejected = 0
        self._name = name
        self._url = url
        self._source = {"site": site, "origin": origin.value, "run": run}
        self._gone = False
        self._patience = patience or Patience()
        self._outbox = Outbox(name, self._post, _CAPACITY_ALERTS, 1, self._patience)

    @property
    def dropped(self) -> int:
        return self._outbox.dropped

    async def start(self) -> None:
        timeout = aiohttp.ClientTimeout(total=self._patience.request_s)
        self._session = aiohttp.ClientSession(timeout=timeout)
        self._outbox.start()

    def offer(self, results: Sequence[Result]) -> None:
        self._outbox.put(result for result in results if isinstance(result, Alert))

    async def close(self) -> None:
        await self._outbox.close()
        await self._session.close()
        if self.dropped or self.rejected:
            log.warning(
                "%s: %d alerts were dropped and %d rejected",
                self._name,
                self.dropped,
                self.rejected,
            )

    def _payload(self, alert: Alert) -> bytes:
        return msgspec.json.encode(
            {
                "version": PAYLOAD_VERSION,
                "status": "firing" if alert.end is None else "resolved",
                **self._source,
                "id": alert.id,
                "rule": alert.rule,
                "subject": alert.subject,
                "severity": alert.severity,
                "summary": alert.summary,
                "start": format_time(alert.start),
                "end": None if alert.end is None else format_time(alert.end),
            }
        )

    async def _post(self, alerts: list[Alert]) -> None:
        (alert,) = alerts
        if self._gone:
            self.rejected += 1
            return
        body = self._payload(alert)
        headers = {
            "content-type": "application/json",
            "webhook-id": hashlib.sha256(body).hexdigest()[:32],
        }
        try:
            async with self._session.post(
                self._url, data=body, headers=headers, allow_redirects=False
            ) as reply:
                status, retry_after = reply.status, reply.headers.get("Retry-After")
        except (aiohttp.ClientError, OSError, UnicodeError) as error:
            # The error's own text would hold the URL.
            raise TryAgain(f"no answer ({type(error).__name__})") from None
        if status in _PASSING or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise TryAgain(f"HTTP {status}", retry_after)
        if status >= HTTPStatus.MULTIPLE_CHOICES:
            self.rejected += 1
            self._gone = status == HTTPStatus.GONE
            log.warning("%s refused an alert with HTTP %d; check its URL", self._name, status)
