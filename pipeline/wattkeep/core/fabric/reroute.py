"""Which faulty links to take out of the path sets.

Denying a link that is down by its own state takes nothing away. Any other denial is a judgement,
and might be wrong or be of a link that still half works. So it is made only while more than half
of the NIC's planes, or of the T0's uplinks, stay live. That never takes a last path, and any two
that keep more than half still have one in common. The whole is bounded too, since many accusations
at once are more likely a fault in the evidence.
"""

from collections import Counter
from collections.abc import Mapping, Set

from wattkeep.core.fabric.link_health import Fault
from wattkeep.model.fabric.isolation import most_taken
from wattkeep.model.fabric.network import Network

_RANK = {fault: rank for rank, fault in enumerate(Fault)}


def links_to_deny(
    network: Network, faults: Mapping[int, Fault], down: Set[int], max_held_out: float
) -> list[int]:
    """`down` is every link whose own state is down, whether or not that is a fault."""
    if not faults:
        return []
    denied = [link for link in faults if link in down]
    out = Counter(_bundle(network, link) for link in down)
    sick = Counter(_bundle(network, link) for link in down | faults.keys())
    budget = most_taken(network.links, max_held_out)
    judged = (link for link, fault in faults.items() if fault is not Fault.SATURATED)
    for link in sorted(set(judged) - down, key=lambda link: (_RANK[faults[link]], link)):
        _, _, size = bundle = _bundle(network, link)
        live = size - out[bundle] - 1
        if link < network.ports:
            # A healthy port carries nothing if its T0 has no healthy uplink.
            t0 = link // network.planes // network.t1s
            t0s = (("t0", p * network.t0s + t0, network.t1s) for p in range(network.planes))
            live -= sum(sick[each] == network.t1s for each in t0s)
        if budget and live > size / 2:
            denied.append(link)
            out[bundle] += 1
            budget -= 1
    return sorted(denied)


def _bundle(network: Network, link: int) -> tuple[str, int, int]:
    """The links that can stand in for this one: their kind, their number and how many they are."""
    if link < network.ports:
        return "nic", link // network.planes, network.planes
    if link < network.first_long_link:
        return "t0", (link - network.ports) // network.t1s, network.t1s
    return "peer", network.long_link_parts(link)[2], network.planes * network.t1s
