"""What the processors found, for the sinks.

Each kind of result is a table. A field that is an array or a tuple has one entry for each row,
and the other fields are the same for all rows. `KEY` names the fields that identify a row, so
writing a result twice is harmless, and a later state of an episode replaces the earlier one.
NaN and None mean unknown. Times are Unix seconds.
"""

from typing import ClassVar, TypeAlias

from wattkeep.model.arrays import F32, I32, I64, U8
from wattkeep.model.jobs import ShedMethod
from wattkeep.model.messages.conditions import Severity
from wattkeep.model.messages.frames import Message
from wattkeep.model.messages.reports import Cause


class Table(Message, frozen=True):
    KEY: ClassVar[tuple[str, ...]]


class PowerRows(Table, frozen=True, tag="power"):
    """Device power over `span_s` from `tick`: each second for MSBs and above, rollups below.

    In a replay, one row of an MSB stands for all the seconds in which no reading changed.
    """

    KEY = ("device", "tick")
    span_s: int
    device: tuple[str, ...]
    level: tuple[str, ...]
    """`site`, `building`, `domain`, `line`, or a level of the site file, such as `msb` or `pdu`."""
    power_w: F32
    """The mean over the span."""
    peak_7s_w: F32
    """The highest 7 s mean in the span; for a span of one second, simply the 7 s mean."""
    limit_w: F32
    """The lowest in the span."""
    coverage: F32
    """The share of the device's load that was measured."""
    covered_s: F32
    """How much of the span had readings: the weight of `power_w` in a longer mean."""


class RackMinutes(Table, frozen=True, tag="p70"):
    """Rack power in the clock minute from `tick`. P70 is the figure for budgets."""

    KEY = ("rack", "tick")
    rack: tuple[str, ...]
    p70_w: F32
    mean_w: F32
    max_w: F32
    corrected_w: F32
    """The mean, corrected against the meter above."""
    seconds: I32


class Calibrations(Table, frozen=True, tag="calibration"):
    """A meter beside the PSUs under it, in the clock minute from `tick`."""

    KEY = ("device", "tick")
    device: tuple[str, ...]
    reference_w: F32
    """The meter's mean, less the load that does not pass through the PSUs."""
    mean_w: F32
    p70_w: F32
    max_w: F32
    corrected_w: F32
    """`gain × mean_w + offset_w`, both learnt from earlier minutes only."""
    gain: F32
    offset_w: F32


class JobPower(Table, frozen=True, tag="job"):
    """Jobs over `span_s` from `tick`. Watts are means for one GPU."""

    KEY = ("job", "tick")
    span_s: int
    job: tuple[str, ...]
    gpus: I32
    draw_w: F32
    cap_w: F32
    applied_w: F32
    throttle: U8
    """Every `Throttle` flag seen in the span."""


class JobTotals(Table, frozen=True, tag="job_total"):
    """Jobs from `since` to the end of `tick`. Sent each rollup, and when a job goes."""

    KEY = ("job", "tick")
    job: tuple[str, ...]
    energy_coverage: F32
    """The share of its GPU-seconds that had a reading."""
    since: I64
    gpus: I64
    spare_gpus: I64
    interruptions: I64
    effective_s: I64
    lost_s: I64
    restarting_s: I64
    waiting_s: I64
    unseen_s: I64
    """Work could not be told from a stall. The five times add up to the whole span."""
    energy_j: I64
    """Of the GPUs that had a reading."""


class JobStep(Table, frozen=True, tag="job_step"):
    """A job's step, from its swing in the `span_s` before `tick`, under one limit."""

    KEY = ("job", "tick")
    job: str
    span_s: float
    step_s: float
    free_step_s: float | None
    """Its step when caps last cost it next to nothing. With none, no slowdown is known."""
    modelled_speed: float | None
    measured_s: float
    """For how long its step has been measured in all."""
    mean_hz: float
    mean_modelled_speed: float | None
    """Both over that time."""


class JobShed(Table, frozen=True, tag="shed"):
    """A job was told to stop, since caps were not enough. Sent when that begins, acts and ends."""

    KEY = ("job", "start")
    job: str
    start: int
    due: int
    """When its notice runs out."""
    stopped: int | None
    end: int | None
    outcome: str
    """`warned`, `ignored` or `stopped` while it lasts, and then `released`, `withdrawn`,
    `ignored` or `restarted`."""
    method: ShedMethod
    gpus: int
    device: str
    excess_w: int
    """What the device had to lose beyond all caps."""
    freed_w: int


