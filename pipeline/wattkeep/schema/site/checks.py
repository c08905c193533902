"""The rules of a site that span several values: names, feeds, hosts and jobs."""

from collections.abc import Iterator, Mapping, Sequence

from wattkeep.model.errors import unknown
from wattkeep.model.topology.devices import Device
from wattkeep.model.topology.site import SITE
from wattkeep.schema.documents import Location, Problem
from wattkeep.schema.host_ranges import MAX_HOSTS, count_hosts, expand_hosts
from wattkeep.schema.site.devices import feeds_of
from wattkeep.schema.site.entries import BuildingEntry, DeviceEntry, SiteFile

_RANK = {level: rank for rank, level in enumerate(("msb", "sb", "rpp", "rack"))}


def name_problems(
    entries: Sequence[DeviceEntry], places: Sequence[Location], buildings: Sequence[BuildingEntry]
) -> Iterator[Problem]:
    taken = {SITE: "the site's total"}
    used = {feed.device for entry in entries if not entry.is_rack for feed in feeds_of(entry)}
    for i, building in enumerate(buildings):
        if building.name not in used:
            yield ("buildings", i), f'no MSB has "{building.name}" as its parent'
    rows: list[tuple[str, str, Location]]
    rows = [(each.name, "building", ("buildings", i)) for i, each in enumerate(buildings)]
    rows += [(each.name, each.level, at) for each, at in zip(entries, places, strict=True)]
    for name, what, place in rows:
        if name in taken:
            yield place, f'the name "{name}" is taken by {taken[name]}; rename this {what}'
        taken.setdefault(name, f"an earlier {what}")


def option_problems(entry: DeviceEntry, device: Device | None) -> Iterator[tuple[str, str]]:
    """`device` is None where the platform did not load."""
    if not entry.is_rack:
        if entry.rating is None:
            yield "rating", f'"{entry.name}" has no rating; give its breaker\'s, like 190kW'
        for key in ("platform", "gpus", "psus", "second_feed", "hosts"):
            if getattr(entry, key) is not None:
                yield key, f'only a rack has `{key}`, and "{entry.name}" is {_a(entry.level)}'
    elif device and device.psus % (feeds := len(device.feeds) or 1):
        between, remedy = ("two", "an even number") if feeds == 2 else (feeds, "a multiple of that")
        yield "psus", f"{device.psus} PSUs do not split between {between} feeds; give {remedy}"
    elif device and not (device.psus or device.metered or device.gpus):
        yield "meter", "a rack with no PSUs and no GPUs needs a meter, or nothing measures it"
    if device and device.load_w >= device.rating_w:
        yield "load", "the load beside the GPUs fills the whole rating; check the units of both"


def _a(level: str) -> str:
    return f"an {level}" if level in _RANK else f"a {level}"


def feed_problems(
    entry: DeviceEntry,
    named: Mapping[str, DeviceEntry],
    buildings: Sequence[BuildingEntry],
    suggest: bool,
) -> Iterator[tuple[str, str]]:
    """For version 1, where levels have an order and both feeds of a rack one MSB.

    To `suggest` a name takes a pass over all of them, too slow for thousands of errors.
    """
    if entry.level == "msb":
        names = [building.name for building in buildings]
        if entry.parent is None and names:
            yield "parent", f'"{entry.name}" needs one of the buildings as its parent'
        elif entry.parent is not None and entry.parent not in names:
            yield "parent", unknown("building", entry.parent, names)
        return
    if entry.parent is None:
        yield "parent", f'"{entry.name}" has no parent; name the device that feeds it'
        return
    for key, feed in (("parent", entry.parent), ("second_feed", entry.second_feed)):
        if feed is not None and feed not in named:
            above = (e.name for e in named.values() if _RANK[e.level] < _RANK[entry.level])
            yield key, unknown(key, feed, above if suggest else ())
        elif feed is not None and _RANK[named[feed].level] >= _RANK[entry.level]:
            yield key, f'"{feed}" ({named[feed].level}) is not above the level {entry.level}'
    if entry.second_feed == entry.parent:
        yield "second_feed", "the second feed is the same device as the first"
    elif entry.second_feed:
        first, second = _msb_of(entry.parent, named), _msb_of(entry.second_feed, named)
        if first and second and first != second:
            yield "second_feed", f"both feeds must be under one MSB, not {first} and {second}"


def _msb_of(name: str | None, named: Mapping[str, DeviceEntry]) -> str | None:
    for _ in _RANK:
        if name is None or name not in named:
            return None
        if named[name].level == "msb":
            return name
        name = named[name].parent
    return None


def place_hosts(
    entries: Sequence[DeviceEntry], devices: Sequence[Device | None], places: Sequence[Location]
) -> tuple[dict[str, str], list[Problem]]:
    racks: dict[str, str] = {}
    problems: list[Problem] = []
    spelt = 0
    for entry, device, place in zip(entries, devices, places, strict=True):
        if entry.level == "host" and racks.setdefault(entry.name, entry.name) != entry.name:
            problems.append((place, f'host "{entry.name}" is already in "{racks[entry.name]}"'))
        if entry.level != "rack" or not entry.hosts:
            continue
        at = (*place, "hosts")
        spelt += count_hosts(entry.hosts)
        if spelt > MAX_HOSTS:
            problems.append((at, f"the site has more than {MAX_HOSTS:,} hosts; check the ranges"))
            break
        hosts = expand_hosts(entry.hosts)
        if taken := [host for host in hosts if host in racks]:
            cause = f'host "{taken[0]}" is already in rack "{racks[taken[0]]}"'
            more = f", and {len(taken) - 1} more are taken too" if taken[1:] else ""
            problems.append((at, f"{cause}{more}; a host stands in one rack"))
        if hosts and device and device.gpus % len(hosts):
            cause = f"{device.gpus} GPUs do not divide evenly among {len(hosts)} hosts"
            problems.append((at, f"{cause}; list only the hosts with GPUs, or give `gpus`"))
        racks |= {host: entry.name for host in hosts if host not in racks}
    return racks, problems


def job_problems(file: SiteFile, named: Mapping[str, DeviceEntry]) -> Iterator[Problem]:
    racks = {name for name, entry in named.items() if entry.is_rack}
    holder: dict[str, str] = {}
    seen = set()
    for i, job in enumerate(file.jobs):
        if job.name in seen:
            yield ("jobs", i), f'there are two jobs called "{job.name}"'
        seen.add(job.name)
        for j, rack in enumerate(job.racks):
            if rack not in racks:
                yield ("jobs", i, "racks", j), unknown("rack", rack, racks)
            elif rack in holder:
                yield ("jobs", i, "racks", j), f'"{rack}" already belongs to "{holder[rack]}"'
            holder[rack] = job.name
