"""What a site file may say. `docs/guides/describe-a-site.md` explains it with examples."""

import math
import re
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PlainValidator,
    PositiveFloat,
    model_validator,
)

from wattkeep.model.topology.job_classes import JobClass, JobTerms
from wattkeep.model.topology.limits import Redundancy
from wattkeep.model.topology.wiring import ALL_LINES, CORDS
from wattkeep.model.units import (
    Accuracy,
    PositiveSeconds,
    PositiveWatts,
    Rating,
    Share,
    Volts,
    Watts,
    from_percent,
    parse_rating,
)
from wattkeep.model.validation import Name, Schema, known_version
from wattkeep.schema.host_ranges import MAX_HOSTS, count_hosts
from wattkeep.schema.site.cooling import CoolingEntry

SITE_VERSION = 2
MAX_RACKS = 500_000
MAX_FEEDS = 16
UNKNOWN = "unknown"
"""In place of a rating that nobody has looked up yet."""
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
    meter: bool | None = None


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _rating(value: object) -> Rating:
    rating = Rating(math.inf, "W") if _lower(value) == UNKNOWN else parse_rating(value)
    if not rating.amount:
        raise ValueError(f'"{value}" should be greater than 0')
    return rating


def _cords(value: object) -> tuple[str, ...]:
    """`L1`, `L2-L3` or `all`, or a list of them. The lines may also be called A, B and C."""
    cords = []
    for text in map(str, value if isinstance(value, list | tuple) else str(value).split(",")):
        spelt = text.upper().replace("ALL", "123").translate(str.maketrans("ABC", "123"))
        lines = [f"L{each}" for each in sorted(re.sub(r"[-\s/+L]", "", spelt).removesuffix("N"))]
        names = "-".join(lines), "-".join(lines[::-1]), ALL_LINES * (lines == ["L1", "L2", "L3"])
        if not (cord := next((name for name in names if name in CORDS), None)):
            raise ValueError(f'"{text[:80]}" is no line; write it like L1, L2-L3 or {ALL_LINES}')
        cords.append(cord)
    return tuple(cords)


def _one_or_three(phases: int) -> int:
    if phases not in (1, 3):
        raise ValueError(f'"{phases}" should be 1 or 3')
    return phases


AnyRating = Annotated[Rating, PlainValidator(_rating)]
Cords = Annotated[tuple[str, ...], PlainValidator(_cords)]
Fraction = Annotated[float, BeforeValidator(from_percent), Field(gt=0, le=1)]
LevelName = Literal[
    "utility", "generator", "transformer", "msb", "ups", "sb", "busway", "rpp", "pdu", "branch",
    "rack", "host",
]  # fmt: skip


class FeedEntry(Schema):
    device: Name
    share: Annotated[float, BeforeValidator(from_percent), Field(ge=0, le=1e6)] | None = None
    """Against the other feeds' shares. With 0 it stands by until the others are lost."""
    rating: AnyRating | None = None
    """Of the cord or breaker between the two devices."""
    lines: Cords | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, value: object) -> object:
        return {"device": value} if isinstance(value, str) else value


class DeviceEntry(RackOptions):
    name: Name
    level: Annotated[LevelName, BeforeValidator(_lower)]
    parent: Name | None = None
    """For a root, such as an MSB, its building."""
    second_feed: Name | None = None
    feeds: Annotated[tuple[FeedEntry, ...], Field(max_length=MAX_FEEDS)] | None = None
    """In place of `parent` and `second_feed`."""
    lines: Cords | None = None
    """Where it hangs on each feed that does not say."""
    rating: AnyRating | None = None
    voltage: Volts | None = None
    """With three phases, from line to line."""
    phases: Annotated[int, AfterValidator(_one_or_three)] | None = None
    power_factor: Fraction | None = None
    derate: Fraction | None = None
    """The share of the rating that may be used without end."""
    trip_curve: TripPoints | None = None
    accuracy: Accuracy | None = None
    """Of a board's meter, where it differs from `sensors.meter_accuracy`."""
    hosts: HostList | None = None
    """The names by which the scheduler and the telemetry know a rack's servers."""

    @property
    def is_rack(self) -> bool:
        return self.level in ("rack", "host")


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
    rating: PositiveWatts | None = None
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
    cables: Name | None = None
    """A file from `wattkeep fabric import`, in place of the shape."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.cables and len(self.model_fields_set) > 1:
            raise ValueError("a fabric has either `cables` or a shape; give one of them")
        return self


class TripCurves(Schema):
    utility: TripPoints | None = None
    generator: TripPoints | None = None
    transformer: TripPoints | None = None
    msb: TripPoints | None = None
    ups: TripPoints | None = None
    sb: TripPoints | None = None
    busway: TripPoints | None = None
    rpp: TripPoints | None = None
    pdu: TripPoints | None = None
    branch: TripPoints | None = None


class SiteFile(Schema):
    version: Annotated[int, known_version(SITE_VERSION)] = 1
    name: Name
    platform: str
    redundancy: Annotated[Redundancy, BeforeValidator(_lower)] | None = None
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