class CapChange(Table, frozen=True, tag="cap"):
    """A job's cap changed, and why. It stands until the job's next change."""

    KEY = ("job", "tick")
    job: str
    priority: int
    gpus: int
    cap_w: int | None
    """None when the job is uncapped again."""
    previous_w: int | None
    max_cap_w: int | None
    cause: Cause
    device: str | None
    reading_w: int | None
    limit_w: int | None
    speed: float | None
    """Modelled from the job's curve, or else its platform's."""


class JobDevices(Table, frozen=True, tag="job_device"):
    """The jobs under a device and what it asks of each. Sent when its demands change."""

    KEY = ("device", "job", "tick")
    device: str
    job: tuple[str, ...]
    priority: I64
    gpus: F32
    """Under this device. A rack on two feeds counts in part on each."""
    cap_w: F32
    """NaN where the device asks nothing."""
    floor_w: F32


class CapConfirmed(Table, frozen=True, tag="cap_confirmed"):
    """Hosts reported a limit at or under the cap that was decided at `decided`."""

    KEY = ("job", "decided")
    job: str
    decided: int
    applied_w: int


class DimmerEpisode(Table, frozen=True, tag="dimmer"):
    """A stretch in which one device needed caps. Sent when it opens and when it ends."""

    KEY = ("device", "start")
    device: str
    start: int
    end: int | None
    cause: Cause
    peak_7s_w: int
    limit_w: int


class Curtailment(Table, frozen=True, tag="curtailment"):
    """An order to hold the site under a power. Sent when it is booked, and if it is cut short."""

    KEY = ("id", "start")
    id: str
    """Empty for an order that was given none."""
    start: int
    end: int
    """Its start, if it was withdrawn before then."""
    power_w: int
    ramp_w_per_s: float
    by: str


class HeatReached(Table, frozen=True, tag="breaker_heat"):
    """The share of the way to a trip. Sent in each minute of an overload, and at its end."""

    KEY = ("device", "tick")
    device: str
    heat: float


class Oscillation(Table, frozen=True, tag="oscillation"):
    """A sustained swing. Sent when it is noticed, now and then while it lasts, and at its end."""

    KEY = ("id",)
    id: str
    subject: str
    """`site`, or an MSB."""
    start: float
    end: float
    """The last moment at which it was seen."""
    ongoing: bool
    frequency_hz: float
    amplitude_w: float
    """Zero to peak, of the fundamental."""
    mean_w: float
    severity: Severity
    visible_hz: float
    """The highest frequency that the sampling could show."""
    coverage: float
    job: str | None = None
    job_share: float | None = None


class Spectrum(Table, frozen=True, tag="spectrum"):
    """Zero-to-peak amplitudes over the `span_s` that end with `tick`."""

    KEY = ("subject", "frequency_hz", "tick")
    subject: str
    span_s: float
    frequency_hz: F32
    amplitude_w: F32


class Bands(Table, frozen=True, tag="band"):
    """The site's RMS swing in each frequency band. NaN is a band that was not assessed."""

    KEY = ("low_hz", "tick")
    low_hz: F32
    high_hz: F32
    rms_w: F32
    visible_hz: float
    coverage: float


class Samples(Table, frozen=True, tag="sample"):
    """The site's total at even steps through a tick, where meters are faster than one a second."""

    KEY = ("tick", "step")
    step: I32
    power_w: F32
    visible_hz: float


class FloorChange(Table, frozen=True, tag="floor"):
    """The smoother changed a job's floor. It stands until the job's next change."""

    KEY = ("job", "tick")
    job: str
    gpus: int
    floor_w: int
    """Zero is none."""
    cause: str
    """`start`, `swing`, `release` or `shed`."""
    swing_w: int | None
    limit_w: int | None
    """The site's swing, and the profile's limit on it, both peak to peak."""


class LinkFault(Table, frozen=True, tag="link_fault"):
    """One incident on a link, a host or a switch. Sent when it opens, changes and ends."""

    KEY = ("link", "start")
    network: str
    link: str
    kind: str
    action: str
    start: int
    end: int | None
    links: int = 1
    """How many links it took with it."""
    flaps: int = 0


class Reroute(Table, frozen=True, tag="reroute"):
    """The links that a reroute command newly denies or readmits."""

    KEY = ("link", "tick")
    network: str
    link: tuple[str, ...]
    number: I32
    denied: U8


