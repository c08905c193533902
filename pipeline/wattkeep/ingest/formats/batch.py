"""What every reader is given, and what every reader yields."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from wattkeep.model.arrays import F64, I32, I64, Bools

if TYPE_CHECKING:
    from wattkeep.ingest.mapping.file_mapping import FileMapping


_FIRST_PLACES = 3
_MOST_W = 1e11
_BMC_CODE = 0xFFFF
BMC_WORDS = re.compile("bmc|ipmi|dcmi|idrac|redfish", re.IGNORECASE)


@dataclass(frozen=True)
class ReadOptions:
    """What a user says about files that do not speak for themselves. Each is a flag."""

    tz: str | None = None
    """The zone of times that name none, like `Europe/Paris` or `+02:00`."""
    unit: str | None = None
    """mW, W, kW, MW, or a unit of energy. It overrides a header, but not a unit in a cell."""
    time_column: str | None = None
    device_column: str | None = None
    power_column: str | None = None
    """Columns go by name, or by number from 1. Each may be several, with commas or a `*`."""
    decimal: str | None = None
    """`point` or `comma`."""
    date_order: str | None = None
    """`dmy` or `mdy`."""
    interval_s: float | None = None
    """The time between samples, for an input that has no timestamps."""
    devices: int | None = None
    """How many devices take turns in the rows, where no column names them."""
    reference_column: str | None = None
    """A better meter's readings of the same devices, by name or by number from 1."""
    energy: str | None = None
    """`total` for a running total of energy, or `interval` for the energy of each interval."""
    scale: float | None = None
    """What each number is multiplied by, to give its unit."""
    mapping: "FileMapping | None" = field(default=None, repr=False)
    """Not a flag: `read_trace` sets it from the site and the rules."""


class Skip(StrEnum):
    """Why a line gave no reading."""

    NO_VALUE = "no value"
    NO_VALUE_CODE = "DCGM no-value code"
    BMC_CODE = "a BMC's 65535 for no value"
    NOT_A_NUMBER = "power is not a number"
    NOT_POWER = "not a power reading"
    OUT_OF_RANGE = "negative or impossible power"
    IMPOSSIBLE = "impossible flow or temperature"
    NOT_A_STATE = "not a port state"
    BAD_SAMPLE = "invalid Prometheus sample"
    BAD_TIME = "unreadable time"
    NO_DEVICE = "no device name"
    REPEATED_HEADER = "repeated header"
    WRONG_WIDTH = "wrong number of cells"
    BAD_JSON = "invalid JSON"
    BAD_LINE_PROTOCOL = "invalid line protocol"
    CUT_SHORT = "last line cut short"
    DUPLICATE = "duplicate"
    MIG_SLICE = "MIG slice that repeats its GPU's power"
    COUNTER_START = "first reading of an energy counter"
    COUNTER_RESET = "energy counter wrapped or was reset"
    STRAY_TIME = "dated far from the rest"
    UNKNOWN_DEVICE = "device not in the site"
    PART = "part of another device"
    TOTAL = "total of the other devices"


class SeriesField(NamedTuple):
    """Enough of a metric to map one of its fields again, once the trace's site is settled."""

    metric: str
    tags: tuple[tuple[str, str], ...]
    keys: tuple[str, ...]
    key: str | None
    """The field. None stands for a sign of life: the metric came, and gave no power."""
    nth: int
    """One field can feed several channels, as a mask of throttle reasons does."""


class Label(NamedTuple):
    """A part of a series' name. Whether it belongs to its device is settled by `DeviceNames`."""

    key: str
    """Empty for a part that always does."""
    value: str
    shown: bool = True
    """It stays in the name even where it tells no two series apart."""


Labels: TypeAlias = tuple[Label, ...]


class Channel(NamedTuple):
    """One series of readings in a file."""

    name: str
    """Of its device."""
    reference: bool = False
    """It is a reference meter's, of that device."""
    series: SeriesField | None = None
    """Set if it was read by rule, profile or plain form, and not by a guess."""
    lacks: str = ""
    """For a guessed device's signs of life: the power field that they lack."""
    labels: Labels = ()
    """All the parts of its name, where some of them may be no part of its device."""


class OtherReadings(NamedTuple):
    """Readings that are not power: limits, states, temperatures and signs of life."""

    time_ms: I64
    channel: I64
    """An index into `channels`."""
    value: F64
    channels: tuple[Channel, ...]

    @classmethod
    def of(cls, rows: Iterable[tuple[float, Channel, float]]) -> "OtherReadings":
        index: dict[Channel, int] = {}
        table = [(at_ms, index.setdefault(each, len(index)), value) for at_ms, each, value in rows]
        time_ms, channel, value = np.array(table, np.float64).reshape(-1, 3).T
        return cls(time_ms.astype(np.int64), channel.astype(np.int64), value, tuple(index))


