"""A gateway and the stages behind it, in one process, on a site that is given as text."""

from tests.support.gateways import T0
from wattkeep import load_site
from wattkeep.core.pipeline import Pipeline
from wattkeep.ingest.sources.live.intake import Intake
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import Alert, PowerRows
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.settings import Settings
from wattkeep.wire.codec import decode, encode


class LiveSite:
    def __init__(self, folder, text, **gateway):
        (folder / "site.yaml").write_text(text)
        self.site = load_site(folder / "site.yaml")
        settings = Settings().with_overrides(["results.rollup_s=1"])
        self.intake = Intake(self.site, GatewayConfig.model_validate(gateway), settings.sensors)
        self.pipeline = Pipeline(self.site, settings)
        self.second, self.frames, self.outputs, self.rejects = 0, [], [], []

    def run(self, seconds, lines):
        """`lines` are sent each second, one to a message. They may be a function of the second."""
        for _ in range(seconds):
            now = T0 + self.second
            for line in lines(self.second) if callable(lines) else lines:
                self.rejects += self.intake.take(line.encode(), Origin.LIVE, now * 1000, now)
            for frames in self.intake.seal(now):
                sent = [decode(encode(frame)) for frame in frames]
                self.frames += sent
                self.outputs += self.pipeline.step(frames[0].tick, sent)
            self.second += 1
        return self

    def of_kind(self, kind):
        return [each for each in self.outputs if isinstance(each, kind)]

    def readings(self, device):
        """For each tick: the device's power, and its coverage."""
        return [
            (each.power_w[row], each.coverage[row])
            for each in self.of_kind(PowerRows)
            for row, name in enumerate(each.device)
            if name == device
        ]

    def power_w(self, device):
        """Its latest power, or None if that was not wholly measured."""
        power_w, coverage = (self.readings(device) or [(None, 0)])[-1]
        return power_w if coverage == 1 else None

    @property
    def caps(self):
        command = self.of_kind(CapCommand)[-1]
        return dict(zip(command.jobs, command.cap_w.tolist(), strict=True))

    @property
    def every_cap(self):
        return {cap_w for each in self.of_kind(CapCommand) for cap_w in each.cap_w.tolist()}

    @property
    def firing(self):
        newest = {alert.id: alert for alert in self.of_kind(Alert)}.values()
        return {(each.rule, each.subject): each.summary for each in newest if each.end is None}
