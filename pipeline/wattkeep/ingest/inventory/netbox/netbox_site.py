"""From NetBox's inventory and an overlay to the content of a site file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wattkeep.ingest.inventory.netbox.cabling import follow_cables
from wattkeep.ingest.inventory.netbox.loads import host_types, rack_entries
from wattkeep.ingest.inventory.netbox.overlay import Overlay, first_overlay, read_overlay
from wattkeep.ingest.inventory.netbox.records import Inventory
from wattkeep.ingest.inventory.sites.site_sheet import DEFAULT_PLATFORM
from wattkeep.model.errors import InputError
from wattkeep.model.names import first_few
from wattkeep.model.topology.site import Site
from wattkeep.schema.documents import Document, Location
from wattkeep.schema.site.entries import SITE_VERSION, UNKNOWN
from wattkeep.schema.site.loading import build_site


@dataclass(frozen=True)
class NetBoxSite:
    site: Site
    content: Mapping[str, Any]
    """The same site, as the keys and values of a site file."""
    warnings: Sequence[str]
    first_overlay: str
    """What to save as the overlay, if there is none yet."""


def netbox_site(
    inventory: Inventory, overlay_path: Path, name: str | None, platform: str | None
) -> NetBoxSite:
    """Raises InputError. What is wrong in the overlay is reported at its line."""
    _refuse_ambiguous(inventory)
    if platform and Path(platform).is_file():
        platform = str(Path(platform).resolve())
    overlay = read_overlay(overlay_path, platform or DEFAULT_PLATFORM)
    cabling = follow_cables(inventory)
    types = host_types(inventory, cabling, overlay)
    devices = [*cabling.boards, *rack_entries(inventory, cabling, overlay, types)]
    if len(devices) == len(cabling.boards) and not overlay.document.data.get("devices"):
        cause = f"no GPU server is cabled to an active feed; cable them, or see {overlay_path}"
        raise InputError("\n".join([f"{inventory.source}: {cause}", *cabling.warnings]))
    heading = {"version": SITE_VERSION, "name": next(iter(inventory.sites), "netbox")}
    document = _laid_over(heading, devices, overlay, name, cabling.warnings)
    if unrated := [d["name"] for d in document.data["devices"] if d.get("rating") == UNKNOWN]:
        cabling.warnings.append(
            f"nothing protects {first_few(unrated)} until {overlay_path} gives a rating"
        )
    if not (platform or overlay.document.data.get("platform")):
        cabling.warnings.append(
            f"servers that name no platform are {DEFAULT_PLATFORM}; --platform sets another"
        )
    template = first_overlay(cabling.boards, types, platform)
    return NetBoxSite(build_site(document), document.data, cabling.warnings, template)


def _refuse_ambiguous(inventory: Inventory) -> None:
    if len(inventory.sites) > 1:
        raise InputError(
            f"{inventory.source}: it has power panels in {first_few(sorted(inventory.sites))}; "
            "choose one with --netbox-site, or export only one"
        )
    powered = {port.device for port in inventory.draw_w}
    names = Counter(each.name for each in inventory.equipment if each.name in powered)
    if twice := [name for name, count in names.items() if count > 1]:
        raise InputError(f"{inventory.source}: two devices are called {twice[0]!r}; rename one")


def _laid_over(
    heading: Mapping[str, Any],
    devices: list[dict[str, Any]],
    overlay: Overlay,
    name: str | None,
    warnings: list[str],
) -> Document:
    given, lines = overlay.document, dict[Location, int]()
    position = {entry["name"]: i for i, entry in enumerate(devices)}
    moved = {}
    for i, entry in enumerate(given.data.get("devices") or ()):
        if entry["name"] not in position and "level" not in entry:
            place = given.place(("devices", i))
            warnings.append(f"{place}: NetBox has no {entry['name']!r}; to add it, give its level")
            continue
        moved[i] = at = position.setdefault(entry["name"], len(devices))
        devices[at : at + 1] = [_merged(devices[at] if devices[at:] else {}, entry, overlay)]
    for at_given, line in given.lines.items():
        if at_given[:1] != ("devices",) and at_given:
            lines[at_given] = line
        elif at_given[1:] and at_given[1] in moved:
            lines["devices", moved[int(at_given[1])], *at_given[2:]] = line
    own = {k: v for k, v in given.data.items() if k not in ("host_types", "devices", "version")}
    content = {**heading, **own, "platform": overlay.platform} | ({"name": name} if name else {})
    return Document(given.source, content | {"devices": devices}, lines, given.folder)


def _merged(own: Mapping[str, Any], over: Mapping[str, Any], overlay: Overlay) -> dict[str, Any]:
    # There are two ways to write what feeds a device, and the overlay's replaces NetBox's.
    feeding = {"parent", "feeds"}
    merged = {k: v for k, v in own.items() if not (k in feeding and feeding & over.keys())}
    merged |= over
    if isinstance(platform := merged.get("platform"), str):
        merged["platform"] = overlay.located(platform)
    return merged
