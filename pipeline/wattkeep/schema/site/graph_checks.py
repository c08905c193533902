"""The rules of a supply graph, which is what a site file of version 2 describes."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from wattkeep.model.errors import unknown
from wattkeep.model.topology.tree import Tree
from wattkeep.schema.documents import Location, Problem
from wattkeep.schema.site.devices import feeds_of, rated_feed_name
from wattkeep.schema.site.entries import DeviceEntry, FeedEntry, SiteFile

MAX_DEPTH = 32

_NEW_KEYS = ("feeds", "lines", "voltage", "phases", "power_factor", "derate", "trip_curve")
_FIRST_LEVELS = ("msb", "sb", "rpp", "rack")
_UPGRADE = "needs `version: 2` at the top of the file"


def version_problems(file: SiteFile) -> Iterator[Problem]:
    """What a file of version 1 may not say. An earlier wattkeep would not understand it."""
    if file.redundancy:
        yield ("redundancy",), f"`redundancy` {_UPGRADE}"
    for level, points in file.trip_curves:
        if points and level not in _FIRST_LEVELS:
            yield ("trip_curves", level), f"the level {level} {_UPGRADE}"
    for i, entry in enumerate(file.devices):
        if entry.level not in _FIRST_LEVELS:
            yield ("devices", i, "level"), f"the level {entry.level} {_UPGRADE}"
        elif keys := [key for key in _NEW_KEYS if getattr(entry, key) is not None]:
            yield ("devices", i, keys[0]), f"`{keys[0]}` {_UPGRADE}"
        elif entry.rating and (entry.rating.unit != "W" or math.isinf(entry.rating.amount)):
            cause = f"this is not a power; write it like 190kW. Any other rating {_UPGRADE}"
            yield ("devices", i, "rating"), f"devices.rating: {cause}"


def is_root(entry: DeviceEntry, buildings: Collection[str]) -> bool:
    names = [each.device for each in feeds_of(entry)]
    return not entry.is_rack and (not names or (len(names) == 1 and names[0] in buildings))


def supply_problems(entry: DeviceEntry) -> Iterator[tuple[str, str]]:
    name, unit = entry.name, entry.rating and entry.rating.unit
    if unit == "A" and not (entry.voltage and entry.phases):
        yield "rating", f'"{name}" is rated in amps, so give its `voltage` and `phases` (1 or 3)'
    elif entry.phases == 3 and not entry.voltage:
        yield "voltage", f'"{name}" has three phases; give its `voltage`, from line to line'
    elif entry.voltage and not entry.phases:
        yield "phases", f'"{name}" has a voltage; say whether it has 1 or 3 `phases`'
    if unit == "VA" and not entry.power_factor:
        yield "rating", f'"{name}" is rated in VA, so give its `power_factor`, like 0.9'
    if entry.is_rack and entry.trip_curve:
        yield "trip_curve", "a rack has no breaker; give the curve to the device that feeds it"
    if entry.level == "host" and entry.gpus is None:
        yield "gpus", f'say how many `gpus` the host "{name}" has'
    if entry.level == "host" and entry.hosts:
        yield "hosts", 'a host goes by its `name`, which may be a range like "gpu[01-04]"'


def feed_problems(
    entry: DeviceEntry, named: Mapping[str, DeviceEntry], buildings: Collection[str], suggest: bool
) -> Iterator[tuple[str, str]]:
    """To `suggest` a name takes a pass over all of them, too slow for thousands of errors."""
    feeds, key = feeds_of(entry), "feeds" if entry.feeds else "parent"
    if entry.feeds and (entry.parent or entry.second_feed):
        yield key, "give either `feeds` or `parent`, not both"
    if is_root(entry, buildings):
        if buildings and not feeds:
            yield key, f'"{entry.name}" needs a feed, or one of the buildings as its parent'
        return
    if not feeds:
        yield key, f'"{entry.name}" has no feed; name the devices that feed it in `feeds`'
    if len({each.device for each in feeds}) < len(feeds):
        yield key, "a device is listed twice; for two cords on it, give `lines: [L1, L2]`"
    shares = [each.share for each in feeds if each.share is not None]
    if shares and not (len(shares) == len(feeds) and any(shares)):
        yield key, "give every feed a `share`, not all of them 0, or give none"
    for feed in feeds:
        if (supply := named.get(feed.device)) is None:
            boards = [*buildings, *(e.name for e in named.values() if suggest and not e.is_rack)]
            yield key, unknown("feed" if entry.feeds else key, feed.device, boards)
        elif supply.is_rack:
            yield key, f'"{feed.device}" is a {supply.level}, which feeds nothing'
        elif feed.rating:
            yield from ((key, cause) for cause in _rated_feed_problems(entry, feed, named))


def _rated_feed_problems(
    entry: DeviceEntry, feed: FeedEntry, named: Mapping[str, DeviceEntry]
) -> Iterator[str]:
    supply, unit = named[feed.device], feed.rating and feed.rating.unit
    if unit == "A" and not supply.voltage:
        yield f'a feed is rated in amps, so give the `voltage` and `phases` of "{supply.name}"'
    elif unit == "A" and supply.phases == 3 and not (feed.lines or entry.lines):
        yield "a feed is rated in amps, so give its `lines`: like L1, L1-L2 or all"
    if unit == "VA" and not entry.power_factor:
        yield f'a feed is rated in VA, so give the `power_factor` of "{entry.name}"'
    if (name := rated_feed_name(entry, feed)) in named:
        yield f'the name "{name}" is needed for this feed; rename that device'


def shape_problems(entries: Sequence[DeviceEntry], places: Sequence[Location]) -> Iterator[Problem]:
    """Loops, and chains that are too deep."""
    place = {entry.name: at for entry, at in zip(entries, places, strict=True)}
    feeds = {e.name: [f.device for f in feeds_of(e) if f.device in place] for e in entries}
    depth: dict[str, int] = {}
    try:
        for name in TopologicalSorter(feeds).static_order():
            depth[name] = 1 + max((depth[feed] for feed in feeds[name]), default=0)
            if depth[name] > MAX_DEPTH:
                yield place[name], f'"{name}" is more than {MAX_DEPTH} devices below its supply'
                return
    except CycleError as error:
        loop = error.args[1]
        way = " > ".join(loop[:MAX_DEPTH])
        yield place[loop[0]], f"the feeds form a loop, {way}; power flows one way"


def building_problems(tree: Tree, homes: Mapping[str, str | None]) -> Iterator[tuple[str, str]]:
    """Each with the name of a root."""
    first: dict[int, str] = {}
    for root in tree.roots.tolist():
        name = tree.names[root]
        other = first.setdefault(tree.domain.item(root), name)
        if homes[name] != homes[other]:
            yield name, f'"{name}" shares a load with "{other}", so both must be in one building'
