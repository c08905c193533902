"""The stages of one worker: one for each partition that it holds. No Kafka and no clock here."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Protocol

from wattkeep.core.domain_stage import DomainStage
from wattkeep.core.fabric_stage import FabricStage
from wattkeep.core.site_stage import SiteStage
from wattkeep.model.errors import InputError
from wattkeep.model.frames import Message, Origin, PowerFrame
from wattkeep.model.reports import Deadline, DomainReport
from wattkeep.model.settings import Settings
from wattkeep.model.setup import Setup
from wattkeep.model.site import Site
from wattkeep.runtime.backlog import without_expired_commands
from wattkeep.runtime.pacer import Pacer
from wattkeep.runtime.ushering import Usher
from wattkeep.transport.topics import Place, Topics

ORIGIN_HEADER = "origin"
STAGE_HEADER = "stage"
SITE_STAGE = "site"
FABRIC_STAGE = "fabric"

# A stage ignores all ticks before its newest, so one from a wrong clock would blind it.
_MAX_AHEAD_S = 10


class _Stage(Protocol):
    def push(self, message: Any, /) -> list[Message]: ...


@dataclass
class _Seat:
    name: str
    stage: _Stage
    pacer: Pacer | None = None
    usher: Usher | None = None
    origin: Origin | None = None


@dataclass(frozen=True)
class Outputs:
    messages: list[Message]
    headers: dict[str, str]


class StageHost:
    def __init__(self, site: Site, settings: Settings, topics: Topics, grace_s: float) -> None:
        self._setup = Setup(site, settings)
        self._topics = topics
        self._grace_s = grace_s
        self._site_log = Place(topics.site_log.name, 0)
        self._seats: dict[Place, _Seat] = {}

    def keep_only(self, assigned: Collection[Place]) -> None:
        """Forget the partitions that went to another worker."""
        self._seats = {place: seat for place, seat in self._seats.items() if place in assigned}

    def push(self, place: Place, message: Message, now_s: float, wall_s: float) -> Outputs:
        """Raises InputError, with nothing changed, for a message that does not belong."""
        if (proper := self._topics.place(message)) != place:
            raise InputError(
                f"a {type(message).__name__} belongs in partition {proper.partition} of "
                f"{proper.topic}; give its writer the same deployment file"
            )
        origin: Origin | None = getattr(message, "origin", None)
        seat = self._seat_for(place, origin)
        if Origin.LIVE in (origin, seat.origin) and message.tick > wall_s + _MAX_AHEAD_S:
            raise InputError(
                f"tick {message.tick} is {message.tick - wall_s:.0f} s in the future; "
                "check the clocks of its writer and of this worker"
            )
        messages = seat.stage.push(message)
        seat.origin = origin or seat.origin
        self._seats[place] = seat
        if seat.pacer and isinstance(message, DomainReport):
            seat.pacer.hear(message, now_s)
        if seat.usher and isinstance(message, PowerFrame):
            messages = [*seat.usher.seats(message, wall_s), *messages]
        headers = {STAGE_HEADER: seat.name} | ({ORIGIN_HEADER: seat.origin} if seat.origin else {})
        return Outputs(without_expired_commands(messages, wall_s), headers)

    def deadline(self, now_s: float, wall_s: float) -> Deadline | None:
        """What to write to the site log now, if this worker holds it."""
        seat = self._seats.get(self._site_log)
        if seat and seat.pacer and isinstance(seat.stage, SiteStage):
            return seat.pacer.due(seat.stage.decided, now_s, wall_s)
        return None

    def _seat_for(self, place: Place, origin: Origin | None) -> _Seat:
        """Origins never mix in one stage. Live data takes over from any other, and stays."""
        seat = self._seats.get(place)
        if seat and (None in (origin, seat.origin) or origin is seat.origin):
            return seat
        if seat and seat.origin is Origin.LIVE:
            raise InputError(f"{origin} data in a live deployment; give it another kafka.prefix")
        setup = self._setup
        site, settings = setup.site, setup.settings
        if place == self._site_log:
            pacer = Pacer(self._grace_s, settings.lease.lease_s)
            return _Seat(SITE_STAGE, SiteStage(setup), pacer)
        if place.topic == self._topics.nic.name:
            return _Seat(FABRIC_STAGE, FabricStage(setup, place.partition))
        stage = DomainStage(setup, self._topics.blocks[place.partition])
        return _Seat("domain", stage, usher=Usher(site, settings.lease.lease_s))
