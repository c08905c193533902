"""Remembers each link's last trouble, so that slow flaps are one incident.

1. Trouble within `relapse_s` of the last is a *relapse*, and takes up the earlier incident again.
2. A link that relapsed waits before it returns, twice as long each time.
3. It is then on *probation*: in service, with its incident open. That lasts at least twice the time
   between its last two troubles, so a steady flap never closes its incident.
4. Switching a cable off costs more than denying a path, and ends its evidence. So a cable waits
   only once it flaps fast or has had trouble three times, and being down does not prolong its wait.

Trouble that a host or a switch shares, that an operator caused, or that a maintenance window
covers, is no relapse.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass

from wattkeep.core.fabric.link_health import Fault, LinkHealth
from wattkeep.model.fabric.cabled_network import CabledNetwork
from wattkeep.model.fabric.network import Box, Network
from wattkeep.model.state import Processor, stored, stored_as
from wattkeep.schema.settings.fabric import FabricSettings

TOGETHER_S = 30
"""Ports of one host are read by several collectors, which may be this far apart."""
_BRIEF_DROP_S = 300
_RELAPSES_TO_ISOLATE = 2
_MOST_DOUBLINGS = 30
_FORGET_EVERY_S = 60


@stored_as("link_past")
@dataclass(slots=True)
class Past:
    start: int
    """Of its first trouble."""
    began: int
    """Of its latest."""
    troubled: int
    kind: Fault
    flaps: int = 0
    relapses: int = 0
    waits: int = 0
    wait_s: int = 0
    watch_s: int = 0
    """Both count from `troubled`."""
    excused: bool = False


class Relapses(Processor, tag="link_relapses"):
    past: dict[int, Past] = stored("past")
    _watched: set[int] = stored("watched")
    _changed: dict[int, int] = stored("changed")
    _last: int = stored("last")

    def __init__(self, network: Network, health: LinkHealth, settings: FabricSettings) -> None:
        self._network, self._health, self._settings = network, health, settings
        self._is_cabled = isinstance(network, CabledNetwork)
        self.past, self._watched, self._changed, self._last = {}, set(), {}, 0
        self.waiting: dict[int, Fault] = {}
        self.on_probation: set[int] = set()

    def step(
        self,
        tick: int,
        faults: Mapping[int, Fault],
        expected: Set[int],
        enough: Callable[[int, Box], int],
    ) -> dict[int, Fault]:
        """The faults, with the links that wait. `enough` is `LinkIncidents.enough`."""
        health = self._health
        troubled = health.downs.keys() | self._carrier_dropped(tick)
        if self._is_cabled:
            troubled |= health.erring
        else:
            troubled |= {link for link, fault in faults.items() if fault is not Fault.SATURATED}
        begun = [link for link in troubled if self._note(tick, link, faults.get(link))]
        for link in {
            *expected,
            *self._shared(tick, begun, enough),
            *self._switched_off(tick, troubled),
        }:
            if own := self.past.get(link):
                own.excused, own.wait_s, own.watch_s = True, 0, 0
        self._follow(tick, troubled, faults)
        relapsed = (link for link in troubled if link in self._watched)
        return {**faults, **{link: self.past[link].kind for link in relapsed}, **self.waiting}

    def _carrier_dropped(self, tick: int) -> set[int]:
        """Where only a counter of changes tells of a port, two close together are a drop."""
        dropped = set()
        self._changed = {k: v for k, v in self._changed.items() if tick - v <= _BRIEF_DROP_S}
        for link, rise in self._health.transitions.items():
            if self._changed.pop(link, None) is not None or rise > 1:
                dropped.add(link)
            else:
                self._changed[link] = tick
        return dropped

    def _note(self, tick: int, link: int, fault: Fault | None) -> bool:
        """Whether this is the start of a trouble."""
        health, own = self._health, self.past.get(link)
        kind = Fault.LOSSY if fault is Fault.LOSSY and link not in health.downs else Fault.FLAPPING
        is_new = own is None or self._has_recovered(tick, link, own)
        if own is None or (
            is_new and (own.excused or tick > own.troubled + self._settings.relapse_s)
        ):
            own = self.past[link] = Past(tick, tick, tick, kind)
        elif is_new:
            own.watch_s = min(2 * (tick - own.began), self._settings.relapse_s)
            own.began, own.kind, own.relapses = tick, kind, own.relapses + 1
            # A first burst of quick flaps is left to the decay of its penalty.
            if self._network.is_computed and (own.relapses > 1 or fault is not Fault.FLAPPING):
                self._wait(own, 2 * self._settings.readmit_s)
        own.troubled = tick
        own.flaps += health.downs.get(link, 0)
        is_bad = own.waits or own.relapses >= _RELAPSES_TO_ISOLATE or fault is Fault.FLAPPING
        if self._is_cabled and is_new and is_bad:
            self._wait(own, self._settings.isolate_s)
            own.watch_s = max(own.watch_s, own.wait_s + self._settings.probation_s)
        return is_new

    def _has_recovered(self, tick: int, link: int, own: Past) -> bool:
        if not self._is_cabled:
            return own.troubled < self._last
        # Errors that go on count again after each half-life.
        is_apart = link in self._health.downs or tick >= own.began + self._settings.half_life_s
        return (is_apart or own.waits > 0) and tick >= own.troubled + own.wait_s

    def _wait(self, own: Past, first_s: int) -> None:
        own.wait_s = min(first_s << min(own.waits, _MOST_DOUBLINGS), self._settings.max_wait_s)
        own.waits += 1

    def _shared(self, tick: int, begun: list[int], enough: Callable[[int, Box], int]) -> list[int]:
        if not begun:
            return []
        recent = {
            link: self._network.boxes(link)
            for link, own in self.past.items()
            if tick - own.began <= TOGETHER_S
        }
        counts = Counter(box for boxes in recent.values() for box in boxes)
        failed = {box for box, count in counts.items() if count >= 2 and count >= enough(tick, box)}
        return [link for link, boxes in recent.items() if not failed.isdisjoint(boxes)]

    def _switched_off(self, tick: int, troubled: Set[int]) -> list[int]:
        """By an operator. A cable that was waiting already is switched off by the port agent."""
        off = self._health.switched_off & self.past.keys()
        return [
            link
            for link in off
            if link in troubled and not (self.past[link].waits and self.past[link].began < tick)
        ]

    def _follow(self, tick: int, troubled: Set[int], faults: Mapping[int, Fault]) -> None:
        if tick // _FORGET_EVERY_S != self._last // _FORGET_EVERY_S:
            oldest = tick - max(self._settings.relapse_s, self._settings.max_wait_s)
            self.past = {k: v for k, v in self.past.items() if v.troubled >= oldest}
        self._last = tick
        own = {link: self.past[link] for link in (self._watched | troubled) & self.past.keys()}
        self._watched = {k for k, v in own.items() if tick < v.troubled + max(v.wait_s, v.watch_s)}
        self.waiting = {k: v.kind for k, v in sorted(own.items()) if tick < v.troubled + v.wait_s}
        self.on_probation = self._watched - self.waiting.keys() - faults.keys() - troubled
