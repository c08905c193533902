"""Alerts and reroutes as JSON, posted to a URL.

The URL is often the only credential, so it is never shown. Each type of event has its own queue,
so that a storm of reroutes neither delays an alert nor pushes one out.
"""

import asyncio
import hashlib
import logging
from collections.abc import Collection, Iterator, Sequence
from http import HTTPStatus

import aiohttp
import msgspec

from wattkeep.model.frames import Origin
from wattkeep.model.results import Alert, Reroute, Result
from wattkeep.model.units import format_time
from wattkeep_sinks.outbox import Outbox, Patience, TryAgain

log = logging.getLogger(__name__)

ALERT_VERSION = 1
REROUTE_VERSION = 1
_CAPACITY_POSTS = {"alert": 10_000, "reroute": 1_000}
_LINKS_PER_POST = 500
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
        events: Collection[str] = tuple(_CAPACITY_POSTS),
    ) -> None:
        self.rejected = 0
        self.name = name
        self._url = url
        self._source = {"site": site, "origin": origin.value, "run": run}
        self._gone = False
        self._patience = patience or Patience()
        self._outboxes = {
            event: Outbox(name, self._post, _CAPACITY_POSTS[event], 1, self._patience)
            for event in events
        }

    @property
    def dropped(self) -> int:
        return sum(outbox.dropped for outbox in self._outboxes.values())

    @property
    def waiting(self) -> int:
        return sum(map(len, self._outboxes.values()))

    async def start(self) -> None:
        timeout = aiohttp.ClientTimeout(total=self._patience.request_s)
        self._session = aiohttp.ClientSession(timeout=timeout)
        for outbox in self._outboxes.values():
            outbox.start()

    def offer(self, results: Sequence[Result]) -> None:
        for result in results:
            if isinstance(result, Alert) and "alert" in self._outboxes:
                self._outboxes["alert"].put([self._alert_body(result)])
            elif isinstance(result, Reroute) and "reroute" in self._outboxes:
                self._outboxes["reroute"].put(self._reroute_bodies(result))

    async def settle(self) -> bytes:
        """It does not wait, so a dead receiver holds up no other."""
        return msgspec.msgpack.encode({event: [*box] for event, box in self._outboxes.items()})

    def resume(self, kept: bytes) -> None:
        for event, bodies in msgspec.msgpack.decode(kept, type=dict[str, list[bytes]]).items():
            if event in self._outboxes:
                self._outboxes[event].put(bodies)

    async def let_go(self) -> None:
        await asyncio.gather(*(outbox.let_go() for outbox in self._outboxes.values()))
        await self._session.close()

    async def close(self) -> None:
        await asyncio.gather(*(outbox.close() for outbox in self._outboxes.values()))
        await self._session.close()
        if self.dropped or self.rejected:
            log.warning(
                "%s: %d posts were dropped and %d rejected",
                self.name,
                self.dropped,
                self.rejected,
            )

    def _alert_body(self, alert: Alert) -> bytes:
        return msgspec.json.encode(
            {
                "version": ALERT_VERSION,
                "type": "alert",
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

    def _reroute_bodies(self, reroute: Reroute) -> Iterator[bytes]:
        rows = list(
            zip(reroute.link, reroute.number.tolist(), reroute.denied.tolist(), strict=True)
        )
        for first in range(0, len(rows), _LINKS_PER_POST):
            links: dict[str, list[object]] = {"denied": [], "readmitted": []}
            for link, number, denied in rows[first : first + _LINKS_PER_POST]:
                links["denied" if denied else "readmitted"].append({"link": link, "number": number})
            yield msgspec.json.encode(
                {
                    "version": REROUTE_VERSION,
                    "type": "reroute",
                    **self._source,
                    "network": reroute.network,
                    "time": format_time(reroute.tick),
                    **links,
                }
            )

    async def _post(self, bodies: list[bytes]) -> None:
        (body,) = bodies
        if self._gone:
            self.rejected += 1
            return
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
            log.warning("%s refused a post with HTTP %d; check its URL", self.name, status)
