"""From the deployment file to an actuator for each host. Nothing is contacted here."""

import socket
from importlib.util import find_spec
from pathlib import Path

from wattkeep.agent.actuators.amd import AmdActuator
from wattkeep.agent.actuators.local import LocalActuator
from wattkeep.agent.actuators.nvml import NvmlActuator
from wattkeep.agent.actuators.protocol import Actuator
from wattkeep.agent.actuators.redfish.actuator import RedfishActuator
from wattkeep.agent.scope import named_hosts, site_hosts
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.agent import AgentConfig
from wattkeep.schema.deployment.bmc_login import read_login
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.schema.host_ranges import expand_hosts

_TIMEOUT_S = 10.0
_NVIDIA_DRIVER = Path("/proc/driver/nvidia")


def build_actuators(deployment: Deployment, site: Site, hosts: str | None) -> list[Actuator]:
    """The BMCs of `hosts` if the file lists BMCs, or else this host's GPUs. Raises InputError."""
    if not deployment.agent.bmcs:
        return [local_actuator(deployment.agent, this_host(deployment, site, hosts))]
    entries = _entries(deployment, site)
    chosen = entries.keys() if hosts is None else named_hosts("--host", hosts, site)
    found = [_bmc(deployment, host, entry) for host, entry in entries.items() if host in chosen]
    if not found:
        raise InputError("--host: agent.bmcs lists none of these hosts; add them there")
    return found


def local_actuator(config: AgentConfig, host: str) -> LocalActuator:
    is_amd = not _NVIDIA_DRIVER.exists() and find_spec("amdsmi") is not None
    library = config.library or ("amdsmi" if is_amd else "nvml")
    return AmdActuator(host) if library == "amdsmi" else NvmlActuator(host)


def this_host(deployment: Deployment, site: Site, given: str | None) -> str:
    """The site's name for this host. Raises InputError."""
    known, names = site_hosts(site), deployment.gateway.names
    name = socket.gethostname() if given is None else given
    for each in (name, name.partition(".")[0]):
        if (host := names.get(each, each)) in known:
            return host
    raise InputError(f"--host must be this host's name in the site: {unknown('host', name, known)}")


def _entries(deployment: Deployment, site: Site) -> dict[str, int]:
    """For each host, its place in `agent.bmcs`."""
    known = site_hosts(site)
    entries: dict[str, int] = {}
    host_at: dict[str, str] = {}
    for entry, bmc in enumerate(deployment.agent.bmcs):
        place = deployment.document.place(("agent", "bmcs", entry, "host"))
        for host in [bmc.host] if bmc.host in known else expand_hosts(bmc.host):
            if host not in known:
                raise InputError(f"{place}: {unknown('host', host, known)}")
            if host in entries:
                raise InputError(f'{place}: host "{host}" is listed twice; keep one entry')
            if (other := host_at.setdefault(bmc.url_of(host), host)) != host:
                raise InputError(f'{place}: "{host}" has the URL of "{other}"; give each its own')
            entries[host] = entry
    return entries


def _bmc(deployment: Deployment, host: str, entry: int) -> Actuator:
    bmc, defaults = deployment.agent.bmcs[entry], deployment.agent.defaults
    entries = [(("agent", "bmcs", entry), bmc), (("agent", "defaults"), defaults)]
    user, password, tls, timeout_s = read_login(deployment, url := bmc.url_of(host), entries)
    return RedfishActuator(host, url, user, password, tls=tls, timeout_s=timeout_s or _TIMEOUT_S)
