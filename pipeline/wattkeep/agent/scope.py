"""Which hosts an agent may write to.

The bound is checked against the site file before anything is reached, and a GPU that the site file
does not give its host is never written. So no surprise in the hardware can pass the bound.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from wattkeep.model.errors import InputError, unknown
from wattkeep.model.topology.site import Site
from wattkeep.schema.host_ranges import expand_hosts
from wattkeep.schema.site_config import SiteConfig

EVERYTHING = "all"


@dataclass(frozen=True, slots=True)
class Host:
    name: str
    rack: str
    gpus: int


def site_hosts(site: Site) -> dict[str, Host]:
    """A rack that lists no hosts is one host, under its own name."""
    hosts = {name: Host(name, rack, site.host_gpus[name]) for name, rack in site.hosts.items()}
    listed = set(site.hosts.values())
    bare = (each for each in site.tree.devices if each.gpus and each.name not in listed)
    return {each.name: Host(each.name, each.name, each.gpus) for each in bare} | hosts


def named_hosts(flag: str, text: str, site: Site) -> set[str]:
    """Hosts by their own names, or by that of any device above them. Raises InputError."""
    hosts, tree = site_hosts(site), site.tree
    if text == EVERYTHING:
        return set(hosts)
    try:
        names = {text} if text in hosts or text in tree.index else set(expand_hosts(text))
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
    if not names:
        raise InputError(f"{flag}: this names nothing; give hosts, racks, boards or `all`")
    if strangers := names - hosts.keys() - tree.index.keys():
        cause = unknown("host or device", min(strangers), {*hosts, *tree.names})
        raise InputError(f"{flag}: {cause}")
    under = names & tree.index.keys()
    # Every device comes after its feeds.
    for device in tree.devices:
        if under.intersection(device.feeds):
            under.add(device.name)
    return {host.name for host in hosts.values() if host.name in names or host.rack in under}


def enforced_hosts(
    setup: SiteConfig, served: Sequence[str], scope: str | None, max_gpus: int | None
) -> set[str]:
    """The served hosts that `--enforce` names. Raises InputError if they have too many GPUs."""
    if scope is None:
        return set()
    site = setup.site
    enforced = named_hosts("--enforce", scope, site).intersection(served)
    hosts = site_hosts(site)
    gpus = sum(hosts[name].gpus for name in enforced)
    if max_gpus is None:
        raise InputError(f"--enforce: give --max-gpus too; this scope holds {gpus:,} GPUs here")
    if gpus > max_gpus:
        raise InputError(
            f"--enforce: this scope holds {gpus:,} GPUs here, and --max-gpus is {max_gpus:,}; "
            "narrow the scope, or raise the bound"
        )
    if site.fallback_share is None:
        raise InputError("--enforce: the site's GPUs have no safe limit; give the site a platform")
    if not setup.settings.lease.fallback:
        raise InputError("--enforce: lease.fallback is off, which is for simulations; turn it on")
    return enforced
