"""The port agent: reroute commands in, and switches' ports off and on.

When it stops, what it took out stays out, and its successor goes on from the ledger. When commands
have not come for `hold_s`, it puts every port back.
"""

import asyncio
import math
import socket
import time
from collections.abc import Collection
from pathlib import Path

from wattkeep.agent.actuators.ports.programs import CommandActuator, IbportstateActuator
from wattkeep.agent.actuators.ports.protocol import PortActuator
from wattkeep.agent.actuators.ports.ufm import UfmActuator
from wattkeep.agent.port_controller import RENEW_S, PortController
from wattkeep.agent.port_ledger import LedgerFile
from wattkeep.core.fabric.isolating import isolation_bounds
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.fabric.cabled_network import CabledNetwork
from wattkeep.model.fabric.cabling import Cabling
from wattkeep.model.fabric.isolation import Bounds
from wattkeep.model.topology.places import matches
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.schema.deployment.ports import PortAgentConfig
from wattkeep.schema.settings import Settings
from wattkeep.services.fabric.feed import RerouteFeed
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.system.tasks import until_first_ends

_STEP_S = 0.5
_KEYS = "agent", "ports"


def port_config(deployment: Deployment) -> PortAgentConfig:
    """Raises InputError."""
    if deployment.agent.ports is None:
        raise InputError(
            f"{deployment.document.place(_KEYS)}: there is no way to reach a switch; give "
            "agent.ports with `ibportstate: {}`, `ufm` or `command`"
        )
    return deployment.agent.ports


def port_ledger(deployment: Deployment) -> LedgerFile:
    return LedgerFile(Path(deployment.folder or "", port_config(deployment).ledger))


def cabling_of(site: Site) -> Cabling:
    """Raises InputError."""
    for network in site.networks:
        if isinstance(network, CabledNetwork):
            return network.cabling
    raise InputError(f"{site.name}: the site has no `fabric.cables`; see `wattkeep fabric import`")


def enforced_switches(cabling: Cabling, scope: str | None) -> set[str]:
    """`all`, or patterns with commas between them. Raises InputError."""
    found: set[str] = set()
    for pattern in () if scope is None else map(str.strip, scope.split(",")):
        if not (own := [x for x in cabling.switches if pattern == "all" or matches(x, [pattern])]):
            raise InputError(f"--enforce: {unknown('switch', pattern, cabling.switches)}")
        found.update(own)
    return found


class PortAgent:
    def __init__(self, deployment: Deployment) -> None:
        """Nothing is contacted. Raises InputError."""
        self._config = config = port_config(deployment)
        self._place, folder = deployment.document.place(_KEYS), Path(deployment.folder or "")
        self._actuator: PortActuator
        if config.ibportstate:
            self._actuator = IbportstateActuator(config.ibportstate, folder, config.timeout_s)
        elif config.ufm:
            self._actuator = UfmActuator(config.ufm, self._place, config.timeout_s)
        else:
            self._actuator = CommandActuator(config.command or (), folder, config.timeout_s)
        self._controller = PortController(self._actuator, port_ledger(deployment))
        self.summary = self._controller.summary

    def bounds(self, cabling: Cabling, settings: Settings, scope: Collection[str]) -> Bounds:
        """The site's, and this host's own cables. Raises InputError if it could not act."""
        config, bounds = self._config, isolation_bounds(cabling, settings.fabric)
        host = config.host or socket.gethostname().partition(".")[0]
        if host not in cabling.hosts and (config.host or (scope and config.ibportstate)):
            raise InputError(
                f"{self._place}: {unknown('host', host, cabling.hosts)} Give this machine's name "
                "in the fabric as agent.ports.host, so that its own path is never taken."
            )
        if not config.command and (bare := sorted(x for x in scope if not cabling.switches[x])):
            raise InputError(f"{self._place}: {bare[0]} has no GUID; import from ibnetdiscover")
        return bounds._replace(keep={*bounds.keep, host})

    async def run(
        self,
        feed: RerouteFeed,
        cabling: Cabling,
        bounds: Bounds,
        scope: Collection[str],
        metrics: ServiceMetrics,
    ) -> None:
        """Until cancelled."""

        async def follow() -> None:
            config, due_s, heard_s = self._config, 0.0, time.monotonic()
            followed: object = None
            while True:
                command, now_s = feed.command, time.monotonic()
                metrics.trouble("commands", feed.trouble(math.inf))
                gist = command and command.denied.tobytes()
                heard_s = now_s if command else heard_s
                if gist != followed or now_s >= due_s:
                    followed, due_s = gist, now_s + config.refresh_s
                    if command:
                        await self._controller.follow(command, cabling, bounds, scope)
                    elif scope and now_s > heard_s + config.hold_s:
                        await self._controller.restore(False, math.inf)
                    metrics.trouble("ports", next(iter(self.summary.failures), None))
                await asyncio.sleep(_STEP_S)

        try:
            await until_first_ends(feed.run(), follow())
        finally:
            await self._actuator.close()

    async def restore(self, only_lapsed: bool) -> None:
        """What is left undone stands in the summary's failures."""
        # The ledger has the time of the last command only to the minute.
        before = time.time() - self._config.hold_s - RENEW_S if only_lapsed else math.inf
        try:
            await self._controller.restore(not only_lapsed, before)
        finally:
            await self._actuator.close()
