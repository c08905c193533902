"""The files for a first `wattkeep run`, as text. Every function raises InputError."""

import getpass
import os
from dataclasses import dataclass
from pathlib import Path

from wattkeep.ingest.inventory.starter_files import (
    DEPLOYMENT_FILE,
    SITE_FILE,
    UNIT_FILE,
    deployment_text,
    site_text,
    unit_text,
)
from wattkeep.model.errors import InputError
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_watts
from wattkeep.schema.deployment.agent import AgentConfig
from wattkeep.schema.documents import builtin_names
from wattkeep.schema.host_ranges import count_hosts, expand_hosts
from wattkeep.schema.platforms import load_platform
from wattkeep.schema.site.loading import load_site
from wattkeep.services.live.own_host import describe_own_host, site_in

_USUAL_GPUS = 8
_MOST_HOSTS = 2000
_SCRAPED = "Assumed: each host runs dcgm-exporter on port 9400. Correct that for any with AMD GPUs."


@dataclass(frozen=True)
class FirstFiles:
    files: dict[str, str]
    notes: list[str]


async def for_own_host(limit_w: float, folder: Path) -> FirstFiles:
    own = await describe_own_host(AgentConfig(), limit_w)
    return FirstFiles(own.files | _to_run(own.site, SITE_FILE, "", folder), own.assumed)


def for_hosts(
    hosts: str, platform: str | None, gpus: int | None, limit_w: float, folder: Path
) -> FirstFiles:
    try:
        if not 0 < count_hosts(hosts) <= _MOST_HOSTS:
            raise ValueError(
                f"name 1 to {_MOST_HOSTS:,} hosts; for more, use `wattkeep site import`"
            )
    except ValueError as error:
        raise InputError(f"--hosts: {error}") from None
    if platform is None:
        known = ", ".join(builtin_names("hardware"))
        raise InputError(f"--platform: say what the hosts are: {known}, or a hardware file")
    hardware, names, each = load_platform(platform), expand_hosts(hosts), gpus or _USUAL_GPUS
    load_w = hardware.rack_load * each / hardware.gpus_per_rack
    if (least_w := len(names) * (load_w + each * hardware.min_cap)) > limit_w:
        raise InputError(
            f"--limit: these hosts can draw {format_watts(least_w)} at their lowest caps; check "
            "the limit and its unit"
        )
    named = platform if platform in builtin_names("hardware") else str(Path(platform).resolve())
    files = {
        SITE_FILE: site_text(folder.resolve().name or "site", named, limit_w, names, each, load_w)
    }
    notes = [
        f"Assumed: each host has {each} GPUs, and draws up to {format_watts(load_w)} beside them.",
        _SCRAPED,
    ]
    return FirstFiles(files | _to_run(site_in(files), SITE_FILE, hosts, folder), notes)


def for_site(file: Path, folder: Path) -> FirstFiles:
    site, is_built_in = load_site(str(file)), str(file) in builtin_names("sites")
    named = str(file) if is_built_in else os.path.relpath(file.resolve(), folder.resolve())
    hosts = list(site.hosts)
    is_scraped = 0 < len(hosts) <= _MOST_HOSTS
    notes = [_SCRAPED] * is_scraped + [f"List the site's PDUs and meters in {DEPLOYMENT_FILE}."]
    return FirstFiles(_to_run(site, named, ",".join(hosts) * is_scraped, folder), notes)


def _to_run(site: Site, site_file: str, scraped_hosts: str, folder: Path) -> dict[str, str]:
    if not str(folder.resolve()).isprintable():
        raise InputError("--out: a systemd unit cannot name this folder; choose a plainer name")
    return {
        DEPLOYMENT_FILE: deployment_text(site, site_file, scraped_hosts),
        UNIT_FILE: unit_text(folder.resolve(), getpass.getuser()),
    }
