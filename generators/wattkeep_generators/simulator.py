"""A simulated site as a source: it yields telemetry, and obeys what comes back."""

from collections.abc import AsyncIterator, Iterator

import numpy as np

from wattkeep.model.messages.commands import (
    CapCommand,
    Command,
    Curtail,
    Freeze,
    JobCommand,
    Maintenance,
    Order,
    Resume,
)
from wattkeep.model.messages.frames import Frame
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings
from wattkeep.services.interfaces import TickInput
from wattkeep_generators.cooling_telemetry import CoolingTelemetry
from wattkeep_generators.link_faults import inject
from wattkeep_generators.nics import Nics
from wattkeep_generators.plant import Plant
from wattkeep_generators.power_telemetry import PowerTelemetry
from wattkeep_generators.scenario import (
    ControllerLoss,
    CoolantLoss,
    CurtailOrder,
    FreezeOrder,
    LinkTrouble,
    Scenario,
)
from wattkeep_generators.scoring import Scorer
from wattkeep_generators.thermals import Thermals

_MAINTENANCE_SLACK_S = 30
DEFAULT_START = 1_767_225_600
"""2026-01-01T00:00:00Z. A fixed start makes a seed's run the same, down to its alert ids."""


class Simulator:
    def __init__(
        self,
        site: Site,
        scenario: Scenario,
        settings: Settings,
        seed: int = 0,
        start: int = DEFAULT_START,
        duration_s: int | None = None,
        per_rack: bool = False,
        held_w: float = np.inf,
    ) -> None:
        self._site = site
        self._events = scenario.events
        self.start = start
        self.duration_s = duration_s or scenario.duration
        self.elapsed_s = 0
        # Separate streams, so that policies which see different sensors still run the same jobs.
        plant_rng, sensor_rng, nic_rng, cooling_rng = np.random.default_rng(seed).spawn(4)
        self.plant = Plant(site, scenario, settings, plant_rng, per_rack, held_w)
        stale_s = settings.sensors.stale_s
        self.telemetry = PowerTelemetry(site, scenario, self.plant, stale_s, sensor_rng)
        troubles = [event for event in scenario.events if isinstance(event, LinkTrouble)]
        # The NICs that are simulated spray over planes, which a fabric of cables does not have.
        self._networks = [each for each in site.networks if each.is_computed]
        self.link_faults = list(inject(self._networks, troubles, nic_rng))
        self.nics = [
            Nics(network, i, self.link_faults, self.plant.delay_s, nic_rng)
            for i, network in enumerate(self._networks)
        ]
        position = {site.tree.names[rack]: i for i, rack in enumerate(site.tree.racks)}
        self._racks_of = [
            np.array([position[rack] for rack in each.racks]) for each in self._networks
        ]
        self.scorer = Scorer(site.tree, self.link_faults)
        self.thermals: Thermals | None = None
        self._cooling: CoolingTelemetry | None = None
        if (layout := site.cooling_layout) is not None:
            self.thermals = Thermals(layout, scenario, cooling_rng)
            self._cooling = CoolingTelemetry(layout, scenario, self.thermals, cooling_rng)
        scenario.document.refuse(
            (("events", i), f'the site "{site.name}" has no `cooling`; add that section to it')
            for i, event in enumerate(scenario.events)
            if isinstance(event, CoolantLoss) and layout is None
        )

    def run_second(self) -> None:
        """Move the truth on by one tick, without reading any sensor."""
        tick = self.start + self.elapsed_s
        bandwidth = np.ones(len(self._site.tree.racks))
        for network, nics, racks in zip(self._networks, self.nics, self._racks_of, strict=True):
            nics.step(tick, self.elapsed_s)
            bandwidth[racks] = np.minimum.reduceat(nics.bandwidth, network.first_nic[:-1])
        self.plant.step(tick, self.elapsed_s, bandwidth)
        self.scorer.watch(self.plant)
        if self.thermals:
            self.thermals.step(self.elapsed_s, self.plant)
        self.elapsed_s += 1

    def __iter__(self) -> Iterator[TickInput]:
        while (elapsed_s := self.elapsed_s) < self.duration_s:
            tick = self.start + elapsed_s
            self.run_second()
            power = self.telemetry.frames(tick, elapsed_s)
            frames: tuple[Frame, ...] = (
                *(self._cooling.added_to(power, tick, elapsed_s) if self._cooling else power),
                *(nics.frame(tick, elapsed_s) for nics in self.nics),
            )
            yield TickInput(tick, frames, tuple(self._orders(elapsed_s)))

    async def ticks(self) -> AsyncIterator[TickInput]:
        for given in self:
            yield given

    def obey(self, command: Command) -> None:
        if any(isinstance(e, ControllerLoss) and e.active(self.elapsed_s) for e in self._events):
            return
        if isinstance(command, CapCommand):
            self.plant.hosts.obey(command)
        elif isinstance(command, JobCommand):
            self.plant.workload.scheduler.obey(command)
        else:
            self.nics[command.network].obey(command)
            self.scorer.note(command, command.tick - self.start)

    def score(self) -> dict[str, float | int | None]:
        return {**self.scorer.score(), **(self.thermals.score() if self.thermals else {})}

    def _orders(self, elapsed_s: int) -> Iterator[Order]:
        tick, tree = self.start + elapsed_s, self._site.tree
        for fault in self.link_faults:
            if fault.event.planned and elapsed_s == fault.event.at:
                end = self.start + (fault.event.until or self.duration_s) + _MAINTENANCE_SLACK_S
                yield Maintenance(tick, fault.network, tick, end, (fault.name,))
        for event in self._events:
            if isinstance(event, FreezeOrder) and elapsed_s in (event.at, event.until):
                yield Freeze(tick) if elapsed_s == event.at else Resume(tick)
            elif isinstance(event, CurtailOrder) and elapsed_s == max(event.at - event.notice, 0):
                rating_w = float(tree.domain_rating_w.sum())
                start, end = self.start + event.at, self.start + event.until
                ramp_w_per_s = event.ramp_per_min * rating_w / 60
                yield Curtail(tick, round(event.to * rating_w), start, end, ramp_w_per_s)
