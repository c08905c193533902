"""The three stages wired together in memory."""

from collections.abc import Iterable

from wattkeep.core.domain_stage import DomainStage
from wattkeep.core.fabric_stage import FabricStage
from wattkeep.core.site_stage import SiteStage
from wattkeep.model.commands import Maintenance, Order
from wattkeep.model.errors import InputError
from wattkeep.model.frames import Frame, Message, NicFrame
from wattkeep.model.reports import Deadline, DomainReport, FabricReport
from wattkeep.model.settings import Settings
from wattkeep.model.site import Site


class Pipeline:
    """All the processors of one site. It has no clock: time is what `step` is told."""

    def __init__(self, site: Site, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        self._domains = DomainStage(site, settings, range(site.domains)) if site.domains else None
        self._networks = {i: FabricStage(site, settings, i) for i in range(len(site.networks))}
        self._site = SiteStage(site, settings)

    def step(
        self, tick: int, frames: Iterable[Frame], orders: Iterable[Order] = ()
    ) -> list[Message]:
        """Decide one tick from all its frames, and return the commands and results.

        A domain with no frame counts as silent. A tick that was decided before is ignored.
        """
        for order in orders:
            if isinstance(order, Maintenance):
                self._network(order.network).push(order)
            else:
                self._site.push(order)
        staged: list[Message] = []
        for frame in frames:
            if frame.tick != tick:
                raise InputError(f"a frame of tick {frame.tick} was given with tick {tick}")
            if isinstance(frame, NicFrame):
                staged += self._network(frame.network).push(frame)
            elif self._domains:
                staged += self._domains.push(frame)
            else:
                raise InputError("the site has no power tree, and a power frame was given")
        staged += self._domains.flush(tick) if self._domains else []
        outputs = self._route(staged)
        return outputs + self._site.push(Deadline(tick)) if self._domains else outputs

    def finish(self) -> list[Message]:
        """The results that were still being gathered: part minutes and open episodes."""
        staged = self._domains.finish() if self._domains else []
        for network in self._networks.values():
            staged += network.finish()
        return self._route(staged) + self._site.finish()

    def _network(self, number: int) -> FabricStage:
        if number not in self._networks:
            raise InputError(f"the site has no network {number}; check the site file")
        return self._networks[number]

    def _route(self, staged: Iterable[Message]) -> list[Message]:
        outputs: list[Message] = []
        for message in staged:
            if isinstance(message, DomainReport | FabricReport):
                outputs += self._site.push(message)
            else:
                outputs.append(message)
        return outputs
