"""The gateway's loop: take what has arrived, seal the ticks that are due, and send their frames.

No input holds up sealing. A fetch is taken a slice at a time, and a large message or scrape is
parsed in a thread. Sealed frames are confirmed in the background, so a slow broker does not make
readings late.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from wattkeep.bus.headers import ORIGIN_HEADER
from wattkeep.bus.protocol import Reader, Receipts
from wattkeep.bus.publisher import Publisher
from wattkeep.bus.records import Headers, Record, RecordColumns
from wattkeep.bus.topics import Topic
from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.mapping.plain_forms import unlisted_warning
from wattkeep.ingest.sources.live.intake import MAX_MESSAGE_BYTES, parse_sound_lines
from wattkeep.ingest.sources.live.rejects import RejectQuota
from wattkeep.ingest.sources.pollers.protocol import Poll
from wattkeep.model.errors import unknown
from wattkeep.model.messages.commands import Receipt
from wattkeep.model.messages.frames import Origin
from wattkeep.services.control.sending import GATEWAY
from wattkeep.services.gateway.intake import GatewayIntake
from wattkeep.services.metrics import ServiceMetrics

log = logging.getLogger(__name__)

_ROUND_MS = 50
_MAX_UNCONFIRMED = 1024
_UNREAD_MESSAGES = 1000
_ORIGINS = {origin.encode(): origin for origin in Origin}
_LARGE_BYTES = 64 << 10
# Each of these slices takes a tenth of a second or so.
_SLICE_BYTES, _SLICE_MESSAGES, _SLICE_METRICS = 1 << 20, 16_384, 1000


class Relay:
    def __init__(
        self, intake: GatewayIntake, publisher: Publisher, metrics: ServiceMetrics
    ) -> None:
        self.is_warming_up = False
        """Live frames are then dropped, since another gateway sends them."""
        self._intake, self._publisher, self._metrics = intake, publisher, metrics
        self._counted = replace(intake.counts)
        self._quota = RejectQuota()
        self._letters: list[tuple[str, bytes, str]] = []
        self._unconfirmed: asyncio.Queue[Receipts] = asyncio.Queue(_MAX_UNCONFIRMED)
        self._warn_late_at = 1
        self._warned_unread = False
        self._warned_unlisted: set[str] = set()
        self._parsing = asyncio.Lock()

    async def run(
        self, reader: Reader, reloads: Topic, reload: Callable[[Record], Receipt]
    ) -> None:
        while True:
            for records in await reader.fetch(self._wait_ms()):
                if records.tp.topic == reloads.name:
                    answers = [reload(each) for each in records.records()]
                    await self._unconfirmed.put(await self._publisher.enqueue(answers, {}))
                else:
                    await self._take(records)
            await self._seal()
            self._warn()
            self._count()

    def _wait_ms(self) -> int:
        """A live tick can be sealed from the moment that it is over, and no sooner."""
        second, into_ms = divmod(int(time.time() * 1000), 1000)
        is_up_to_date = self._intake.origin is Origin.LIVE and self._intake.newest == second - 1
        return 1001 - into_ms if is_up_to_date else _ROUND_MS

    async def _seal(self) -> None:
        for frames in self._intake.seal(time.time()):
            if not (self.is_warming_up and self._intake.origin is Origin.LIVE):
                await self._unconfirmed.put(await self._publisher.enqueue(frames, {}))
        while self._letters:
            letter = self._letters.pop(0)
            await self._unconfirmed.put(await self._publisher.enqueue_dead_letter(*letter))
        # Fetched records come without a pause, and scrapes share this loop.
        await asyncio.sleep(0)

    async def confirm(self) -> None:
        while True:
            await self._publisher.confirm(await self._unconfirmed.get())

    async def take_poll(self, source: str, poll: Poll) -> None:
        instance = poll.instance
        if len(poll.text) > _LARGE_BYTES:
            await self.take_text(source, poll.text, instance)
            return
        metrics, reasons = parse_sound_lines(poll.text) if poll.text else (poll.metrics, [])
        self._intake.count_message(reasons)
        for start in range(0, len(metrics), _SLICE_METRICS):
            if start:
                await asyncio.sleep(0)
            some = metrics[start : start + _SLICE_METRICS]
            reasons += self._intake.take_polled(some, time.time(), instance)
        if reasons:
            self._reject(source, poll.text, reasons)

    async def take_text(self, source: str, body: bytes, instance: str = "") -> None:
        """Live metrics from outside the bus. The caller has bounded their size."""
        arrived_ms = int(time.time() * 1000)
        if len(body) > _LARGE_BYTES:
            # The main loop seals meanwhile.
            pause = partial(asyncio.sleep, 0)
            reasons = await self._take_large(
                body, len(body), Origin.LIVE, arrived_ms, pause, instance
            )
        else:
            reasons = self._intake.take(body, Origin.LIVE, arrived_ms, time.time(), instance)
        if reasons:
            self._reject(source, body, reasons)

    async def _take(self, records: RecordColumns) -> None:
        for given, run in _origin_runs(records):
            for number, part in enumerate(_slices(records.values, run)):
                if number:
                    await self._seal()
                refused = await self._take_slice(
                    records.values[part], given, records.times_ms[part]
                )
                for i, reasons in refused.items():
                    source = f"{records.tp}@{records.offsets[part.start + i]}"
                    self._reject(source, records.values[part.start + i], reasons)

    async def _take_slice(
        self, payloads: Sequence[bytes], given: bytes, arrived_ms: Sequence[int]
    ) -> Mapping[int, list[str]]:
        if (origin := _ORIGINS.get(given)) is None:
            self._intake.counts.messages += len(payloads)
            self._intake.counts.rejected += len(payloads)
            reasons = [unknown("origin", given.decode(errors="replace"), Origin)]
            return dict.fromkeys(range(len(payloads)), reasons)
        if len(payloads[0]) <= _LARGE_BYTES:
            return self._intake.take_many(payloads, origin, arrived_ms, time.time())
        large = self._take_large(payloads[0], MAX_MESSAGE_BYTES, origin, arrived_ms[0], self._seal)
        return {0: await large}

    async def _take_large(
        self,
        payload: bytes,
        max_bytes: int,
        origin: Origin,
        arrived_ms: int,
        pause: Callable[[], Awaitable[None]],
        instance: str = "",
    ) -> list[str]:
        parsed = asyncio.create_task(self._parse(payload, max_bytes))
        try:
            while not (await asyncio.wait([parsed], timeout=_ROUND_MS / 1000))[0]:
                await pause()
        finally:
            parsed.cancel()
        metrics, reasons = parsed.result()
        self._intake.count_message(reasons)
        for start in range(0, len(metrics), _SLICE_METRICS):
            some = metrics[start : start + _SLICE_METRICS]
            reasons += self._intake.take_metrics(some, origin, arrived_ms, time.time(), instance)
            await pause()
        return reasons

    async def _parse(self, payload: bytes, max_bytes: int) -> tuple[list[Metric], list[str]]:
        # Parse one at a time: each extra thread would take the GIL from the event loop.
        async with self._parsing:
            return await asyncio.to_thread(parse_sound_lines, payload, max_bytes)

    def _reject(self, source: str, payload: bytes, reasons: Sequence[str]) -> None:
        now_s = time.monotonic()
        admitted = (each for each in dict.fromkeys(reasons) if self._quota.admits(each, now_s))
        if reason := next(admitted, None):
            self._letters.append((source, payload, reason))

    def _count(self) -> None:
        before, now = self._counted, replace(self._intake.counts)
        self._metrics.records.labels(GATEWAY).inc(now.messages - before.messages)
        self._metrics.dropped.labels("late_reading").inc(now.late - before.late)
        self._metrics.dropped.labels("rejected_reading").inc(now.rejected - before.rejected)
        self._counted = now

    def _warn(self) -> None:
        counts = self._intake.counts
        if counts.late >= self._warn_late_at:
            self._warn_late_at = 2 * counts.late
            log.warning(
                "readings that came after their tick was sealed: %d; check the collectors' flush "
                "intervals and clocks, or raise gateway.grace_s",
                counts.late,
            )
        for label, device in self._intake.mapper.unlisted.items():
            if label not in self._warned_unlisted:
                self._warned_unlisted.add(label)
                log.warning("%s", unlisted_warning(label, device))
        if counts.messages >= _UNREAD_MESSAGES and not counts.readings and not self._warned_unread:
            self._warned_unread = True
            log.warning("none of %d messages held a reading; check gateway.rules", counts.messages)


def _origin_runs(records: RecordColumns) -> Iterator[tuple[bytes, slice]]:
    """Each run of records whose headers give one origin."""

    def origin_of(headers: Headers) -> bytes:
        return dict(headers).get(ORIGIN_HEADER, b"live") or b""

    headers, start = records.headers, 0
    if headers.count(headers[0]) == len(headers):
        yield origin_of(headers[0]), slice(0, len(headers))
        return
    for given, run in groupby(map(origin_of, headers)):
        stop = start + len(list(run))
        yield given, slice(start, stop)
        start = stop


def _slices(payloads: Sequence[bytes], run: slice) -> Iterator[slice]:
    """A large message is a slice by itself."""
    sizes = list(map(len, payloads[run]))
    if max(sizes) <= _LARGE_BYTES and sum(sizes) <= _SLICE_BYTES and len(sizes) <= _SLICE_MESSAGES:
        yield run
        return
    start, taken = run.start, 0
    for i, size in enumerate(sizes, run.start):
        size = _SLICE_BYTES + 1 if size > _LARGE_BYTES else size
        if i > start and (taken + size > _SLICE_BYTES or i - start == _SLICE_MESSAGES):
            yield slice(start, i)
            start, taken = i, 0
        taken += size
    yield slice(start, run.stop)
