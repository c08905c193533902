"""Which cables may be switched off. The controller asks this, and the port agent asks again.

A cable is taken out only if, with those that are down and those already taken:

1. all switches that could reach each other still can, so the order can be undone;
2. any two hosts that had a path still have one, and one that climbs and then descends, which is
   all that fat-tree routing uses;
3. its host keeps a live cable, or its switch has no more than a share of its uplinks out;
4. no more than a share of the fabric is taken, and nothing of a node that must be kept.
"""

from collections.abc import Collection, Iterable, Set
from typing import NamedTuple

from wattkeep.model.fabric.cabling import Cabling


class Bounds(NamedTuple):
    uplinks_share: float
    fabric_share: float
    keep: Collection[str] = ()
    """Nodes."""


class _Reach(NamedTuple):
    """Sets of switches, as one bit for each."""

    parts: int
    """How many separate parts the switches form."""
    anyhow: list[int]
    climbing: list[int]
    """For each host. Two have a path if their sets meet."""


def most_taken(links: int, share: float) -> int:
    """Any share above zero allows one, or a small fabric could never lose a link."""
    return max(int(share * links), 1) if share else 0


def choose_isolated(
    cabling: Cabling, wanted: Iterable[int], down: Set[int], bounds: Bounds
) -> list[int]:
    """As many of those wanted as may be taken, the first first. None of them counts as `down`."""
    if not (wanted := list(wanted)):
        return []
    most, taken = most_taken(len(cabling.cables), bounds.fabric_share), list[int]()
    gone = set(down) - set(wanted)
    # A search of the fabric is slow, so a group is tried whole, and split only if that fails.
    reach, groups = _reach(cabling, gone), [wanted]
    while groups:
        group, tried, without = groups.pop(), list[int](), set(gone)
        for link in group:
            if len(taken) + len(tried) < most and _within_bounds(cabling, link, without, bounds):
                tried.append(link)
                without.add(link)
        if tried and _keeps_every_path(reach, after := _reach(cabling, without)):
            reach, gone = after, without
            taken += tried
        elif tried and len(group) > 1:
            groups += [group[len(group) // 2 :], group[: len(group) // 2]]
    return taken


def _within_bounds(cabling: Cabling, link: int, gone: Set[int], bounds: Bounds) -> bool:
    for end in cabling.cables[link][:2]:
        uplinks = cabling.uplinks[end.node]
        out = 1 + sum(each in gone for each in uplinks)
        is_switch = end.node in cabling.switches
        most = bounds.uplinks_share * len(uplinks) if is_switch else len(uplinks) - 1
        if end.node in bounds.keep or (link in uplinks and out > most + 1e-9):
            return False
    return True


def _reach(cabling: Cabling, gone: Set[int]) -> _Reach:
    bit = {name: 1 << i for i, name in enumerate(cabling.switches)}
    part: dict[str, int] = {}
    for first in (name for name in cabling.switches if name not in part):
        part[first], waiting = bit[first], [first]
        while waiting:
            for link in cabling.of_node[waiting.pop()]:
                for node, _ in () if link in gone else cabling.cables[link][:2]:
                    if node in bit and node not in part:
                        part[node] = bit[first]
                        waiting.append(node)
    parts, above = len(set(part.values())), dict(bit)
    for node in cabling.top_down:
        part.setdefault(node, 0)
        above.setdefault(node, 0)
        for link in cabling.uplinks[node]:
            if link not in gone and cabling.climbs(link):
                upper = cabling.cables[link].upper.node
                part[node] |= part[upper]
                above[node] |= above[upper]
    return _Reach(parts, *([each[host] for host in cabling.hosts] for each in (part, above)))


def _keeps_every_path(before: _Reach, after: _Reach) -> bool:
    if after.parts > before.parts:
        return False
    for was, now in ((before.anyhow, after.anyhow), (before.climbing, after.climbing)):
        # Hosts on the same leaves are alike, so there are few kinds.
        kinds = set(zip(was, now, strict=True))
        changed = [(old, new) for old, new in kinds if old != new]
        if any(old & theirs and not new & left for old, new in changed for theirs, left in kinds):
            return False
    return True
