"""From the deployment file to an actuator for each host. Nothing is contacted here."""

import socket
import ssl
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from wattkeep.agent.actuators.nvml import NvmlActuator
from wattkeep.agent.actuators.protocol import Actuator
from wattkeep.agent.actuators.redfish.actuator import RedfishActuator
from wattkeep.agent.scope import named_hosts, site_hosts
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.agent import BmcAccess
from wattkeep.schema.deployment.file import Deployment
from wattkeep.schema.documents import Location
from wattkeep.schema.host_ranges import expand_hosts

_TIMEOUT_S = 10.0


def build_actuators(deployment: Deployment, site: Site, hosts: str | None) -> list[Actuator]:
    """The BMCs of `hosts` if the file lists BMCs, or else this host's NVML. Raises InputError."""
    if not deployment.agent.bmcs:
        return [NvmlActuator(_this_host(deployment, site, hosts))]
    entries = _entries(deployment, site)
    chosen = entries.keys() if hosts is None else named_hosts("--host", hosts, site)
    found = [_bmc(deployment, host, entry) for host, entry in entries.items() if host in chosen]
    if not found:
        raise InputError("--host: agent.bmcs lists none of these hosts; add them there")
    return found


def _this_host(deployment: Deployment, site: Site, given: str | None) -> str:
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
    bmc, at = deployment.agent.bmcs[entry], ("agent", "bmcs", entry)

    def source(*keys: str) -> tuple[Location, BmcAccess]:
        """Keys that exclude each other come from one place."""
        own = any(getattr(bmc, key) is not None for key in keys)
        return (at, bmc) if own else (("agent", "defaults"), deployment.agent.defaults)

    place, url = deployment.document.place(at), bmc.url_of(host)
    user = source("user")[1].user
    where, access = source("password_env", "password_file")
    password = deployment.secret(where, "password", access.password_env, access.password_file)
    if not (user and password):
        raise InputError(
            f"{place}: a BMC needs user, and password_env or password_file; give them here or in "
            "agent.defaults"
        )
    where, access = source("ca_file", "verify_tls")
    tls: ssl.SSLContext | bool = access.verify_tls is not False
    if tls and urlsplit(url).scheme != "https":
        raise InputError(
            f"{place}: plain HTTP shows the password; use https, or set `verify_tls: false`"
        )
    if access.ca_file:
        path = Path(deployment.folder or "") / access.ca_file
        tls = _trusting(path, deployment.document.place((*where, "ca_file")))
    timeout_s = source("timeout_s")[1].timeout_s or _TIMEOUT_S
    return RedfishActuator(host, url, user, password, tls=tls, timeout_s=timeout_s)


@cache
def _trusting(ca_file: Path, place: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        cause = "holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(
            f"{place}: {ca_file}: {str(cause).lower()}; name your BMCs' authority, in PEM"
        ) from None
