"""What the fabric asks of people: alerts for what hurts a job, and a list for the rest.

A T0–T1 link is a 256th of one plane of one switch, and several flap every minute. Those go on the
repair list, and page no one. A fabric of cables has far fewer uplinks, so each of those alerts.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from wattkeep.core.fabric.incidents import LinkIncidents
from wattkeep.core.fabric.link_health import Fault
from wattkeep.model.fabric.network import Box, Network
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.results import NO_REPAIR, LinkFault, Repairs, repair_weight_s
from wattkeep.model.state import Processor, stored

_LISTED = 100
_REMEMBERED = 10_000
_LIST_EVERY_S = 60
_DONE = {
    "rerouted": "Traffic is routed around it.",
    "denied": "A port agent that enforces takes it out; see `wattkeep fabric status`.",
}
_ON_PROBATION = "It is up now, and on probation."
_WHAT_NEXT = {
    "saturated": "An error counter stands at its maximum, and can tell nothing. Clear it.",
    "host-down": "All its ports went together, so nothing is quarantined.",
    "reboot": "Its counters started again, so nothing is quarantined.",
}


def fabric_conditions(network: Network, incidents: LinkIncidents) -> Iterator[Condition]:
    sick_ports: Counter[int] = Counter()
    for subject, incident in incidents.open.items():
        told = incident.told
        link = subject if network.is_computed and not isinstance(subject, Box) else None
        if told is None or (link is not None and link >= network.ports):
            continue
        what = told.kind.rpartition("-")[2].replace("reboot", "rebooting")
        done = _ON_PROBATION if incident.healed else _DONE.get(told.action, "")
        summary = f"{told.link} is {what}. {_WHAT_NEXT.get(told.kind, done)}".strip()
        yield Condition("link-fault", told.link, Severity.WARNING, summary)
        is_sick = told.kind != Fault.SATURATED and not incident.healed
        if link is not None and is_sick:
            sick_ports[link // network.planes] += 1
    for nic, count in sick_ports.items():
        if 2 * count >= network.planes:
            host = network.box_name(network.boxes(network.port(nic, 0))[0])
            summary = (
                f"{count} of the {network.planes} ports of {network.nic_name(nic)} are faulty, "
                f"which rerouting cannot mend. Swap in spare GPUs of "
                f"{network.racks[network.rack_number(nic)]} for {host}."
            )
            yield Condition("swap-node", host, Severity.CRITICAL, summary)


class RepairList(Processor, tag="repair_list"):
    _tally: dict[str, tuple[int, int, int]] = stored("tally")
    _counted: dict[str, tuple[int, int, int]] = stored("counted")
    """The start, flaps and length of each link's last incident, which a relapse takes up again."""
    _changed: bool = stored("changed")
    _due: int = stored("due")

    def __init__(self, network: str) -> None:
        self._network = network
        self._tally, self._counted = {}, {}
        self._changed = False
        self._due = 0

    def add(self, results: Iterable[LinkFault], *, last: bool = False) -> None:
        """An incident is counted when it ends, or in the `last` call if it is still open."""
        for fault in results:
            if (last or fault.end is not None) and fault.kind not in NO_REPAIR:
                incidents, flaps, out_s = self._tally.get(fault.link, (0, 0, 0))
                last_one = self._counted.get(fault.link)
                if last_one and last_one[0] == fault.start:
                    incidents, flaps, out_s = (
                        incidents - 1,
                        flaps - last_one[1],
                        out_s - last_one[2],
                    )
                length_s = (fault.end or fault.tick) - fault.start
                self._counted[fault.link] = fault.start, fault.flaps, length_s
                self._tally[fault.link] = incidents + 1, flaps + fault.flaps, out_s + length_s
                self._changed = True

    def news(self, tick: int, *, last: bool = False) -> list[Repairs]:
        if not self._changed or (tick < self._due and not last):
            return []
        self._changed, self._due = False, tick + _LIST_EVERY_S
        ranked = sorted(self._tally.items(), key=lambda item: (-repair_weight_s(*item[1]), item[0]))
        self._tally = dict(ranked[:_REMEMBERED])
        self._counted = {k: v for k, v in self._counted.items() if k in self._tally}
        links, figures = zip(*ranked[:_LISTED], strict=True)
        rank = np.arange(1, len(links) + 1, dtype=np.int32)
        return [Repairs(tick, self._network, rank, links, *np.array(figures, np.int32).T)]