@dataclass(frozen=True)
class Batch:
    """Readings from some lines of one input, in any order. Every row is a usable reading."""

    time_ms: I64
    device: I32
    """An index into `names`."""
    watts: F64
    line: I64
    names: tuple[str, ...]
    skipped: Mapping[Skip, I64] = field(default_factory=dict)
    """The lines that gave no reading."""
    assumed: Mapping[str, str] = field(default_factory=dict)
    """The columns, unit and zone that were taken."""
    notes: tuple[str, ...] = ()
    reference: Bools | None = None
    """The rows that are the reference meter's readings of their device, if there is one."""
    series: tuple[SeriesField | None, ...] = ()
    """Beside `names`, where some were mapped. A name then comes once for each of its series."""
    others: OtherReadings | None = None
    mean_ms: int = 0
    """The span over which the sensor has already averaged each reading, where that is known."""
    labels: tuple[Labels, ...] = ()
    """Beside the first of `names`, where some have any."""
    left_out: tuple[str, ...] = ()
    """The columns or fields of power that were not read."""
    fills_interval: bool = False
    """Each reading stands for its whole interval, the last one too."""
    has_ports: bool = False
    """Its lines also hold ports' states or counters."""
    remedy_for_same_time: str = ""
    """The likely remedy, should readings of one device share a time."""

    @classmethod
    def without_rows(
        cls, skipped: Mapping[Skip, I64] | None = None, others: OtherReadings | None = None
    ) -> "Batch":
        none = np.empty(0, np.int64)
        device, watts = np.empty(0, np.int32), np.empty(0)
        return cls(none, device, watts, none, (), skipped or {}, others=others)


class Sieve:
    """Sorts rows into readings and skips. A row is skipped for the first reason given."""

    def __init__(self, line: I64) -> None:
        self.line = line
        self.kept = np.ones(len(line), np.bool_)
        self.skipped: dict[Skip, I64] = {}

    def drop(self, reason: Skip, rows: Bools) -> None:
        if rows.any():
            self.note(reason, self.line[rows & self.kept])
            self.kept &= ~rows

    def note(self, reason: Skip, lines: I64) -> None:
        """Count lines that never became rows."""
        if len(lines):
            self.skipped[reason] = np.union1d(self.skipped.get(reason, lines[:0]), lines)

    def drop_codes(self, written: F64) -> None:
        """`written` is the number before its unit was applied, which is where codes show."""
        if (written >= 0x7FFFFFF0).any():
            # The wide codes often arrive rounded, as in 1.40737e+14.
            wide = np.isclose(written, 2.0**47, rtol=1e-5) | np.isclose(written, 2.0**63, rtol=1e-5)
            self.drop(Skip.NO_VALUE_CODE, wide | np.isin(written, 0x7FFFFFF0 + np.arange(4)))

    def drop_bmc_codes(self, written: F64, device: I32 | I64, from_bmc: Bools | bool) -> None:
        """65535 is a BMC's "no value". From another sensor it is only that if far out of line."""
        coded = self.kept & (written == _BMC_CODE)
        if coded.any():
            sound = self.kept & ~coded & np.isfinite(written)
            highest = np.full(device.max() + 1, np.nan)
            np.fmax.at(highest, device[sound], written[sound])
            highest[np.isnan(highest)] = np.fmax.reduce(highest)
            is_far = (highest[device] > 0) & (4 * highest[device] < _BMC_CODE)
            self.drop(Skip.BMC_CODE, coded & (from_bmc | is_far))

    def drop_unusable_power(self, written: F64, watts: F64) -> None:
        self.drop_codes(written)
        self.drop(Skip.NOT_A_NUMBER, ~np.isfinite(watts))
        self.drop(Skip.OUT_OF_RANGE, (watts < 0) | (watts > _MOST_W))


class SkipTally:
    """How many lines were skipped for each reason, and the first few."""

    def __init__(self) -> None:
        self.counts: Counter[Skip] = Counter()
        self.first: dict[Skip, list[str]] = {}

    def add(self, reason: Skip, count: int, places: Iterator[str]) -> None:
        if count:
            self.counts[reason] += count
            first = self.first.setdefault(reason, [])
            while len(first) < _FIRST_PLACES and (place := next(places, None)):
                first.append(place)

    def add_lines(self, source: str, skipped: Mapping[Skip, I64]) -> None:
        for reason, lines in skipped.items():
            self.add(reason, len(lines), (f"{source}:{line}" for line in lines))

    def merge(self, other: "SkipTally") -> None:
        for reason, count in other.counts.items():
            self.add(reason, count, iter(other.first[reason]))
