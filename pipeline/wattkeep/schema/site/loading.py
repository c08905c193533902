"""Turns a site file into a `Site`, or lists everything that is wrong with it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

from wattkeep.model.errors import InputError
from wattkeep.model.fabric.cabled_network import cabled_network
from wattkeep.model.fabric.network import Network
from wattkeep.model.jobs import Job
from wattkeep.model.topology.breakers import TripCurve
from wattkeep.model.topology.devices import Device
from wattkeep.model.topology.hardware import Platform
from wattkeep.model.topology.limits import Redundancy
from wattkeep.model.topology.platform_mix import MAX_PLATFORMS
from wattkeep.model.topology.site import DEFAULT_TRIP_CURVES, SITE, Building, Site
from wattkeep.model.topology.tree import Tree, build_tree
from wattkeep.schema.documents import Document, Location, Problem, find_document
from wattkeep.schema.host_ranges import count_hosts, expand_hosts
from wattkeep.schema.platforms import load_platform
from wattkeep.schema.site import checks, graph_checks
from wattkeep.schema.site.cables import load_cabling
from wattkeep.schema.site.cooling import build_cooling, cooling_problems
from wattkeep.schema.site.counts import expand_buildings, expand_devices
from wattkeep.schema.site.devices import LEVELS, feeds_of, make_device, with_rated_feeds
from wattkeep.schema.site.entries import (
    MAX_RACKS,
    BuildingEntry,
    DeviceEntry,
    FabricEntry,
    SiteFile,
)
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
    if file.version == 1:
        newer = list(graph_checks.version_problems(file))
        found = [*found, *newer]
        # The wiring of a file that uses later levels or keys cannot be judged by these rules.
        if any(location[-1] != "rating" for location, _ in newer):
            document.refuse([*found, *rest.problems])
    listed = expand_buildings(file.counts) if file.counts else list(file.buildings)
    entries, places = _entries(document, file)
    platforms, problems = _load_platforms(document, file, entries, places)
    in_buildings = {each.name for each in listed}
    is_root = [
        entry.level == "msb" if file.version == 1 else graph_checks.is_root(entry, in_buildings)
        for entry in entries
    ]
    devices = [
        make_device(entry, platforms.get(entry.platform or file.platform), root)
        for entry, root in zip(entries, is_root, strict=True)
    ]
    named = {entry.name: entry for entry in reversed(entries)}
    hosts, host_problems = checks.place_hosts(entries, devices, places)
    problems += [*checks.name_problems(entries, places, listed), *host_problems]
    problems += checks.job_problems(file, named)
    for entry, device, place in zip(entries, devices, places, strict=True):
        suggest, causes = len(problems) < _MAX_SUGGESTIONS, [*checks.option_problems(entry, device)]
        if file.version == 1:
            causes += checks.feed_problems(entry, named, listed, suggest)
        else:
            causes += graph_checks.supply_problems(entry)
            causes += graph_checks.feed_problems(entry, named, in_buildings, suggest)
        problems += [((*place, key), cause) for key, cause in causes]
    if file.version > 1:
        problems += graph_checks.shape_problems(entries, places)
    if not any(entry.is_rack for entry in entries):
        problems.append((("devices",), "the site has no rack; add one"))
    problems = [*found, *rest.problems, *(each for each in problems if rest.can_judge(each[0]))]
    document.refuse(sorted(dict.fromkeys(problems), key=lambda each: document.line(each[0]) or 0))

    main, others = platforms[file.platform], _other_platforms(document, file, platforms)
    tree = _tree(entries, devices, {key: p.name for key, p in platforms.items() if p in others})
    homes = {
        entry.name: next((feed.device for feed in feeds_of(entry)), None)
        for entry in compress(entries, is_root)
    }
    document.refuse(
        (places[entries.index(named[name])], cause)
        for name, cause in graph_checks.building_problems(tree, homes)
    )
    usual = main.cooling
    document.refuse(cooling_problems(file.cooling, usual, tree) if file.cooling else ())
    buildings = _buildings(listed, homes, tree)
    curves = {LEVELS[level]: TripCurve(points) for level, points in file.trip_curves if points}
    networks: tuple[Network, ...] = ()
    if file.fabric and file.fabric.cables:
        cabling = load_cabling(Path(document.folder or "", file.fabric.cables))
        racks = {tree.names[rack]: tree.names[rack] for rack in tree.racks} | dict(hosts)
        networks = (cabled_network("fabric", cabling, racks),)
    elif file.fabric:
        networks = _networks(file.fabric, buildings, tree)
    return Site(
        name=file.name,
        tree=tree,
        platform=main,
        limit_w=file.limit or math.inf,
        buildings=buildings,
        networks=networks,
        trip_curves=DEFAULT_TRIP_CURVES | curves,
        jobs=_jobs(file, tree),
        hosts=hosts,
        job_classes=file.job_classes,
        cooling=build_cooling(file.cooling, usual, tree) if file.cooling else None,
        redundancy=(file.redundancy or Redundancy.SHED) if file.version > 1 else None,
        other_platforms=others,
    )


def _entries(document: Document, file: SiteFile) -> tuple[list[DeviceEntry], list[Location]]:
    """One for each device, and where it is written. A host's name may be a range."""
    if file.counts:
        entries = list(expand_devices(file.counts))
        return entries, [("counts", entry.level) for entry in entries]
    entries, places = [], list[Location]()
    for i, entry in enumerate(file.devices):
        own = [entry]
        if entry.level == "host" and "[" in entry.name:
            try:
                if len(entries) + count_hosts(entry.name) > MAX_RACKS:
                    raise ValueError(f"the site has more than {MAX_RACKS:,} devices")
                own = [entry.model_copy(update={"name": n}) for n in expand_hosts(entry.name)]
            except ValueError as error:
                document.refuse([(("devices", i, "name"), str(error))])
        entries += own
        places += [("devices", i)] * len(own)
    return entries, places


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


