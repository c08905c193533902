"""The sink that reaches people.

Holds count in the data's time, so a simulation pages alike at any speed. When results stop, the
clock takes over, so what was waiting is still told.

In a worker, a notice leaves only after a checkpoint has it. Whoever is paged is then sure to hear
of the end, under the same id, however the worker dies.
"""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from functools import partial

import msgspec

from wattkeep.model.messages.results import Alert, PowerRows, Reroute, Result
from wattkeep.model.topology.places import Places
from wattkeep.model.topology.site import SITE
from wattkeep.schema.deployment.paging import Event, PagingConfig
from wattkeep_sinks.paging.incidents import Books, Incident, Incidents, rank
from wattkeep_sinks.paging.notices import Notices, NoticeSource
from wattkeep_sinks.paging.route import Route, RouteMemory

log = logging.getLogger(__name__)

_BEAT_S = 0.25
_QUIET_S = 3.0


class _Memory(msgspec.Struct):
    tick: int | None
    books: Books
    routes: dict[str, RouteMemory]


class Notifier:
    name = "receivers"

    def __init__(
        self,
        routes: Sequence[Route],
        config: PagingConfig,
        places: Places,
        source: NoticeSource,
        advice: Mapping[str, str | None],
        checkpointed: bool = False,
    ) -> None:
        self.routes = routes
        self._config, self._places, self._checkpointed = config, places, checkpointed
        self._incidents, self._notices = Incidents(config, places), Notices(source, advice)
        self._tick: int | None = None
        self._heard_s = time.monotonic()
        self._is_measured = False
        """A site total with readings in it has come since the last heartbeat."""
        self._staged: list[tuple[Route, Event, bytes]] = []
        self._settled = self._settled_waiting = 0
        self._clock: asyncio.Task[None] | None = None

    @property
    def waiting(self) -> int:
        queued = (
            len(box) for each in self.routes for e, box in each.outboxes.items() if e != "heartbeat"
        )
        return len(self._staged) + sum(queued)

    @property
    def dropped(self) -> int:
        return sum(
            b.dropped for r in self.routes for e, b in r.outboxes.items() if e != "heartbeat"
        )

    @property
    def rejected(self) -> int:
        return sum(each.rejected for each in self.routes)

    @property
    def unsettled(self) -> bool:
        return bool(self._staged) or self.waiting != self._settled_waiting

    async def start(self) -> None:
        for route in self.routes:
            for outbox in route.outboxes.values():
                outbox.start()
        self._clock = asyncio.create_task(self._keep_time())

    def offer(self, results: Sequence[Result]) -> None:
        is_total = False
        for result in results:
            if self._tick is None or result.tick > self._tick:
                # A site of links alone has no totals, so its time comes in jumps.
                if self._tick is not None and result.tick > self._tick + 1:
                    self._advance(result.tick - 1)
                self._tick, self._heard_s = result.tick, time.monotonic()
            if isinstance(result, Alert):
                self._incidents.take(result)
            elif isinstance(result, PowerRows) and result.level[:1] == (SITE,):
                self._tick, self._heard_s, is_total = result.tick, time.monotonic(), True
                self._is_measured |= bool(result.covered_s[0] > 0)
            elif isinstance(result, Reroute):
                for route in (each for each in self.routes if "reroute" in each.outboxes):
                    for body in self._notices.reroutes(result):
                        self._put(route, "reroute", body)
        # In a worker a tick's alerts come one by one, and the next total says that all have come.
        if self._tick is not None and (is_total or not self._checkpointed):
            self._advance(self._tick)

    async def settle(self) -> bytes:
        """It does not wait, so a dead receiver holds up no other."""
        routes = {
            route.key: RouteMemory(
                route.told, {e: [*box] for e, box in route.outboxes.items() if e != "heartbeat"}
            )
            for route in self.routes
        }
        for route, event, body in self._staged:
            routes[route.key].unsent[event].append(body)
        self._settled, self._settled_waiting = len(self._staged), self.waiting
        return msgspec.msgpack.encode(_Memory(self._tick, self._incidents.books, routes))

    def stored(self) -> None:
        for route, event, body in self._staged[: self._settled]:
            route.outboxes[event].put([body])
        del self._staged[: self._settled]
        self._settled = 0

    def resume(self, kept: bytes) -> None:
        memory = msgspec.msgpack.decode(kept, type=_Memory)
        self._tick = memory.tick
        self._incidents = Incidents(self._config, self._places, memory.books)
        for route in self.routes:
            own = memory.routes.pop(route.key, RouteMemory())
            route.told = own.told if "alert" in route.outboxes else {}
            for event in own.unsent.keys() & route.outboxes.keys():
                route.outboxes[event].put(own.unsent[event])
        if orphans := sum(len(q) for each in memory.routes.values() for q in each.unsent.values()):
            log.warning("%d notices waited for receivers that are gone, and are dropped", orphans)
        # A receiver that is new, or routed anew, learns of what is open.
        for incident in memory.books.incidents.values():
            self._tell(incident, memory.tick or 0)

    async def let_go(self) -> None:
        await self._stop(deliver=False)

    async def close(self) -> None:
        if self._tick is not None:
            self._advance(self._tick)
        await self._stop(deliver=True)
        for route in self.routes:
            dropped = sum(b.dropped for event, b in route.outboxes.items() if event != "heartbeat")
            if dropped or route.rejected:
                log.warning(
                    "%s: %d notices were dropped and %d rejected",
                    route.name,
                    dropped,
                    route.rejected,
                )

    async def _stop(self, deliver: bool) -> None:
        if self._clock:
            self._clock.cancel()
        await asyncio.gather(*(route.stop(deliver) for route in self.routes))

    def _advance(self, tick: int) -> None:
        for incident in self._incidents.advance(tick):
            self._tell(incident, tick)

    def _tell(self, incident: Incident, tick: int) -> None:
        lineage, taken = self._incidents.lineage, self._incidents.acknowledgement(incident)
        alerts = sorted(
            incident.open.values(),
            key=lambda a: (-rank(a.severity), len(lineage(a.subject)), a.start, a.subject, a.rule),
        )
        for route in self.routes:
            own = [each for each in alerts if route.wants(each, lineage(each.subject))]
            place = self._places.common([lineage(each.subject) for each in own]) if own else SITE
            firing = partial(self._notices.firing, incident.id, own, place, tick)
            if notice := route.news(
                incident.id, own, firing, incident.last_end or tick, tick, taken
            ):
                self._put(route, "alert", msgspec.json.encode(notice))

    def _put(self, route: Route, event: Event, body: bytes) -> None:
        if self._checkpointed:
            self._staged.append((route, event, body))
        else:
            route.outboxes[event].put([body])

    async def _keep_time(self) -> None:
        interval_s, beat_s = self._config.heartbeat_s, 0.0
        repeated_s = dict.fromkeys(self.routes, 0.0)
        while True:
            await asyncio.sleep(_BEAT_S)
            now_s = time.monotonic()
            if self._tick is None:
                continue
            if (quiet_s := now_s - self._heard_s) > _QUIET_S:
                self._advance(self._tick + int(quiet_s))
            elif self._is_measured and now_s >= beat_s:
                self._is_measured, beat_s = False, now_s + interval_s
                body = self._notices.heartbeat(self._tick, interval_s)
                for route in (each for each in self.routes if "heartbeat" in each.outboxes):
                    route.outboxes["heartbeat"].put([body])
            for route in self.routes:
                repeat_s = route.receiver.REPEAT_S
                if repeat_s and now_s >= repeated_s[route] + repeat_s and not self._staged:
                    repeated_s[route] = now_s
                    route.repeat()
