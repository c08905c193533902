"""Turns a site file into a `Site`, or lists everything that is wrong with it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from wattkeep.model.breakers import TripCurve
from wattkeep.model.documents import Document, Location, Problem, find_document
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.hardware import Platform, load_platform
from wattkeep.model.host_ranges import MAX_HOSTS, count_hosts, expand_hosts
from wattkeep.model.jobs import Job
from wattkeep.model.network import Network
from wattkeep.model.site import DEFAULT_TRIP_CURVES, SITE, Building, Site
from wattkeep.model.site_counts import expand_buildings, expand_devices
from wattkeep.model.site_schema import BuildingEntry, DeviceEntry, FabricEntry, SiteFile
from wattkeep.model.tree import Device, Level, Tree, grow_tree

_LEVELS = {level.label: level for level in Level}


def load_site(name_or_path: str | Path, folder: Path | None = None) -> Site:
    """Load a built-in site by name, or a YAML file. Raises InputError."""
    document = find_document("sites", name_or_path, folder)
    file = document.validate(SiteFile)
    entries = list(expand_devices(file.counts)) if file.counts else list(file.devices)
    listed = expand_buildings(file.counts) if file.counts else list(file.buildings)
    places: list[Location] = [
        ("counts", entry.level) if file.counts else ("devices", i)
        for i, entry in enumerate(entries)
    ]
    platforms = _load_platforms(document, file, entries, places)
    devices = [_device(entry, platforms[entry.platform or file.platform]) for entry in entries]
    named = {entry.name: entry for entry in reversed(entries)}
    problems = [*_name_problems(entries, places, listed), *_job_problems(file, named)]
    for entry, device, place in zip(entries, devices, places, strict=True):
        problems += [((*place, key), cause) for key, cause in _option_problems(entry, device)]
        problems += [((*place, key), cause) for key, cause in _feed_problems(entry, named, listed)]
    hosts, host_problems = _hosts(entries, devices, places)
    problems += host_problems
    if not any(entry.level == "rack" for entry in entries):
        problems.append((("devices",), "the site has no rack; add one"))
    document.refuse(dict.fromkeys(problems))

    tree = grow_tree(devices)
    buildings = _buildings(listed, named, tree)
    curves = {_LEVELS[level]: TripCurve(points) for level, points in file.trip_curves if points}
    return Site(
        name=file.name,
        tree=tree,
        platform=platforms[file.platform],
        limit_w=file.limit or math.inf,
        buildings=buildings,
        networks=_networks(file.fabric, buildings, tree) if file.fabric else (),
        trip_curves=DEFAULT_TRIP_CURVES | curves,
        jobs=_jobs(file, tree),
        hosts=hosts,
        job_classes=file.job_classes,
    )


def _load_platforms(
    document: Document, file: SiteFile, entries: Sequence[DeviceEntry], places: Sequence[Location]
) -> dict[str, Platform]:
    wanted = {e.platform: at for e, at in zip(entries, places, strict=True) if e.platform}
    platforms, problems = {}, []
    for name, place in (wanted | {file.platform: ()}).items():
        try:
            platforms[name] = load_platform(name, document.folder)
        except InputError as error:
            problems.append(((*place, "platform"), str(error)))
    document.refuse(problems)
    return platforms


def _device(entry: DeviceEntry, platform: Platform) -> Device:
    level = _LEVELS[entry.level]
    feeds = () if level is Level.MSB else tuple(filter(None, (entry.parent, entry.second_feed)))
    if level is not Level.RACK:
        rating_w = entry.rating or math.inf
        return Device(entry.name, level, feeds, rating_w, entry.load or 0, entry.meter is not False)
    psus = platform.psus_per_rack if entry.psus is None else entry.psus
    return Device(
        entry.name,
        level,
        feeds,
        rating_w=min(entry.rating or math.inf, psus * platform.psu_rating or math.inf),
        load_w=platform.rack_load if entry.load is None else entry.load,
        metered=not psus if entry.meter is None else entry.meter,
        gpus=platform.gpus_per_rack if entry.gpus is None else entry.gpus,
        min_cap_w=platform.min_cap,
        max_cap_w=platform.max_cap,
        psus=psus,
        psu_rating_w=platform.psu_rating,
    )


def _name_problems(
    entries: Sequence[DeviceEntry], places: Sequence[Location], buildings: Sequence[BuildingEntry]
) -> Iterator[Problem]:
    taken = {SITE: "the site's total"}
    used = {entry.parent for entry in entries if entry.level == "msb"}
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


def _option_problems(entry: DeviceEntry, device: Device) -> Iterator[tuple[str, str]]:
    if entry.level != "rack":
        if entry.rating is None:
            yield "rating", f'"{entry.name}" has no rating; give its breaker\'s, like 190kW'
        for key in ("platform", "gpus", "psus", "second_feed", "hosts"):
            if getattr(entry, key) is not None:
                yield key, f'only a rack has `{key}`, and "{entry.name}" is an {entry.level}'
    elif entry.second_feed and device.psus % 2:
        yield "psus", f"{device.psus} PSUs do not split between two feeds; give an even number"
    elif not device.psus and not device.metered:
        yield "meter", "a rack with no PSUs needs a meter, or nothing measures it"
    if device.load_w >= device.rating_w:
        yield "load", "the load beside the GPUs fills the whole rating; check the units of both"


def _feed_problems(
    entry: DeviceEntry, named: Mapping[str, DeviceEntry], buildings: Sequence[BuildingEntry]
) -> Iterator[tuple[str, str]]:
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
            above = (e.name for e in named.values() if _LEVELS[e.level] < _LEVELS[entry.level])
            yield key, unknown(key, feed, above)
        elif feed is not None and _LEVELS[named[feed].level] >= _LEVELS[entry.level]:
            yield key, f'"{feed}" ({named[feed].level}) is not above the level {entry.level}'
    if entry.second_feed == entry.parent:
        yield "second_feed", "the second feed is the same device as the first"
    elif entry.second_feed:
        first, second = _msb_of(entry.parent, named), _msb_of(entry.second_feed, named)
        if first and second and first != second:
            yield "second_feed", f"both feeds must be under one MSB, not {first} and {second}"


def _msb_of(name: str | None, named: Mapping[str, DeviceEntry]) -> str | None:
    for _ in Level:
        if name is None or name not in named:
            return None
        if named[name].level == "msb":
            return name
        name = named[name].parent
    return None


def _hosts(
    entries: Sequence[DeviceEntry], devices: Sequence[Device], places: Sequence[Location]
) -> tuple[dict[str, str], list[Problem]]:
    racks: dict[str, str] = {}
    problems: list[Problem] = []
    spelt = 0
    for entry, device, place in zip(entries, devices, places, strict=True):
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
        if hosts and device.gpus % len(hosts):
            cause = f"{device.gpus} GPUs do not divide evenly among {len(hosts)} hosts"
            problems.append((at, f"{cause}; list only the hosts with GPUs, or give `gpus`"))
        racks |= {host: entry.name for host in hosts if host not in racks}
    return racks, problems


def _job_problems(file: SiteFile, named: Mapping[str, DeviceEntry]) -> Iterator[Problem]:
    racks = {name for name, entry in named.items() if entry.level == "rack"}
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


def _buildings(
    listed: Sequence[BuildingEntry], named: Mapping[str, DeviceEntry], tree: Tree
) -> tuple[Building, ...]:
    homes = [named[tree.names[msb]].parent for msb in tree.msbs]
    return tuple(
        Building(
            entry.name,
            tuple(domain for domain, home in enumerate(homes) if home == entry.name),
            entry.limit or math.inf,
        )
        for entry in listed
    )


def _networks(
    fabric: FabricEntry, buildings: Sequence[Building], tree: Tree
) -> tuple[Network, ...]:
    """One for each building."""
    networks = []
    for building in buildings or [Building(SITE, tuple(range(len(tree.msbs))))]:
        racks = [device for device in tree.part(building.domains).devices if device.gpus]
        if racks:
            names, nics = zip(*((rack.name, rack.gpus) for rack in racks), strict=True)
            networks.append(Network(building.name, fabric.planes, fabric.port_gbps, names, nics))
    return tuple(networks)


def _jobs(file: SiteFile, tree: Tree) -> dict[Job, tuple[str, ...]]:
    jobs = {}
    for entry in file.jobs:
        gpus = sum(tree.devices[tree.index[rack]].gpus for rack in entry.racks)
        job = Job(entry.name, gpus, entry.priority, entry.pretraining, round(entry.min_cap))
        jobs[job] = entry.racks
    return jobs
