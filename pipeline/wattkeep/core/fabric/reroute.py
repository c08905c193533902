"""Which faulty links to take out of the path sets.

The NIC sprays over the planes that remain. It is never left with none: a lossy or flapping port
is still better than no port.
"""

from collections import defaultdict
from collections.abc import Container, Mapping

from wattkeep.core.fabric.link_health import Fault

_WORST_FIRST = (Fault.DOWN, Fault.FLAPPING, Fault.LOSSY)


def links_to_deny(faults: Mapping[int, Fault], down: Container[int], planes: int) -> list[int]:
    by_nic: dict[int, list[int]] = defaultdict(list)
    for link in faults:
        by_nic[link // planes].append(link)
    denied = []
    for links in by_nic.values():
        links.sort(key=lambda link: (link not in down, _WORST_FIRST.index(faults[link]), link))
        denied += links[: planes - 1]
    return sorted(denied)
