"""What GPU and BMC tools print for people, read as metrics.

Most name neither their machine nor the time. The file's name stands for the machine. In a loop, a
line with only a time, as `date` prints it, dates the readings that follow.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import ClassVar, NamedTuple

from wattkeep.ingest.formats.batch import Batch, ReadOptions
from wattkeep.ingest.formats.metrics.batching import Parsed, to_batches
from wattkeep.ingest.formats.metrics.json_stream import is_json
from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.formats.metrics.stamps import Stamps
from wattkeep.ingest.formats.tables.csv_lines import SEPARATORS, split_cells
from wattkeep.ingest.formats.tables.header import names_time
from wattkeep.ingest.formats.text import Text
from wattkeep.ingest.formats.time_cells import is_time_line
from wattkeep.schema.profiles import profiles

_WATTS = r"(\d+(?:\.\d+)? ?W|N/A)"


class Reading(NamedTuple):
    metric: str
    gpu: str | None
    field: str
    value: str


class Report(ABC):
    """Reads one tool's lines in turn."""

    TITLE: ClassVar[str]
    MARK: ClassVar[re.Pattern[str]]
    """Matches one of its first lines, and none of another format."""
    stamp: str | None = None
    """The time of the readings that it gives next, as written."""

    @abstractmethod
    def read(self, line: str) -> Iterable[Reading]: ...

    def finish(self) -> Iterable[Reading]:
        return ()


class _NvidiaQuery(Report):
    TITLE = "nvidia-smi -q"
    MARK = re.compile(r"=+NVSMI LOG=", re.IGNORECASE)
    _FIELDS: ClassVar = {
        "instantaneous_power_draw": "instant_power_draw",
        **{each: each for each in ("power_draw", "instant_power_draw", "average_power_draw")},
        **{each: each for each in ("power_limit", "current_power_limit", "enforced_power_limit")},
    }

    def __init__(self) -> None:
        self._indexes: dict[str, str] = {}
        self._gpu = self._section = ""

    def read(self, line: str) -> Iterable[Reading]:
        title, _, value = (each.strip() for each in line.partition(" : "))
        if found := re.fullmatch(r"GPU (\w{4,8}:\w\w:\w\w\.\w)", title, re.IGNORECASE):
            title, value = "gpu", found[1]
        return self._take(re.sub(r"\W+", "_", title.lower()), value)

    def _take(self, key: str, value: str) -> Iterator[Reading]:
        if key == "timestamp":
            self.stamp = value
        elif key == "gpu" and ":" in value:
            # GPUs are listed in the order of their indexes.
            self._gpu = self._indexes.setdefault(value, str(len(self._indexes)))
        elif not value:
            self._section = key
        # The memory and the module have sections of their own, with the same fields.
        elif key in self._FIELDS and self._section in ("power_readings", "gpu_power_readings"):
            yield Reading("nvidia_smi", self._gpu, self._FIELDS[key], value)


class _NvidiaXml(_NvidiaQuery):
    """A loop prints many documents, which no XML parser takes as one. Nothing here is expanded."""

    TITLE = "nvidia-smi -q -x"
    MARK = re.compile(r".*<nvidia_smi_log>")
    _ELEMENT = re.compile(r"""<(\w++)(?: id=["']([^"']*+)["'])?[^<>]*+>([^<]*+)(</)?""")

    def read(self, line: str) -> Iterable[Reading]:
        for tag, bus_id, text, closed in self._ELEMENT.findall(line):
            # A line that is cut short does not close its element.
            if closed or not text.strip():
                yield from self._take(tag, bus_id if tag == "gpu" else text.strip())


class _DcgmiDmon(Report):
    TITLE = "dcgmi dmon"
    MARK = re.compile(r"# ?Entity\b", re.IGNORECASE)

    def __init__(self) -> None:
        self._known = {title: x for each in profiles() for title, x in each.columns.items()}
        self._titles: list[str] = []

    def read(self, line: str) -> Iterable[Reading]:
        if header := self.MARK.match(line):
            self._titles = line[header.end() :].upper().split()
        kind, *cells = line.split() or [""]
        if kind.upper() == "GPU" and len(cells) == len(self._titles) + 1:
            for title, cell in zip(self._titles, cells[1:], strict=True):
                if title in self._known:
                    yield Reading(self._known[title], cells[0], "value", cell)


class _RocmSmi(Report):
    TITLE = "rocm-smi"
    MARK = re.compile(
        r"=+ ROCm System Management|GPU\[\d+\]\s*:|.*\bdevice\b.*Graphics Package Power",
        re.IGNORECASE,
    )
    _LISTED = re.compile(r"GPU\[(\d+)\]\s*: (.* Power \(W\)): (\S+)", re.IGNORECASE)
    # In the concise table, the draw follows the temperature. The other watts are the cap.
    _CONCISE = re.compile(
        rf"(\d+)\s.*?(?:\d°?C|N/A)\s+{_WATTS}\s.*\s\d+(?:\.\d+)?W\s", re.IGNORECASE
    )

    def __init__(self) -> None:
        self._header: list[str] = []
        self._separator = ","

    def read(self, line: str) -> Iterable[Reading]:
        if found := self._LISTED.fullmatch(line):
            yield Reading("rocm_smi", found[1], found[2], found[3])
        elif found := self._CONCISE.match(line):
            yield Reading("rocm_smi", found[1], "power", found[2].upper())
        elif "package power" in line.lower() and "device" in line.lower():
            self._separator = next((mark for mark in SEPARATORS if mark in line), ",")
            self._header = split_cells(line, self._separator)
        elif self._header and len(cells := split_cells(line, self._separator)) == len(self._header):
            row = dict(zip(map(str.lower, self._header), cells, strict=True))
            self.stamp = next((row[title] for title in row if names_time(title)), self.stamp)
            if card := re.fullmatch(r"(?:card)?(\d+)", row.get("device", ""), re.IGNORECASE):
                for title, cell in zip(self._header, cells, strict=True):
                    if "power" in title.lower():
                        yield Reading("rocm_smi", card[1], title, cell.replace(",", "."))


