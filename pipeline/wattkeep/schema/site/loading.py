"""Turns a site file into a `Site`, or lists everything that is wrong with it."""

import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from wattkeep.model.errors import InputError
from wattkeep.model.jobs import Job
from wattkeep.model.topology.breakers import TripCurve
from wattkeep.model.topology.hardware import Platform
from wattkeep.model.topology.network import Network
from wattkeep.model.topology.site import DEFAULT_TRIP_CURVES, SITE, Building, Site
from wattkeep.model.topology.tree import Device, Level, Tree, build_tree
from wattkeep.schema.documents import Document, Location, Problem, find_document
from wattkeep.schema.platforms import load_platform
from wattkeep.schema.site import checks
from wattkeep.schema.site.checks import LEVELS
from wattkeep.schema.site.cooling import build_cooling, cooling_problems
from wattkeep.schema.site.counts import expand_buildings, expand_devices
from wattkeep.schema.site.entries import BuildingEntry, DeviceEntry, FabricEntry, SiteFile
from wattkeep.schema.site.partial_validation import salvage

_MAX_SUGGESTIONS = 50
_DEPLOYMENT_KEYS = {"kafka", "influxdb", "receivers", "signing", "gateway", "agent"}


def load_site(name_or_path: str | Path, folder: Path | None = None) -> Site:
    """Load a built-in site by name, or a YAML file. Raises InputError."""
    if Path(name_or_path).suffix.lower() in (".csv", ".tsv"):
        raise InputError(
            f"{name_or_path}: this is a sheet; make a site file of it with `wattkeep site import`"
        )
    document = find_document("sites", name_or_path, folder)
    keys = document.data.keys()
    if keys & _DEPLOYMENT_KEYS and not keys & {"name", "devices", "counts"}:
        raise InputError(f"{document.source}: this is a deployment file; give it as --config")
    return build_site(document)


def build_site(
    document: Document, found: Sequence[Problem] = (), unread: Collection[Location] = ()
) -> Site:
    """Raises InputError, with every problem in the order of the lines.

    Whoever made the document from another format passes what it `found` wrong, and the values
    that it left out as `unread`, so that their absence is not reported as well.
    """
    rest = salvage(document, unread)
    file = rest.file
    entries = list(expand_devices(file.counts)) if file.counts else list(file.devices)
    listed = expand_buildings(file.counts) if file.counts else list(file.buildings)
    places: list[Location] = [
        ("counts", entry.level) if file.counts else ("devices", i)
        for i, entry in enumerate(entries)
    ]
    platforms, problems = _load_platforms(document, file, entries, places)
    devices = [_device(entry, platforms.get(entry.platform or file.platform)) for entry in entries]
    named = {entry.name: entry for entry in reversed(entries)}
    hosts, host_problems = checks.place_hosts(entries, devices, places)
    problems += [*checks.name_problems(entries, places, listed), *host_problems]
    problems += checks.job_problems(file, named)
    for entry, device, place in zip(entries, devices, places, strict=True):
        options = checks.option_problems(entry, device)
        feeds = checks.feed_problems(entry, named, listed, len(problems) < _MAX_SUGGESTIONS)
        problems += [((*place, key), cause) for key, cause in (*options, *feeds)]
    if not any(entry.level == "rack" for entry in entries):
        problems.append((("devices",), "the site has no rack; add one"))
    problems = [*found, *rest.problems, *(each for each in problems if rest.can_judge(each[0]))]
    document.refuse(sorted(dict.fromkeys(problems), key=lambda each: document.line(each[0]) or 0))

    tree = build_tree([device for device in devices if device])
    usual = platforms[file.platform].cooling
    document.refuse(cooling_problems(file.cooling, usual, tree) if file.cooling else ())
    buildings = _buildings(listed, named, tree)
    curves = {LEVELS[level]: TripCurve(points) for level, points in file.trip_curves if points}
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
        cooling=build_cooling(file.cooling, usual, tree) if file.cooling else None,
    )


def _load_platforms(
    document: Document, file: SiteFile, entries: Sequence[DeviceEntry], places: Sequence[Location]
) -> tuple[dict[str, Platform], list[Problem]]:
    wanted = {e.platform: at for e, at in zip(entries, places, strict=True) if e.platform}
    platforms = {}
    problems: list[Problem] = []
    for name, place in (wanted | {file.platform: ()}).items():
        try:
            platforms[name] = load_platform(name, document.folder)
        except InputError as error:
            problems.append(((*place, "platform"), str(error)))
    return platforms, problems


def _device(entry: DeviceEntry, platform: Platform | None) -> Device | None:
    level = LEVELS[entry.level]
    feeds = () if level is Level.MSB else tuple(filter(None, (entry.parent, entry.second_feed)))
    if level is not Level.RACK:
        rating_w = entry.rating or math.inf
        return Device(entry.name, level, feeds, rating_w, entry.load or 0, entry.meter is not False)
    if platform is None:
        return None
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
    racks = {
        building.name: [device for device in tree.part(building.domains).devices if device.gpus]
        for building in buildings or [Building(SITE, tuple(range(len(tree.msbs))))]
    }
    return tuple(
        Network(
            name=name,
            racks=tuple(rack.name for rack in own),
            rack_nics=tuple(rack.gpus for rack in own),
            peers=tuple(other for other, theirs in racks.items() if theirs and other != name),
            **fabric.model_dump(),
        )
        for name, own in racks.items()
        if own
    )


def _jobs(file: SiteFile, tree: Tree) -> dict[Job, tuple[str, ...]]:
    jobs = {}
    for entry in file.jobs:
        gpus = sum(tree.devices[tree.index[rack]].gpus for rack in entry.racks)
        job = Job(entry.name, gpus, entry.priority, entry.pretraining, round(entry.min_cap))
        jobs[job] = entry.racks
    return jobs