def _other_platforms(
    document: Document, file: SiteFile, platforms: Mapping[str, Platform]
) -> tuple[Platform, ...]:
    if file.version == 1:
        return ()
    distinct = dict.fromkeys([platforms[file.platform], *platforms.values()])
    names = [each.name for each in distinct]
    if twice := [name for name in names if names.count(name) > 1]:
        document.refuse([(("platform",), f'two platforms are called "{twice[0]}"; rename one')])
    if len(names) > MAX_PLATFORMS:
        document.refuse([(("platform",), f"a site has up to {MAX_PLATFORMS} platforms")])
    return tuple(distinct)[1:]


def _tree(
    entries: Sequence[DeviceEntry], devices: Sequence[Device | None], platforms: Mapping[str, str]
) -> Tree:
    """`platforms` has the name of each other platform, by how the file calls for it."""
    by_name = {device.name: device for device in devices if device}
    whole: list[Device] = []
    for entry in entries:
        device = by_name[entry.name]
        if entry.platform and entry.platform in platforms:
            device = replace(device, platform=platforms[entry.platform])
        whole += with_rated_feeds(entry, device, by_name)
    return build_tree(whole)


def _buildings(
    listed: Sequence[BuildingEntry], homes: Mapping[str, str | None], tree: Tree
) -> tuple[Building, ...]:
    """`homes` has the building of each root."""
    of_domain = {tree.domain.item(root): homes[tree.names[root]] for root in tree.roots.tolist()}
    return tuple(
        Building(
            entry.name,
            tuple(domain for domain, home in of_domain.items() if home == entry.name),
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
        for building in buildings or [Building(SITE, tuple(range(len(tree.heads))))]
    }
    return tuple(
        Network(
            name=name,
            racks=tuple(rack.name for rack in own),
            rack_nics=tuple(rack.gpus for rack in own),
            peers=tuple(other for other, theirs in racks.items() if theirs and other != name),
            **fabric.model_dump(exclude={"cables"}),
        )
        for name, own in racks.items()
        if own
    )


def _jobs(file: SiteFile, tree: Tree) -> dict[Job, tuple[str, ...]]:
    jobs = {}
    for entry in file.jobs:
        gpus = sum(tree.devices[tree.index[rack]].gpus for rack in entry.racks)
        jobs[entry.job(entry.name, gpus)] = entry.racks
    return jobs