class _AmdSmi(Report):
    """`amd-smi monitor`, and `amd-smi metric`."""

    TITLE = "amd-smi"
    MARK = re.compile(
        r"(?:TIMESTAMP\s+)?GPU\s+(?:XCP\s+)?POWER\s+[A-Z_]{4}|GPU\s+(?:XCP\s+)?POWER$|GPU: \d+$"
    )
    _ROW = re.compile(rf"(?:(\d{{10}})\s+)?(\d+)\s+(?:(\d+)\s+)?{_WATTS}")
    _DRAW = re.compile(r"(?:(?:CURRENT_|AVERAGE_)?SOCKET|CURRENT)_POWER")

    def __init__(self) -> None:
        self._gpu = self._section = ""

    def read(self, line: str) -> Iterable[Reading]:
        key, colon, value = (each.strip() for each in line.partition(":"))
        # Each partition of a GPU has a row, and the first has its power.
        if (row := self._ROW.match(line)) and row[3] in (None, "0"):
            self.stamp = row[1] or self.stamp
            yield Reading("amd_smi", row[2], "power", row[4])
        elif key == "GPU":
            self._gpu = value
        elif key == "TIMESTAMP":
            self.stamp = value
        elif colon and not value:
            self._section = key
        # Under LIMIT, the same name is the cap.
        elif self._section == "POWER" and self._DRAW.fullmatch(key) and re.fullmatch(_WATTS, value):
            yield Reading("amd_smi", self._gpu, key.lower(), value)


class _Dcmi(Report):
    """`ipmitool dcmi power reading`, and FreeIPMI's. The time and the state follow the reading."""

    TITLE = "ipmitool dcmi"
    MARK = re.compile(
        r"(?:Instantaneous power reading|Current Power)\s*:\s*(\d+) Watts", re.IGNORECASE
    )
    _TIME = re.compile(
        r"(?:IPMI timestamp|Time Stamp)\s*:\s*(.*?)(?:\s*Sampling period.*)?", re.IGNORECASE
    )
    _STATE = re.compile(r"Power (?:reading state is|Measurement)\s*:\s*(.*)", re.IGNORECASE)

    def __init__(self) -> None:
        self._watts: str | None = None
        self._own_stamp: str | None = None

    def read(self, line: str) -> Iterable[Reading]:
        if found := self.MARK.match(line):
            yield from self.finish()
            self._watts = found[1]
        # A BMC's clock is often wrong, so the host's is better where there is one.
        elif (found := self._TIME.fullmatch(line)) and self.stamp == self._own_stamp:
            self.stamp = self._own_stamp = found[1]
        elif found := self._STATE.match(line):
            if self._watts and not found[1].lower().startswith("activ"):
                self._watts = "N/A"
            yield from self.finish()

    def finish(self) -> Iterable[Reading]:
        watts, self._watts = self._watts, None
        return [Reading("ipmi_dcmi", None, "power_consumption_watts", watts)] if watts else []


_REPORTS = _NvidiaQuery, _NvidiaXml, _DcgmiDmon, _RocmSmi, _AmdSmi, _Dcmi
_OPENING_LINES = 30
_LONGEST_LINE = 2000


def read_tool_report(text: Text, options: ReadOptions) -> Iterator[Batch] | None:
    opening = [line.strip()[:_LONGEST_LINE] for line in text.head[:_OPENING_LINES]]
    if is_json(opening):
        return None
    kind = next((each for each in _REPORTS if any(map(each.MARK.match, opening))), None)
    return None if kind is None else to_batches(text, options, _parts(text, kind(), options))


def _parts(text: Text, report: Report, options: ReadOptions) -> Iterator[Parsed]:
    stamps = Stamps(text.source, "timestamp", options)

    def add(parsed: Parsed, line: int, readings: Iterable[Reading]) -> None:
        for name, gpu, field, value in readings:
            if report.stamp:
                stamps.add(parsed, report.stamp)
            tags = {"host": text.label} | ({"gpu": gpu} if gpu else {})
            parsed.add(line, Metric(name, tags, {field: value}, None))

    number, assumed = 1, {"format": report.TITLE, "device": "the file's name, and the GPU"}
    for chunk in chain(text.chunks(), [None]):
        parsed = Parsed(assumed=dict(assumed))
        lines = chunk.data.decode().split("\n")[:-1] if chunk else []
        for number, line in enumerate(map(str.strip, lines), chunk.first_line if chunk else 0):
            if is_time_line(line):
                report.stamp = line
            elif len(line) <= _LONGEST_LINE or isinstance(report, _NvidiaXml):
                add(parsed, number, report.read(line))
        add(parsed, number, () if chunk else report.finish())
        stamps.apply(parsed)
        yield parsed
