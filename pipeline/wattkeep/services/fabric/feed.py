"""Follows the reroute commands of a site."""

import asyncio
from contextlib import suppress

import numpy as np

from wattkeep.model.errors import RunError
from wattkeep.model.messages.commands import RerouteCommand
from wattkeep.model.topology.site import Site
from wattkeep.services.command_feed import CommandFeed, CommandSource
from wattkeep.system.tasks import until_first_ends
from wattkeep.wire.signing import TrustedKeys

_SILENCE = "no reroute command comes; is the site running, with this fabric?"
_LOOK_S = 0.1


class RerouteFeed(CommandFeed[RerouteCommand]):
    def __init__(self, site: Site, source: CommandSource, keys: TrustedKeys | None) -> None:
        super().__init__(RerouteCommand, site, source, keys, _SILENCE)

    def _fits(self, command: RerouteCommand) -> bool:
        if not 0 <= command.network < len(self._site.networks):
            return False
        network = self._site.networks[command.network]
        links = np.append(command.denied, command.denied if command.down is None else command.down)
        layout = 0 if network.is_computed else network.digest
        return command.layout == layout and bool((links < network.links).all())

    async def in_force(self, wait_s: float) -> list[RerouteCommand]:
        """One for each network. Raises RunError."""

        async def heard() -> None:
            while len(self.commands) < len(self._site.networks):  # noqa: ASYNC110 - `run` adds them.
                await asyncio.sleep(_LOOK_S)

        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                await until_first_ends(self.run(), heard())
            return self.commands
        raise RunError(self._cause)
