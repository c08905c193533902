"""The files for a first `wattkeep run`, as text. Every function raises InputError."""

import getpass
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wattkeep.ingest.inventory.starter_files import (
    AMD_EXPORTER,
    DCGM_EXPORTER,
    DEPLOYMENT_FILE,
    SITE_FILE,
    UNIT_FILE,
    Exporter,
    deployment_text,
    site_text,
    unit_text,
)
from wattkeep.model.errors import InputError
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_watts
from wattkeep.schema.deployment.agent import AgentConfig
from wattkeep.schema.documents import builtin_names
from wattkeep.schema.host_ranges import count_hosts, expand_hosts, fold_hosts
from wattkeep.schema.platforms import load_platform
from wattkeep.schema.site.loading import load_site
from wattkeep.services.live.own_host import describe_own_host, site_in

_USUAL_GPUS = 8
_MOST_HOSTS = 2000
_AMD_GPU = re.compile(r"AMD|Instinct|MI[0-9]")


@dataclass(frozen=True)
class FirstFiles:
    files: dict[str, str]
    notes: list[str]


async def for_own_host(limit_w: float, folder: Path) -> FirstFiles:
    own = await describe_own_host(AgentConfig(), limit_w)
    return FirstFiles(own.files | _to_run(own.site, SITE_FILE, {}, folder), own.assumed)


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
    assumed = (
        f"Assumed: each host has {each} GPUs, and draws up to {format_watts(load_w)} beside them."
    )
    site = site_in(files)
    scraped, notes = _scraped_hosts(site, names)
    return FirstFiles(files | _to_run(site, SITE_FILE, scraped, folder), [assumed, *notes])


def for_site(file: Path, folder: Path) -> FirstFiles:
    site, is_built_in = load_site(str(file)), str(file) in builtin_names("sites")
    named = str(file) if is_built_in else os.path.relpath(file.resolve(), folder.resolve())
    scraped, notes = _scraped_hosts(site, list(site.hosts))
    notes.append(f"List the site's PDUs and meters in {DEPLOYMENT_FILE}.")
    return FirstFiles(_to_run(site, named, scraped, folder), notes)


def _scraped_hosts(site: Site, hosts: Sequence[str]) -> tuple[dict[Exporter, str], list[str]]:
    """The hosts of each maker's exporter, and notes that say so."""
    if len(hosts) > _MOST_HOSTS:
        return {}, []
    tree, mix = site.tree, site.platforms
    is_amd = [bool(_AMD_GPU.match(each.gpu)) for each in mix.platforms] or [False]
    platform, by_exporter = mix.of_devices(tree), defaultdict(list)
    for host in hosts:
        rack = tree.index[site.hosts.get(host, host)]
        by_exporter[AMD_EXPORTER if is_amd[platform[rack]] else DCGM_EXPORTER].append(host)
    notes = [
        f"Assumed: each host with {each.maker} GPUs runs {each.name} on port {each.port}."
        for each in by_exporter
    ]
    return {each: fold_hosts(own) for each, own in by_exporter.items()}, notes


def _to_run(
    site: Site, site_file: str, scraped: dict[Exporter, str], folder: Path
) -> dict[str, str]:
    if not str(folder.resolve()).isprintable():
        raise InputError("--out: a systemd unit cannot name this folder; choose a plainer name")
    return {
        DEPLOYMENT_FILE: deployment_text(site, site_file, scraped),
        UNIT_FILE: unit_text(folder.resolve(), getpass.getuser()),
    }
