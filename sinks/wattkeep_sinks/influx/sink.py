"""The InfluxDB sink. It writes through `/api/v2/write`, which versions 1.8, 2 and 3 all offer."""

import logging
import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import cast

import aiohttp
from influxdb_client.client.influxdb_client_async import InfluxDBClientAsync
from influxdb_client.domain.write_precision import WritePrecision
from influxdb_client.rest import ApiException

from wattkeep.model.errors import RunError
from wattkeep.model.messages.results import Result
from wattkeep.schema.deployment.file import InfluxConfig
from wattkeep_sinks.influx.lines import LineWriter
from wattkeep_sinks.influx.probe import probe_influx
from wattkeep_sinks.outbox import Outbox, RetryPolicy, TryAgain

log = logging.getLogger(__name__)

_CAPACITY_LINES = 500_000
_BATCH_LINES = 5_000
_NANOSECONDS = cast(WritePrecision, WritePrecision.NS)
_REFUSED = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
_DROPPED = re.compile(r"dropped=([1-9][0-9]{0,8})")
# Enough to find some twenty bad lines. Where all are bad, a request for each would stall the feed.
_MAX_HALVINGS = 200
_SET_UP_REMEDIES: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "the token was refused; check token_env or token_file",
    HTTPStatus.FORBIDDEN: "the token may not write to the bucket; grant it that",
    HTTPStatus.NOT_FOUND: "no such bucket or organisation; create it, or check the url",
}


class InfluxSink:
    unsettled = False

    def __init__(
        self,
        config: InfluxConfig,
        token: str,
        lines: LineWriter,
        retries: RetryPolicy | None = None,
        capacity_lines: int = _CAPACITY_LINES,
    ) -> None:
        self.rejected = 0
        """Points that the server refused."""
        self.name = f"InfluxDB at {config.url}"
        self._config = config
        self._token = token
        self._lines = lines
        self._retries = retries or RetryPolicy()
        self._outbox = Outbox(self.name, self._write, capacity_lines, _BATCH_LINES, self._retries)

    @property
    def dropped(self) -> int:
        return self._outbox.dropped

    @property
    def waiting(self) -> int:
        return len(self._outbox)

    async def start(self) -> None:
        """A wrong token or bucket is an error. A server that is down may yet come up."""
        self._client = InfluxDBClientAsync(
            self._config.url,
            token=self._token,
            org=self._config.org,
            timeout=round(self._retries.request_s * 1000),
            allow_redirects=False,
        )
        try:
            probe = await probe_influx(self._config, self._token, self._retries.request_s)
        except (aiohttp.ClientError, OSError) as error:
            cause = f"no answer ({type(error).__name__})"
            log.warning("%s: %s; points are held until it answers", self.name, cause)
        else:
            if remedy := _SET_UP_REMEDIES.get(probe.status or 0):
                await self._disconnect()
                raise RunError(f'{self.name}, bucket "{self._config.bucket}": {remedy}')
        self._outbox.start()

    def offer(self, results: Sequence[Result]) -> None:
        for result in results:
            self._outbox.put(self._lines.lines(result))

    async def settle(self) -> bytes:
        await self._outbox.drain()
        return b""

    def stored(self) -> None:
        """Points need not wait for that."""

    def resume(self, kept: bytes) -> None:
        """Nothing is ever left over."""

    async def let_go(self) -> None:
        await self._outbox.let_go()
        await self._disconnect()

    async def close(self) -> None:
        await self._outbox.close()
        await self._disconnect()
        if self.dropped or self.rejected:
            log.warning(
                "%s: %d points were dropped and %d rejected",
                self.name,
                self.dropped,
                self.rejected,
            )

    async def _disconnect(self) -> None:
        await self._client.close()  # type: ignore[no-untyped-call]

    async def _post(self, lines: list[str]) -> None:
        body = "\n".join(lines).encode(errors="replace")
        try:
            await self._client.write_api().write(
                self._config.bucket, record=body, write_precision=_NANOSECONDS
            )
        except (aiohttp.ClientError, OSError) as error:
            raise TryAgain(f"no answer ({type(error).__name__})") from None

    async def _write(self, lines: list[str]) -> None:
        """A batch that is refused whole is halved, and its halves too, to save the good lines."""
        batches, halvings, rejected = [lines], 0, 0
        while batches:
            batch = batches.pop()
            try:
                await self._post(batch)
            except ApiException as reply:
                too_large = reply.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
                if not (too_large or reply.status in _REFUSED):
                    cause = _SET_UP_REMEDIES.get(reply.status, f"HTTP {reply.status}")
                    raise TryAgain(cause, reply.retry_after) from None
                # A server that counts what it dropped has stored the rest.
                counted = _DROPPED.search(reason := str(reply.body))
                may_halve = too_large or (not counted and halvings < _MAX_HALVINGS)
                if may_halve and len(batch) > 1:
                    halvings += not too_large
                    batches += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
                    continue
                if not (self.rejected or rejected):
                    log.warning("%s rejected points: %.300r", self.name, reason)
                rejected += min(len(batch), int(counted[1])) if counted else len(batch)
        self.rejected += rejected
