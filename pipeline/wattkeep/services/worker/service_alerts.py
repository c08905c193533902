"""Alerts about a worker itself. They go straight to the receivers, since Kafka may be the fault."""

import logging
from collections.abc import Sequence

from wattkeep.core.alerts import AlertBook
from wattkeep.model.errors import InputError
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.messages.frames import Origin
from wattkeep.services.interfaces import Sink
from wattkeep.services.worker.sink_dispatch import SinksFor

log = logging.getLogger(__name__)


class ServiceAlerts:
    def __init__(self, receivers_for: SinksFor) -> None:
        self._receivers_for = receivers_for
        self._receivers: dict[Origin, Sequence[Sink]] = {}
        self._firing: dict[str, tuple[AlertBook, Sequence[Sink], int]] = {}

    async def prepare(self, origin: Origin) -> Sequence[Sink]:
        """Read the receivers' secrets now, and not in the middle of a fault."""
        if origin not in self._receivers:
            try:
                self._receivers[origin] = self._receivers_for(origin)
            except InputError as error:
                log.warning("this worker cannot page about its own faults: %s", error)
                return ()
            for sink in self._receivers[origin]:
                await sink.start()
        return self._receivers[origin]

    async def fire(self, conditions: Sequence[Condition], tick: int, origin: Origin) -> None:
        """Conditions of one rule. Workers that give the same tick give the same alert ids."""
        if conditions and (rule := conditions[0].rule) not in self._firing:
            for condition in conditions:
                log.error("%s", condition.summary)
            book, sinks = AlertBook(resolve_s=0), await self.prepare(origin)
            self._firing[rule], alerts = (book, sinks, tick), book.step(tick, conditions)
            for sink in sinks:
                sink.offer(alerts)

    def resolve(self, rule: str, tick: int) -> None:
        if rule in self._firing:
            book, sinks, start = self._firing.pop(rule)
            ended = book.end_all(max(tick, start + 1))
            for sink in sinks:
                sink.offer(ended)

    async def close(self) -> None:
        for sink in (each for sinks in self._receivers.values() for each in sinks):
            await sink.close()
