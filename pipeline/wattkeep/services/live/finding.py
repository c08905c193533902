"""Works out what one process watches: its site, the GPUs that it serves, and those it may cap."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from wattkeep.agent.actuators.local import LocalActuator
from wattkeep.agent.actuators.protocol import Actuator
from wattkeep.agent.hosts import build_actuators, this_host
from wattkeep.agent.scope import enforced_hosts
from wattkeep.model.errors import DeviceError, InputError
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.schema.settings import Settings
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.live.own_host import describe_own_host


@dataclass(frozen=True)
class FoundSite:
    setup: SiteConfig
    actuators: Sequence[Actuator] = ()
    enforced: Collection[str] = ()
    """Hosts."""
    notes: Sequence[str] = ()
    """What its user should know of all that."""
    limit_w: float | None = None
    """As given by `--limit`."""


async def find_site(
    deployment: Deployment,
    site: Site | None,
    settings: Settings,
    limit_w: float | None,
    hosts: str | None,
    scope: str | None,
    max_gpus: int | None,
) -> FoundSite:
    """With no site, it is this host's GPUs under the limit. Raises InputError."""
    notes: list[str] = []
    if site is not None:
        site = site if limit_w is None else replace(site, limit_w=min(limit_w, site.limit_w))
    elif limit_w is None:
        raise InputError(
            "--limit: give one for this host's GPUs, like 5kW, or a --config with a site"
        )
    else:
        own = await describe_own_host(deployment.agent, limit_w, hosts)
        site, hosts, notes = own.site, own.name, own.assumed
    setup, gateway = SiteConfig(site, settings), deployment.gateway
    try:
        actuators = await _actuators(deployment, site, hosts)
    except DeviceError as error:
        if scope is not None:
            raise InputError(f"--enforce: no GPU can be capped from here: {error}") from None
        if not (gateway.polled or gateway.listen):
            raise InputError(
                f"{deployment.document.place(('gateway',))}: there is nothing to read ({error}); "
                "list PDUs, meters or exporters under `gateway`"
            ) from None
        actuators = []
        notes.append(f"No GPU is read directly: {error}.")
    enforced = enforced_hosts(setup, [each.host for each in actuators], scope, max_gpus)
    if scope is not None and not enforced:
        raise InputError("--enforce: this scope holds none of the hosts that are served from here")
    if gateway.topics:
        notes.append("gateway.topics are on Kafka, and are not read. Send them to gateway.listen.")
    return FoundSite(setup, actuators, enforced, notes, limit_w)


async def _actuators(deployment: Deployment, site: Site, hosts: str | None) -> list[Actuator]:
    """Raises DeviceError if there are none, and InputError for a mistake in the files."""
    if not (deployment.agent.bmcs or hosts):
        try:
            this_host(deployment, site, None)
        except InputError:
            raise DeviceError(
                "this machine is no host of the site, and agent.bmcs lists none"
            ) from None
    actuators = build_actuators(deployment, site, hosts)
    if isinstance(local := actuators[0], LocalActuator):
        try:
            await local.read()
        finally:
            await local.close()
    return actuators