class Repairs(Table, frozen=True, tag="repair"):
    """What to repair first, from rank 1. Sent each minute in which the list has changed."""

    KEY = ("network", "rank", "tick")
    network: str
    rank: I32
    link: tuple[str, ...]
    incidents: I32
    flaps: I32
    out_s: I32


NO_REPAIR = "reboot", "host-down"
"""The kinds of link fault that go on no repair list."""


def repair_weight_s(incidents: int, flaps: int, out_s: int) -> int:
    """What ranks a repair: each incident or flap weighs as much as a minute out of service."""
    return 60 * max(incidents, flaps) + out_s


class RackCapacity(Table, frozen=True, tag="rack_capacity"):
    """The share of its bandwidth that a rack's worst NIC has. Sent for racks where it changes."""

    KEY = ("rack", "tick")
    rack: tuple[str, ...]
    capacity: F32


class JobRacks(Table, frozen=True, tag="job_rack"):
    """The jobs on every rack of a domain, sent when they change, on sites with a fabric."""

    KEY = ("rack", "job", "tick")
    rack: tuple[str, ...]
    job: tuple[str, ...]
    gpus: I32


class JobSharing(Table, frozen=True, tag="job_sharing"):
    """The jobs of a live rack in which some GPUs' job cannot be told. Sent when they change.

    Such GPUs take the lowest cap of the rack's jobs. A rack's last rows have none left.
    """

    KEY = ("rack", "job", "tick")
    rack: tuple[str, ...]
    job: tuple[str, ...]
    unidentified_gpus: I32


class PlaneCapacity(Table, frozen=True, tag="plane"):
    """The share of each plane's bandwidth that is in service. Sent when it changes."""

    KEY = ("network", "plane", "tick")
    network: str
    plane: I32
    capacity: F32


class Efficiency(Table, frozen=True, tag="efficiency"):
    """The site and each MSB over `span_s` from `tick`. PUE and WUE are interim."""

    KEY = ("device", "tick")
    span_s: int
    covered_s: int
    """How much of the span was sampled: the weight of a row in a longer mean."""
    device: tuple[str, ...]
    pue: F32
    wue_l_per_kwh: F32
    cop: F32
    facility_w: F32
    it_w: F32
    heat_w: F32
    cooling_w: F32
    """Pumps and chillers."""
    water_l_per_min: F32
    die_c: F32
    """The highest that was read."""


class CoolantLoops(Table, frozen=True, tag="coolant"):
    """Each loop's means over `span_s` from `tick`, and the hottest die of its racks."""

    KEY = ("device", "tick")
    span_s: int
    device: tuple[str, ...]
    flow_l_per_min: F32
    supply_c: F32
    return_c: F32
    pump_w: F32
    heat_w: F32
    die_c: F32


class ThermalCap(Table, frozen=True, tag="thermal_cap"):
    """What a hot or dry rack asks of its jobs changed. It stands until the rack's next change."""

    KEY = ("rack", "tick")
    rack: str
    cap_w: int | None
    """None when it asks nothing again."""
    cause: Cause
    die_c: float
    flow_l_per_min: float
    flow_share: float
    """Of the design flow."""


class Advice(Table, frozen=True, tag="advice"):
    """Modelled courses against a high PUE. Sent each minute while it is high."""

    KEY = ("action", "tick")
    action: tuple[str, ...]
    present_pue: float
    total_w: F32
    saved_w: F32
    pue: F32
    speed: F32
    energy_change: F32
    """In the facility's total energy for the same work, as a share."""


class Alert(Table, frozen=True, tag="alert"):
    """Sent when it fires, grows graver or is restated, and with `end` when it resolves."""

    KEY = ("id",)
    id: str
    rule: str
    subject: str
    severity: Severity
    summary: str
    start: int
    end: int | None


Result: TypeAlias = (
    PowerRows
    | RackMinutes
    | Calibrations
    | JobPower
    | JobTotals
    | JobStep
    | JobShed
    | CapChange
    | JobDevices
    | CapConfirmed
    | DimmerEpisode
    | Curtailment
    | HeatReached
    | Oscillation
    | Spectrum
    | Bands
    | Samples
    | FloorChange
    | LinkFault
    | Reroute
    | Repairs
    | RackCapacity
    | JobRacks
    | JobSharing
    | PlaneCapacity
    | Efficiency
    | CoolantLoops
    | ThermalCap
    | Advice
    | Alert
)
