"""One receiver's share: which incidents it hears of, what it has been told, and its queues.

Each type of event has its own queue, so that a storm of reroutes neither delays an alert nor
pushes one out.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence

import msgspec

from wattkeep.model.messages.results import Alert
from wattkeep.model.topology.places import matches
from wattkeep.schema.deployment.paging import Event, ReceiverConfig
from wattkeep_sinks.outbox import Outbox, RetryPolicy, TryAgain
from wattkeep_sinks.paging.incidents import rank
from wattkeep_sinks.paging.notices import AlertNotice, Head, resolved
from wattkeep_sinks.paging.receiver import Failed, Receiver, Refused

log = logging.getLogger(__name__)

# An old heartbeat proves nothing, so only the newest waits.
_CAPACITY: dict[Event, int] = {"alert": 10_000, "reroute": 1_000, "heartbeat": 1}
_TRIES = 10


class Told(msgspec.Struct):
    notice: AlertNotice
    rank: int
    """Of the incident now, which may have eased since. A new rise is told again."""
    acknowledged_rank: int = -1
    """Up to this, a rise is not."""


class RouteMemory(msgspec.Struct):
    told: dict[str, Told] = {}
    unsent: dict[Event, list[bytes]] = {}


class Route:
    def __init__(
        self,
        name: str,
        config: ReceiverConfig,
        receiver: Receiver,
        retries: RetryPolicy | None = None,
        key: str = "",
    ) -> None:
        self.name, self.config, self.receiver = name, config, receiver
        self.key = key or name
        """What its queue is kept under, so that another order in the file moves no notice."""
        self.rejected = 0
        self.told: dict[str, Told] = {}
        self.outboxes = {
            event: Outbox(name, self._send, _CAPACITY[event], 1, retries or RetryPolicy())
            for event in config.events
        }
        self._gone = False
        self._failures: dict[bytes, int] = {}

    def wants(self, alert: Alert, lineage: Sequence[str]) -> bool:
        config = self.config
        return (
            "alert" in self.outboxes
            and rank(alert.severity) >= rank(config.severity)
            and matches(alert.rule, config.rules)
            and any(matches(place, config.places) for place in lineage)
        )

    def news(
        self,
        name: str,
        own: Sequence[Alert],
        firing: Callable[[], AlertNotice],
        end: int,
        tick: int,
        acknowledgement: str | None = None,
    ) -> AlertNotice | None:
        """For an incident that has changed. `own` are its alerts for this route, gravest first."""
        told = self.told.get(name)
        if not own:
            return resolved(self.told.pop(name).notice, end, tick) if told else None
        now = rank(own[0].severity)
        if told and now <= max(told.rank, told.acknowledged_rank):
            told.rank = now
            if acknowledgement is None or now <= told.acknowledged_rank:
                return None
            told.acknowledged_rank = now
            told.notice = msgspec.structs.replace(told.notice, acknowledged=acknowledgement)
            return told.notice if self.receiver.TAKES_ACKNOWLEDGEMENTS else None
        notice = firing()
        if told:
            old = told.notice
            head = Head(old.rule, old.subject, old.severity)
            is_same = head == Head(notice.rule, notice.subject, notice.severity)
            notice = msgspec.structs.replace(
                notice, start=old.start, replaces=None if is_same else head
            )
        self.told[name] = Told(notice, now)
        return notice

    def repeat(self) -> None:
        """Behind a queue, a repeat would only add to it."""
        if self.told and not len(outbox := self.outboxes["alert"]):
            outbox.put(msgspec.json.encode(each.notice) for each in self.told.values())

    async def stop(self, deliver: bool) -> None:
        boxes = self.outboxes.values()
        await asyncio.gather(*(each.close() if deliver else each.let_go() for each in boxes))
        await self.receiver.close()

    async def _send(self, bodies: list[bytes]) -> None:
        (body,) = bodies
        if self._gone:
            self.rejected += 1
            return
        failures = self._failures.pop(body, 0)
        try:
            await self.receiver.send(body)
        except TryAgain:
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, Failed | Refused) else type(error).__name__
            if not isinstance(error, Refused) and failures + 1 < _TRIES:
                self._failures[body] = failures + 1
                raise TryAgain(cause) from None
            self.rejected += 1
            self._gone = isinstance(error, Refused)
            log.warning("%s did not take a notice, which is given up: %s", self.name, cause)
