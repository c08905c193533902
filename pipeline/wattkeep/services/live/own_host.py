"""A site of one host, from the GPUs that its driver shows."""

import socket
import tempfile
from dataclasses import dataclass
from pathlib import Path

from wattkeep.agent.hosts import local_actuator
from wattkeep.ingest.inventory.starter_files import (
    HARDWARE_FILE,
    SITE_FILE,
    hardware_text,
    site_text,
)
from wattkeep.model.errors import DeviceError, InputError
from wattkeep.model.names import printable
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_watts
from wattkeep.schema.deployment.agent import AgentConfig
from wattkeep.schema.site.loading import load_site

_LOWEST_SHARE = 1 / 3
"""Of the default limit, for a GPU that gives no lowest one."""


@dataclass(frozen=True)
class OwnHost:
    name: str
    files: dict[str, str]
    """The text of its site file and hardware file, by their names."""
    site: Site
    assumed: list[str]
    """Sentences on what was found, and on what could not be."""


async def describe_own_host(
    config: AgentConfig, limit_w: float, name: str | None = None
) -> OwnHost:
    """Raises InputError if it has no GPU that can be read."""
    name = name or socket.gethostname().partition(".")[0]
    actuator = local_actuator(config, name)
    try:
        models = await actuator.describe()
    except DeviceError as error:
        raise InputError(
            f"--limit: no GPU was found on this host ({error}). For other hosts, write their files "
            "with `wattkeep init --hosts`. To try it with no GPU, see `wattkeep examples tutorial`"
        ) from None
    finally:
        await actuator.close()
    defaults_w = [each.default_w for each in models if each.default_w]
    if len(defaults_w) < len(models):
        raise InputError("--limit: a GPU here gives no power limit; describe it in a site file")
    # The fallback must hold for the largest of them. The agent keeps each within its own range.
    max_w = max(defaults_w)
    lowest_w = max(each.min_w or 0 for each in models)
    min_w = lowest_w if 0 < lowest_w < max_w else round(_LOWEST_SHARE * max_w)
    kinds = " and ".join(dict.fromkeys(printable(each.name or "GPU") for each in models))
    assumed = [
        f"Found {len(models)} × {kinds} through {actuator.LIBRARY}, to be held between "
        f"{format_watts(min_w)} and {format_watts(max_w)} each.",
        f"Assumed: the {format_watts(limit_w)} are for the GPUs alone, since nothing measures CPUs "
        "and fans. For a breaker, leave room for those.",
        "Assumed: all the GPUs are one job, whose speed follows its cap as on an H100.",
    ]
    if min_w != lowest_w:
        assumed.append(
            f"Assumed: they can go down to {format_watts(min_w)}; the driver gives no range."
        )
    if min(defaults_w) < max_w:
        assumed.append("Assumed: each may draw as much as the largest, and all get the same cap.")
    files = {
        SITE_FILE: site_text(name, HARDWARE_FILE, limit_w, [name], len(models), load_w=0),
        HARDWARE_FILE: hardware_text(kinds, len(models), min_w, max_w),
    }
    return OwnHost(name, files, site_in(files), assumed)


def site_in(files: dict[str, str]) -> Site:
    """From the texts of a site file and of those that it names. Raises InputError."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, "utf-8")
        return load_site(SITE_FILE, Path(folder))
