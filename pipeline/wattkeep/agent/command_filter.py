"""Filters the commands that an agent obeys: signed, live, current, and not older than what it has
heard.

A record is verified before it is decoded, so untrusted bytes are never parsed. The wall clock is
asked once, for how much of a lease is left. Whichever way it is wrong or steps, the worst outcome
is that commands are refused and GPUs fall back: no lease outlasts its own length.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from wattkeep.model.errors import InputError
from wattkeep.model.jobs import digest
from wattkeep.model.messages.commands import CapCommand, ForHosts, JobAssignment, RerouteCommand
from wattkeep.model.messages.frames import Origin
from wattkeep.wire.codec import decode
from wattkeep.wire.signing import SIGNATURE_HEADER, TrustedKeys

M = TypeVar("M", bound=ForHosts)
_FOR_GPUS: tuple[type[Any], ...] = CapCommand, JobAssignment

AHEAD_S = 5
"""A tick further ahead is refused. Taken, it would outrank every true command until its time."""


@dataclass(frozen=True, slots=True)
class Admitted(Generic[M]):
    message: M
    left_s: float


@dataclass(frozen=True, slots=True)
class Refusal:
    reason: str
    detail: str


class CommandFilter(Generic[M]):
    def __init__(self, keys: TrustedKeys | None, kinds: tuple[type[M], ...] = _FOR_GPUS) -> None:
        """With no keys nothing is verified, which only shadow mode allows."""
        self._keys, self._kinds = keys, kinds
        # For each `stream_of`: the highest tick, and the payloads seen with it.
        self._newest: dict[int | None, tuple[int, set[int]]] = {}

    def check(
        self, payload: bytes, headers: Mapping[str, str], wall: float
    ) -> Admitted[M] | Refusal | None:
        """None for what is sound, and of another kind."""
        try:
            if self._keys is not None:
                self._keys.verify(payload, headers)
        except InputError as error:
            return Refusal("forged" if headers.get(SIGNATURE_HEADER) else "unsigned", str(error))
        try:
            message = decode(payload)
        except InputError as error:
            return Refusal("malformed", str(error))
        if not isinstance(message, self._kinds):
            return None
        refusal = _not_current(message, wall) or self._not_new(message, payload)
        return refusal or Admitted(message, message.expires - max(wall, message.tick))

    def _not_new(self, message: ForHosts, payload: bytes) -> Refusal | None:
        stream = stream_of(message)
        tick, heard = self._newest.get(stream, (-1, set()))
        if message.tick > tick:
            tick, heard = self._newest[stream] = message.tick, set()
        if message.tick < tick or (this := digest(payload)) in heard:
            return Refusal("repeated", "it, or a newer one, has been heard already")
        heard.add(this)
        return None


def stream_of(message: ForHosts) -> int | None:
    """Each domain's assignments and each network's reroutes keep a time of their own."""
    if isinstance(message, RerouteCommand):
        return message.network
    return message.domain if isinstance(message, JobAssignment) else None


def _not_current(message: ForHosts, wall: float) -> Refusal | None:
    if message.origin is not Origin.LIVE:
        return Refusal(message.origin.value, "only live data may steer hardware")
    if message.expires <= wall:
        late_s = wall - message.expires
        return Refusal("expired", f"it lapsed {late_s:.0f} s ago; check clocks and workers' lag")
    if message.tick > wall + AHEAD_S:
        return Refusal("future", f"it is dated {message.tick - wall:.0f} s ahead; check clocks")
    return None
