"""Scenarios: the jobs on a simulated site, and a timeline of what happens to it.

Jobs take shares of the racks and events pick their own targets, so a scenario fits any site.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from wattkeep.model.arrays import F64
from wattkeep.model.errors import unknown
from wattkeep.model.jobs import IDLE, ShedMethod
from wattkeep.model.topology.job_classes import Priority, SharingTerms
from wattkeep.model.units import PositiveSeconds, PositiveTicks, Share, Ticks, Watts
from wattkeep.model.validation import Name, Schema, Version
from wattkeep.schema.documents import Document, builtin_names, find_document
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.entries import LevelName
from wattkeep_generators.demand_traces import read_shape


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("give the lowest value first")
    return pair


Bias = Annotated[float, Field(ge=-0.5, le=0.5)]
Lag = Annotated[Ticks, Field(ge=0, le=600)]


class PlantRanges(Schema):
    """What the controller does not know. Each seed draws its own values from these ranges."""

    actuation: Annotated[tuple[Ticks, Ticks], AfterValidator(_ordered)] = (1, 6)
    polling: Annotated[tuple[PositiveTicks, PositiveTicks], AfterValidator(_ordered)] = (1, 3)
    panel_polling: PositiveTicks = 3
    psu_bias: Annotated[tuple[Bias, Bias], AfterValidator(_ordered)] = (-0.1, 0.12)
    psu_noise: Share = 0.01
    psu_dropout: Share = 0.002
    """The chance that one poll of one PSU gets no answer."""
    meter_error: Annotated[Share, Field(le=0.5)] = 0.01
    """The most by which a meter is off: half of it bias, and the rest noise."""
    msb_hz: int = Field(1, ge=1, le=120)
    job_mix: Annotated[Share, Field(le=0.9)] = 0.25
    """How far each job's share of an MSB may stray."""
    speed_curve: Annotated[Share, Field(le=0.9)] = 0.2
    """How far the true cost of a cap may stray from the platform's curve."""
    limits_reported_early: bool = False
    """Hosts report a limit once they have accepted it, and not once it acts."""
    meter_delay: Lag = 0
    meter_mean: Annotated[Lag, Field(ge=1)] = 1
    """Boards' meters give the mean of so many seconds, that late, under fresh timestamps."""
    unlisted_load: Share = 0.0
    """What each MSB carries beyond the site file's loads, as a share of its rating."""
    overshoot: Share = 0.0
    """How far over its limit a GPU draws."""
    breaker: Literal["curve", "thermal"] = "curve"
    """The model by which breakers trip. The heat of both is scored."""


class Span(Schema):
    at: Ticks = 0
    until: Ticks | None = None

    def active(self, elapsed_s: int) -> bool:
        return self.at <= elapsed_s and (self.until is None or elapsed_s < self.until)

    @model_validator(mode="after")
    def _ends_after_start(self) -> Self:
        if self.until is not None and self.until <= self.at:
            raise ValueError("`until` must come after `at`")
        return self


class Turns(Schema):
    """Busy and quiet stretches of random length, with these means."""

    busy: PositiveTicks
    quiet: PositiveTicks


class Bursts(Turns):
    quiet_demand: float = Field(0.4, gt=0, le=1)
    """As a share of the job's `demand`."""


class JobPlan(Span, SharingTerms):
    name: Name
    share: float = Field(gt=0, le=1)
    """Of the racks under each MSB."""
    per_msb: bool = False
    """A separate job under each MSB, not one across the site."""
    priority: Priority = 0
    pretraining: bool = False
    min_cap: Annotated[Watts, Field(le=1e6)] = 0.0
    shed: ShedMethod | None = None
    demand: float = Field(1.0, gt=0, le=1)
    """What a GPU draws while computing and uncapped, as a share of its highest limit."""
    step: PositiveSeconds = 1.0
    communication: Annotated[Share, Field(lt=1)] = 0.08
    """The share of a step spent communicating."""
    swing: Share = 0.35
    """How far under `demand` the draw then falls."""
    checkpoint_every: PositiveTicks | None = None
    checkpoint_for: PositiveTicks = 10
    bursts: Bursts | None = None
    churn: Turns | None = None
    """It ends, leaves its racks idle, and starts anew."""
    trace: Name | None = None
    """A file of recorded power, whose shape is its demand. It repeats, from a random second on."""


class DemandChange(Span):
    event: Literal["demand"]
    job: Name
    demand: float = Field(gt=0, le=1)
    msb: int | None = Field(None, ge=1)


class JobFault(Span):
    """A stalled job keeps its racks, and they idle. A requeued one gives them up."""

    event: Literal["job-stall", "job-requeue"]
    job: Name


class FeedLoss(Span):
    event: Literal["feed-loss"]
    device: Name | None = None
    level: LevelName | None = None
    """With no `device`: one of this level, if the site has any. Otherwise one that feeds racks."""


class LineShift(Span):
    """Load moves from two lines of a board to the third, as when cords are plugged in anew."""

    event: Literal["line-shift"]
    device: Name | None = None
    """Unset, it is one of the fullest boards that have three phases, if there are any."""
    line: Literal["L1", "L2", "L3"] | None = None
    by: Annotated[float, Field(gt=0, le=2)] = 0.1
    """How far above the mean that takes a balanced line."""


