"""What a site file may say. `docs/guides/describe-a-site.md` explains it with examples."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    model_validator,
)

from wattkeep.model.topology.job_classes import JobClass, JobTerms
from wattkeep.model.units import PositiveSeconds, PositiveWatts, Share, Watts
from wattkeep.model.validation import Name, Schema, Version
from wattkeep.schema.host_ranges import MAX_HOSTS, count_hosts
from wattkeep.schema.site.cooling import CoolingEntry

MAX_RACKS = 500_000
Count = Annotated[int, Field(ge=1, le=MAX_RACKS)]
_Points = tuple[tuple[float, float], ...]


def _falling(points: _Points) -> _Points:
    points = tuple(sorted(points))
    if any(b[0] == a[0] or b[1] >= a[1] for a, b in pairwise(points)):
        raise ValueError("a higher load must trip sooner")
    return points


TripPoints = Annotated[
    tuple[tuple[Annotated[float, Field(gt=1, le=20)], PositiveSeconds], ...],
    Field(min_length=2),
    AfterValidator(_falling),
]


def _host_list(value: object) -> str:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise ValueError("expected names or ranges, like gpu[001-018]")
    text = ",".join(map(str, items))
    count_hosts(text)
    return text


HostList = Annotated[str, BeforeValidator(_host_list)]


class RackOptions(Schema):
    """What a rack takes from its platform unless it says otherwise."""

    platform: str | None = None
    gpus: Annotated[NonNegativeInt, Field(le=10_000)] | None = None
    psus: Annotated[NonNegativeInt, Field(le=1_000)] | None = None
    load: Watts | None = None
    rating: PositiveWatts | None = None
    meter: bool | None = None


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


class DeviceEntry(RackOptions):
    name: Name
    level: Annotated[Literal["msb", "sb", "rpp", "rack"], BeforeValidator(_lower)]
    parent: Name | None = None
    """For an MSB, its building."""
    second_feed: Name | None = None
    hosts: HostList | None = None
    """The names by which the scheduler and the telemetry know a rack's servers."""


class BoardCount(Schema):
    count: Count
    """Under each device of the level above."""
    rating: PositiveWatts
    load: Watts = 0.0
    load_spread: Share = 0.0
    """Loads are spread evenly between `load` × (1 ± this), and average `load`."""
    meter: bool = True


class RackCount(RackOptions):
    count: Count
    dual_feed: bool = False
    """Hang each rack's second shelf on the neighbouring panel."""
    hosts: Count | None = None
    """In each rack."""


class Counts(Schema):
    buildings: Count = 1
    building_limit: PositiveWatts | None = None
    msb: BoardCount
    sb: BoardCount
    rpp: BoardCount
    rack: RackCount

    @model_validator(mode="after")
    def _buildable(self) -> Self:
        racks = self.buildings * self.msb.count * self.sb.count * self.rpp.count * self.rack.count
        if racks > MAX_RACKS:
            raise ValueError(f"these make {racks:,} racks, and the most is {MAX_RACKS:,}")
        if racks * (self.rack.hosts or 0) > MAX_HOSTS:
            raise ValueError(f"these make more than {MAX_HOSTS:,} hosts; check rack.hosts")
        if self.rack.dual_feed and self.rpp.count < 2:
            raise ValueError("dual_feed needs at least two panels under each switchboard")
        return self


class BuildingEntry(Schema):
    name: Name
    limit: PositiveWatts | None = None


class JobEntry(JobTerms):
    name: Name
    racks: tuple[Name, ...] = Field(min_length=1)


class FabricEntry(Schema):
    planes: int = Field(8, ge=1, le=64)
    port_gbps: PositiveFloat = 100.0
    switch_ports: int = Field(512, ge=4, le=2048, multiple_of=2)
    nics_per_host: int = Field(4, ge=1, le=1024)


class TripCurves(Schema):
    msb: TripPoints | None = None
    sb: TripPoints | None = None
    rpp: TripPoints | None = None


class SiteFile(Schema):
    version: Version = 1
    name: Name
    platform: str
    limit: PositiveWatts | None = None
    counts: Counts | None = None
    buildings: tuple[BuildingEntry, ...] = ()
    devices: tuple[DeviceEntry, ...] = ()
    trip_curves: TripCurves = TripCurves()
    jobs: tuple[JobEntry, ...] = ()
    job_classes: tuple[JobClass, ...] = ()
    fabric: FabricEntry | None = None
    cooling: CoolingEntry | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.counts) == bool(self.devices):
            raise ValueError("a site has either `counts` or `devices`; give one of them")
        if self.counts and self.buildings:
            raise ValueError("`buildings` goes with `devices`; with `counts`, use counts.buildings")
        return self
