"""The gateway's intake, which switches to another site at the tick of a reload.

The next intake reads the same samples for a while first, so that it holds every sensor's last
reading when its first frame is due.
"""

import math
from collections.abc import Iterator, Sequence

from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.framing.gpu_jobs import JobList
from wattkeep.ingest.sources.live.intake import Intake
from wattkeep.model.messages.frames import Frame, Origin
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.settings import Settings
from wattkeep.schema.site_config import SiteConfig
from wattkeep.wire.site_config import setup_id

_READ_ALONG_S = 60


class GatewayIntake:
    def __init__(self, setup: SiteConfig, config: GatewayConfig) -> None:
        self.setup = setup
        self.jobs = JobList()
        self.newest: int | None = None
        self.origin: Origin | None = None
        self.first_tick: float = -math.inf
        """Ticks before it are sealed, and not passed on."""
        self._config = config
        self._intake = Intake(setup.site, config, setup.settings.sensors)
        self.counts, self.mapper = self._intake.counts, self._intake.mapper
        self._upcoming: tuple[int, SiteConfig, Intake] | None = None

    def reload(self, tick: int, setup: SiteConfig) -> None:
        if self._upcoming and _what_it_reads(setup) == _what_it_reads(self._upcoming[1]):
            self._upcoming = tick, setup, self._upcoming[2]
        elif _what_it_reads(setup) == _what_it_reads(self.setup):
            self._upcoming = None
        else:
            self._upcoming = tick, setup, Intake(setup.site, self._config, setup.settings.sensors)
        if self._upcoming and (self.newest or 0) >= tick:
            self._go_over()

    def take(
        self, payload: bytes, origin: Origin, arrived_ms: int, wall_s: float, instance: str = ""
    ) -> list[str]:
        if upcoming := self._reading_along(wall_s):
            upcoming.take(payload, origin, arrived_ms, wall_s, instance)
        return self._intake.take(payload, origin, arrived_ms, wall_s, instance)

    def take_metrics(
        self,
        metrics: Sequence[Metric],
        origin: Origin,
        arrived_ms: int,
        wall_s: float,
        instance: str = "",
    ) -> list[str]:
        if upcoming := self._reading_along(wall_s):
            upcoming.take_metrics(metrics, origin, arrived_ms, wall_s, instance)
        return self._intake.take_metrics(metrics, origin, arrived_ms, wall_s, instance)

    def take_polled(self, metrics: Sequence[Metric], wall_s: float, instance: str) -> list[str]:
        if upcoming := self._reading_along(wall_s):
            upcoming.take_polled(metrics, wall_s, instance)
        return self._intake.take_polled(metrics, wall_s, instance)

    def begin_live(self, wall_s: float) -> None:
        """Pass on every tick from now."""
        self._intake.begin_live(wall_s)
        self.first_tick = math.floor(wall_s)

    def count_message(self, parse_failures: Sequence[str]) -> None:
        self._intake.count_message(parse_failures)

    def take_many(
        self, payloads: Sequence[bytes], origin: Origin, arrived_ms: Sequence[int], wall_s: float
    ) -> dict[int, list[str]]:
        if upcoming := self._reading_along(wall_s):
            upcoming.take_many(payloads, origin, arrived_ms, wall_s)
        return self._intake.take_many(payloads, origin, arrived_ms, wall_s)

    def seal(self, wall_s: float) -> Iterator[list[Frame]]:
        ticks = self._sealed(self._intake, wall_s)
        if self._upcoming and (upcoming := self._reading_along(wall_s)):
            first = self._upcoming[0]
            later = [each for each in self._sealed(upcoming, wall_s) if each[0].tick >= first]
            ticks = [*(each for each in ticks if each[0].tick < first), *later]
            if later:
                self._go_over()
        for frames in (each for each in ticks if each[0].tick >= self.first_tick):
            self.newest, self.origin = frames[0].tick, frames[0].origin
            yield frames

    def _sealed(self, intake: Intake, wall_s: float) -> list[list[Frame]]:
        intake.jobs = self.jobs
        return list(filter(None, intake.seal(wall_s)))

    def _reading_along(self, wall_s: float) -> Intake | None:
        near = self._upcoming and self._upcoming[0] <= max(wall_s, self.newest or 0) + _READ_ALONG_S
        return self._upcoming[2] if self._upcoming and near else None

    def _go_over(self) -> None:
        assert self._upcoming
        (_, self.setup, self._intake), self._upcoming = self._upcoming, None
        self._intake.counts, self.mapper = self.counts, self._intake.mapper


def _what_it_reads(setup: SiteConfig) -> str:
    return setup_id(SiteConfig(setup.site, Settings(sensors=setup.settings.sensors)))
