"""Merges the faults of links into incidents: one for one cause.

When most links of a switch, or all of a host, fail within a few seconds, they are one incident, and
any that follow join it. A lone fault is therefore reported only after those seconds.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field

from wattkeep.core.fabric.link_health import Fault, LinkHealth
from wattkeep.core.fabric.relapses import TOGETHER_S, Relapses
from wattkeep.model.fabric.network import Box, BoxKind, Network
from wattkeep.model.messages.results import LinkFault
from wattkeep.model.state import Processor, stored, stored_as

# For ports with no topology, we know neither how many a switch has nor whether their owner is a
# switch.
_LOOSE_TOGETHER = 8
_COMING_UP_S = 60
"""A link that is still faulty so long after its switch or host is back has a fault of its own."""


@stored_as("link_incident")
@dataclass
class LinkIncident:
    subject: Box | int
    start: int
    kind: str
    links: set[int] = field(default_factory=set)
    """Those that are faulty now."""
    size: int = 1
    flaps: int = 0
    told: LinkFault | None = None
    first_start: int | None = None
    """Of the earlier incident, if this one takes it up again."""
    healed: int | None = None
    """Since when its link has been well, and on probation."""
    eased: int | None = None
    """Since when too few of its links are faulty for its switch or host to be the cause."""


class LinkIncidents(Processor, tag="link_incidents"):
    _of_link: dict[int, LinkIncident] = stored("of_link")
    open: dict[Box | int, LinkIncident] = stored("open")

    def __init__(
        self, network: Network, health: LinkHealth, relapses: Relapses, gather_s: int
    ) -> None:
        self._network = network
        self._health = health
        self._relapses = relapses
        self._gather_s = gather_s
        self._routed = "rerouted" if network.is_computed else "denied"
        self._of_link = {}
        self.open = {}

    @property
    def rebooting(self) -> set[int]:
        """The ports of hosts that are down as a whole. Nothing is wrong with those links."""
        hosts = (each for each in self.open.values() if each.kind in ("host-down", "reboot"))
        return {link for host in hosts for link in host.links}

    def gather(self, tick: int, faults: Mapping[int, Fault]) -> None:
        new = [link for link in faults if link not in self._of_link]
        for link in new:
            box = next((box for box in self._network.boxes(link) if box in self.open), None)
            if box is None or faults[link] is Fault.SATURATED:
                self.open[link] = self._begin(tick, link, faults[link])
            self._join(self.open.get(link) or self.open[box or link], link)
        if new:
            self._merge(tick, faults)
        for link, incident in list(self._of_link.items()):
            if incident.subject == link:
                incident.flaps += self._health.downs.get(link, 0)
                incident.kind = faults.get(link, incident.kind)
            elif link in self._health.resets:
                incident.kind = "reboot"
            if link in faults:
                incident.healed = None
            elif incident.subject == link and link in self._relapses.on_probation:
                incident.healed = incident.healed or tick
            else:
                incident.links.remove(link)
                del self._of_link[link]
        for subject, incident in self.open.items():
            if isinstance(subject, Box):
                is_cause = len(incident.links) >= min(self.enough(tick, subject), incident.size)
                incident.eased = None if is_cause else incident.eased or tick
                while incident.links and tick >= (incident.eased or tick) + _COMING_UP_S:
                    del self._of_link[incident.links.pop()]

    def _begin(self, tick: int, link: int, fault: Fault) -> LinkIncident:
        incident, past = LinkIncident(link, tick, fault.value), self._relapses.past.get(link)
        if past and past.relapses and not past.excused and fault is not Fault.SATURATED:
            incident.first_start = past.start
            incident.flaps = past.flaps - self._health.downs.get(link, 0)
        return incident

    def _join(self, incident: LinkIncident, link: int) -> None:
        self._of_link[link] = incident
        incident.links.add(link)
        incident.size = max(incident.size, len(incident.links))

    def _merge(self, tick: int, faults: Mapping[int, Fault]) -> None:
        # A link that flaps but reads up proves that its switch or host is alive.
        up = {link for link, fault in faults.items() if fault is Fault.FLAPPING} - self._health.down
        boxes = {
            link: self._network.boxes(link)
            for link, incident in self._of_link.items()
            if incident.subject == link
            and incident.told is None
            and link not in up
            and faults.get(link) not in (None, Fault.SATURATED)
        }
        for box, count in Counter(box for each in boxes.values() for box in each).most_common():
            if count < 2 or count < self.enough(tick, box):
                continue
            links = [link for link, its in boxes.items() if box in its]
            if len(links) < self.enough(tick, box):
                continue
            start = min(self.open.pop(link).start for link in links)
            self.open[box] = LinkIncident(
                box, start, self._kind(box, [faults[each] for each in links])
            )
            for link in links:
                self._join(self.open[box], link)
                del boxes[link]

    def enough(self, tick: int, box: Box) -> int:
        """How many of its links must fail together for it to be the cause."""
        links = self._network.box_links(box)
        if box.kind is BoxKind.OWNER:
            return max(min(int(self._health.in_use[links].sum()), _LOOSE_TOGETHER), 2)
        if box.kind is BoxKind.HOST:
            used, down = set(links.tolist()) - self._health.unused, self._health.down
            own = (self.open[link] for link in used & down & self.open.keys())
            return len(used) - sum(tick - each.start > TOGETHER_S for each in own)
        if box.kind is BoxKind.SWITCH:
            # Half of a leaf's cables are its uplinks, which a fault above it can take.
            return len(links) // 2 + 1
        return max((len(links) + 1) // 2, 2)

    def _kind(self, box: Box, faults: list[Fault]) -> str:
        if 2 * faults.count(Fault.LOSSY) > len(faults):
            return Fault.LOSSY.value
        if box.kind is BoxKind.OWNER:
            in_use = self._health.in_use[self._network.box_links(box)].sum()
            small = in_use == len(faults) <= 2 * _LOOSE_TOGETHER
            return "host-down" if small else "switch-down"
        return "host-down" if box.kind is BoxKind.HOST else "switch-down"

    def news(self, tick: int, denied: Set[int], *, last: bool = False) -> Iterator[LinkFault]:
        """The incidents that have opened, changed or ended. With `last`, a new fault is reported
        without waiting for others to join it.
        """
        for subject, incident in list(self.open.items()):
            told = incident.told
            if not incident.links:
                del self.open[subject]
                action = told.action if told else "reported"
                yield self._result(tick, incident, action, incident.healed or tick)
            elif (
                last or told or isinstance(subject, Box) or tick - incident.start >= self._gather_s
            ):
                rerouted = not incident.links.isdisjoint(denied) or (
                    told and told.action == self._routed
                )
                action = self._routed if rerouted else "reported"
                if not told or (told.kind, told.action) != (incident.kind, action) or last:
                    incident.told = self._result(tick, incident, action, None)
                    yield incident.told

    def blips(self, tick: int, ignored: Set[int]) -> Iterator[LinkFault]:
        """Flaps and changes of carrier that only a counter saw, and that make no fault."""
        network, health = self._network, self._health
        for kind, counts in (("flap", health.downs), ("transition", health.transitions)):
            for link in sorted(counts.keys() - self._of_link.keys() - ignored):
                name, flaps = network.link_name(link), health.downs.get(link, 0)
                yield LinkFault(tick, network.name, name, kind, "reported", tick, tick, 1, flaps)

    def name(self, incident: LinkIncident) -> str:
        subject, network = incident.subject, self._network
        return network.box_name(subject) if isinstance(subject, Box) else network.link_name(subject)

    def _result(self, tick: int, incident: LinkIncident, action: str, end: int | None) -> LinkFault:
        name, kind = self.name(incident), str(incident.kind)
        figures = incident.first_start or incident.start, end, incident.size, incident.flaps
        return LinkFault(tick, self._network.name, name, kind, action, *figures)