class PsuLoss(Span):
    event: Literal["psu-loss"]
    rack: Name | None = None
    psus: PositiveInt = 1


class CoolantLoss(Span):
    event: Literal["coolant-loss"]
    loop: Name | None = None
    flow: Share = 0.1
    """The share of its flow that is left."""


class SensorFault(Span):
    """Each number is the share of that kind of sensor that fails."""

    event: Literal["sensors-out", "sensors-frozen"]
    meters: Share = 0.0
    psus: Share = 0.0
    hosts: Share = 0.0
    cooling: Share = 0.0


class ControllerLoss(Span):
    event: Literal["controller-loss"]


class LinkTrouble(Span):
    event: Literal[
        "link-down",
        "link-flap",
        "link-errors",
        "link-loss",
        "congestion",
        "switch-reboot",
        "host-reboot",
    ]
    where: Literal["port", "uplink", "long"] = "port"
    """A switch at a port is a T0, and otherwise a T1. With one building, `long` is an uplink."""
    loss: float = Field(0.01, gt=0, lt=1)
    planned: bool = False
    """Announce it as a maintenance window."""
    links: PositiveInt = 1
    period: Annotated[Ticks, Field(ge=2)] = 6
    """Of a flap."""


class FreezeOrder(Span):
    event: Literal["freeze"]


class CurtailOrder(Span):
    event: Literal["curtail"]
    until: Ticks
    to: float = Field(gt=0, le=1)
    """As a share of the MSBs' ratings together."""
    ramp_per_min: float = Field(0.1, gt=0)
    """In the same share."""
    notice: Ticks = 180


Event: TypeAlias = (
    DemandChange
    | JobFault
    | FeedLoss
    | LineShift
    | PsuLoss
    | CoolantLoss
    | SensorFault
    | ControllerLoss
    | LinkTrouble
    | FreezeOrder
    | CurtailOrder
)


class ScenarioFile(Schema):
    version: Version = 1
    name: Name
    site: str = "hall"
    duration: PositiveTicks
    plant: PlantRanges = PlantRanges()
    settings: Settings = Settings()
    jobs: tuple[JobPlan, ...] = Field(min_length=1)
    events: tuple[Annotated[Event, Field(discriminator="event")], ...] = ()


@dataclass(frozen=True)
class Scenario:
    name: str
    site: str
    duration: int
    plant: PlantRanges
    jobs: tuple[JobPlan, ...]
    events: tuple[Event, ...]
    document: Document
    """For errors that show only once the site is known."""
    shapes: Mapping[str, F64] = field(default_factory=dict)
    """For each job with a trace: its power in each second, as a share of the highest."""
    top_jobs: frozenset[str] = frozenset()
    """Those of the highest priority in the file, which a policy may since have taken away."""

    def following(self, trace: Path) -> "Scenario":
        """The same, with this trace as the demand of every job. Raises InputError."""
        shapes = dict.fromkeys((job.name for job in self.jobs), read_shape(trace))
        return replace(self, name=f"{self.name} on {trace.name}", shapes=shapes)

    @property
    def gives_orders(self) -> bool:
        return any(
            isinstance(each, FreezeOrder | CurtailOrder) or getattr(each, "planned", False)
            for each in self.events
        )

    def over(self, settings: Settings) -> Settings:
        """The given settings, overlaid with the scenario's own."""
        return settings.with_document(self.document.section("settings"))


def load_scenario(name_or_path: str | Path, folder: Path | None = None) -> Scenario:
    """Load a built-in scenario by name, or a YAML file. Raises InputError."""
    document = find_document("scenarios", name_or_path, folder)
    file = document.validate(ScenarioFile)
    names = [job.name for job in file.jobs]
    document.refuse(
        (("jobs", i, "name"), f'the name "{name}" is taken; rename this job')
        for i, name in enumerate(names)
        if name in (IDLE, *names[:i])
    )
    if (shares := sum(job.share for job in file.jobs)) > 1 + 1e-9:
        document.refuse([(("jobs",), f"the jobs' shares add up to {shares:g}; the most is 1")])
    document.refuse(
        (("events", i, "job"), unknown("job", event.job, names))
        for i, event in enumerate(file.events)
        if isinstance(event, DemandChange | JobFault) and event.job not in names
    )
    site = file.site
    if document.folder and site not in builtin_names("sites"):
        if not (document.folder / site).exists():
            document.refuse([(("site",), unknown("site", site, builtin_names("sites")))])
        site = str(document.folder / site)
    traces = {job.name: Path(document.folder or "", job.trace) for job in file.jobs if job.trace}
    read = {path: read_shape(path) for path in set(traces.values())}
    shapes = {name: read[path] for name, path in traces.items()}
    highest = max(job.priority for job in file.jobs)
    top = frozenset(job.name for job in file.jobs if job.priority == highest)
    return Scenario(
        file.name, site, file.duration, file.plant, file.jobs, file.events, document, shapes, top
    )
