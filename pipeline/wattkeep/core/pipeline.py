"""The three stages wired together in memory."""

from collections.abc import Iterable, Iterator, Sequence

from wattkeep.core.domain_stage import DomainStage
from wattkeep.core.fabric_stage import FabricStage
from wattkeep.core.fast_forward import FastForward
from wattkeep.core.site_stage import SiteStage
from wattkeep.core.stage import Stage
from wattkeep.model.errors import InputError
from wattkeep.model.messages.blocks import FrameBlock
from wattkeep.model.messages.commands import Maintenance, Order
from wattkeep.model.messages.frames import Frame, Message, NicFrame
from wattkeep.model.messages.reports import (
    Deadline,
    DomainReport,
    FabricReport,
    Late,
    Miss,
    Skipped,
)
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings
from wattkeep.schema.site_config import SiteConfig


class Pipeline:
    """All the processors of one site. It has no clock: time is what `step` is told."""

    def __init__(self, site: Site, settings: Settings | None = None) -> None:
        setup = SiteConfig(site, settings or Settings())
        self._domains = DomainStage(setup, range(site.domains)) if site.domains else None
        self._networks = {i: FabricStage(setup, i) for i in range(len(site.networks))}
        self._site = SiteStage(setup)
        self._fast_forward = self._domains and FastForward(self._domains, self._site)

    @property
    def stages(self) -> list[Stage]:
        """In the order in which a tick passes through them."""
        return [*filter(None, [self._domains]), *self._networks.values(), self._site]

    def step(
        self,
        tick: int,
        frames: Iterable[Frame],
        orders: Iterable[Order] = (),
        misses: Sequence[Miss] = (),
    ) -> list[Message]:
        """Decide one tick from all its frames, and return the commands and results.

        A domain with no frame counts as silent. A tick that was decided before is ignored.
        `misses` come from a recording, and repeat what did not reach its workers in time.
        """
        for miss in misses:
            if isinstance(miss, Skipped):
                self._site.skip(miss.last)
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
        late: list[Message] = []
        if missed := {miss.domain for miss in misses if isinstance(miss, Late)}:
            late = [r for r in staged if isinstance(r, DomainReport) and r.domain in missed]
            staged = [r for r in staged if not (isinstance(r, DomainReport) and r.domain in missed)]
        outputs = self._route(staged)
        if self._domains:
            outputs += self._site.push(Deadline(tick))
        return outputs + self._route(late)

    def step_block(self, block: FrameBlock) -> Iterator[tuple[int, list[Message]]]:
        """Decide a block of a recording, a part at a time: how many ticks, and their outputs.

        Ticks in which nothing would be decided give no command, and one row of power for many.
        """
        tick = block.ticks.item(0)
        while tick < block.ticks[-1]:
            outputs, following = self.step(tick, block.frames_at(tick)), tick + 1
            if self._fast_forward:
                following, results = self._fast_forward.after(block, tick, outputs)
                outputs += results
            yield following - tick, outputs
            tick = following

    def step_ports(self, frames: Iterable[NicFrame]) -> list[Message]:
        """Take frames of networks alone. They keep their own time, so no tick of power is due."""
        return self._route(
            [x for frame in frames for x in self._network(frame.network).push(frame)]
        )

    def reload(self, tick: int, site: Site, settings: Settings) -> None:
        """Decide from `tick` on with another site and settings, keeping windows and caps."""
        setup = SiteConfig(site, settings)
        setup.must_follow(self._site.setup)
        for stage in self.stages:
            stage.pending_config = tick, setup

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
