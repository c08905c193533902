"""The series of power and energy in one input, and the devices that they measure."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from wattkeep.ingest.formats.batch import Labels, ReadOptions
from wattkeep.ingest.formats.metrics.parsing import Metric, as_text
from wattkeep.ingest.formats.metrics.redfish import REDFISH
from wattkeep.ingest.formats.tables.power_cells import flag_unit
from wattkeep.ingest.mapping.guessing.device_names import is_of_a_job, labels_of
from wattkeep.ingest.mapping.guessing.power_fields import (
    PowerField,
    label_of,
    locate,
    power_fields,
    sensor_of,
)
from wattkeep.ingest.mapping.guessing.scales import scale_of
from wattkeep.ingest.mapping.guessing.vocabulary import (
    DOUBTFUL_UNIT,
    Meaning,
    PowerLevel,
    is_about_power,
    is_limit,
)
from wattkeep.ingest.mapping.limits import power_limit_w
from wattkeep.ingest.mapping.ports import port_fields
from wattkeep.ingest.mapping.rules import is_later_partition
from wattkeep.ingest.mapping.subjects import (
    EQUIPMENT_TAGS,
    JOB_TAGS,
    MIG_TAG,
    Subject,
    host_of,
    subject_of,
)
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.names import first_few

_MOST_REMEMBERED = 200_000
_MOST_NAMES = 1000
_LISTED = 8
_LOOPBACK = ("localhost", "127.0.0.1")
"""Every machine goes by these, so they name none."""
_NUMBERED = re.compile(r"[A-Za-z]+[-_]?\d+")


@dataclass(frozen=True, eq=False)
class Series:
    """One field of one device."""

    device: str
    """Empty if the tags of --device-column are missing."""
    place: str
    """The device as the vocabulary names it, whatever --device-column says."""
    machine: str
    key: str
    label: str
    meaning: Meaning
    reference: bool
    labels: Labels
    field_of: tuple[str, str]
    """Its metric's name, and `label`."""


class MetricShape(NamedTuple):
    """What all metrics with the same name, tags and field names have in common."""

    series: tuple[Series, ...]
    source: tuple[str, Subject]
    """Metrics from one source show that it still reports."""
    is_slice: bool
    has_limit: bool
    has_ports: bool


class Catalogue:
    def __init__(self, source: str, label: str, options: ReadOptions) -> None:
        self._source, self._label, self._options = source, label, options
        self._unit = flag_unit(options)
        self._device_tags = [t.strip() for t in (options.device_column or "").split(",") if t]
        self._shapes: dict[object, MetricShape] = {}
        self._series: dict[object, Series] = {}
        self._first_tags: dict[Series, dict[str, str]] = {}
        self._labels: dict[str, None] = {}
        self._tags: dict[str, None] = {}
        self._telling_tags: dict[str, None] = {}
        self._kinds: set[str] = set()
        self.limits_w: dict[Subject, float] = {}
        self.names_machines = False
        self.descriptions: dict[str, str] = {}
        """By metric, from its HELP line."""

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if self._telling_tags:
            notes.append(
                f"Series that differ in {listed(list(self._telling_tags))} count as one device. "
                "If they are several, name the tags with --device-column."
            )
        if len(self._kinds) > 1:
            kinds = [kind or "host" for kind in ("", *EQUIPMENT_TAGS) if kind in self._kinds]
            notes.append(
                f"There are readings by {' and by '.join(kinds)}. If one includes the other, "
                "only --site keeps it from counting twice."
            )
        if self.limits_w:
            low_w, high_w = min(self.limits_w.values()), max(self.limits_w.values())
            span = f"{low_w:g} W" if low_w == high_w else f"{low_w:g} to {high_w:g} W"
            notes.append(f"The power limit that the devices report is {span}.")
        return tuple(notes)

    def shape_of(self, line: int, metric: Metric) -> MetricShape:
        device = self._named_device(metric) if self._device_tags else None
        key = (metric.name, tuple(metric.tags.items()), tuple(metric.fields), device)
        shape = self._shapes.get(key)
        if shape is None:
            if len(self._shapes) > _MOST_REMEMBERED:
                self._shapes.clear()
            shape = self._shapes[key] = self._study(line, metric, device)
        if shape.has_limit and (limit_w := power_limit_w(metric)):
            self.limits_w[shape.source[1]] = limit_w
        return shape

    def lack(self) -> str | None:
        """What the input so far lacks, as a cause and a remedy."""
        found = list(self._series.values())
        labels, named = list(self._labels), self._options.power_column
        if not any(not series.reference for series in found):
            if named:
                return f"--power-column: {unknown('field', named, labels)}"
            if near := [label for label in labels if is_about_power(label)]:
                return (
                    f"there is no power field, only {listed(near)}; "
                    "to read one of them as the power drawn, name it with --power-column"
                )
            among = f" among {listed(labels)}" if labels else ""
            return f"there is no power field{among}; collect one, or name it with --power-column"
        if not any(series.device for series in found):
            tag = next((t for t in self._device_tags if t not in self._tags), self._device_tags[0])
            return f"--device-column: {unknown('tag', tag, self._tags)}"
        reference = self._options.reference_column
        if reference and not any(series.reference for series in found):
            return f"--reference-column: {unknown('field', reference, labels)}"
        return None

    def _named_device(self, metric: Metric) -> str:
        cells = {key.lower(): v for key, v in (*metric.fields.items(), *metric.tags.items())}
        parts = [as_text(cells.get(tag.lower())) for tag in self._device_tags]
        return "/".join(parts) if all(parts) else ""

    def _study(self, line: int, metric: Metric, device: str | None) -> MetricShape:
        subject, sensor = subject_of(metric), sensor_of(metric)
        labels = [label_of(metric.name, sensor, key) for key in metric.fields]
        if len(self._labels) < _MOST_NAMES:
            self._labels |= dict.fromkeys(labels)
        if subject.machine in _LOOPBACK:
            subject = subject._replace(machine="")
        reference = self._options.reference_column
        meters = power_fields(metric, reference) if reference else ()
        fields = (
            () if is_later_partition(metric) else power_fields(metric, self._options.power_column)
        )
        fields = tuple(f for f in fields if all(f.key != meter.key for meter in meters))
        if subject.machine and metric.name.startswith("node_") and not host_of(metric):
            # All of one node_exporter's sensors are in one machine, though it does not say which.
            subject = subject._replace(machine=f"{self._label}/{subject.machine}")
        if fields:
            self._kinds.add(subject.kind)
            self.names_machines |= bool(subject.machine)
            if len(self._tags) < _MOST_NAMES:
                self._tags |= dict.fromkeys(metric.tags)
        subject = subject._replace(machine=subject.machine or self._untagged(metric))
        series = tuple(
            self._enter(line, metric, subject, field, device, field in meters)
            for field in (*fields, *meters)
        )
        # An exporter's metrics share their first word, as in DCGM_FI_DEV_GPU_TEMP.
        source = (metric.name.partition("_")[0], subject)
        return MetricShape(
            series,
            source,
            bool(metric.tags.get(MIG_TAG)),
            any(map(is_limit, labels)),
            bool(port_fields(metric)),
        )

    def _untagged(self, metric: Metric) -> str:
        """A measurement such as `rack7` is a device. Failing that, the file is."""
        return metric.name if _NUMBERED.fullmatch(metric.name) else self._label

    def _enter(
        self,
        line: int,
        metric: Metric,
        subject: Subject,
        field: PowerField,
        device: str | None,
        reference: bool,
    ) -> Series:
        place, meaning = locate(subject, field.meaning)
        if meaning.unit == DOUBTFUL_UNIT and self._unit not in ("mW", "MW"):
            raise InputError(
                f'{self._source}:{line}: "{field.label}" could be in milliwatts or megawatts; '
                "pass --unit mW or --unit MW"
            )
        if self._unit and not meaning.is_energy:
            meaning = replace(meaning, unit=self._unit)
        try:
            stated = scale_of(field.label, self.descriptions.get(metric.name, ""), self._options)
        except ValueError as error:
            raise InputError(f"{self._source}:{line}: {error}") from None
        if stated and not meaning.is_energy:
            meaning = replace(meaning, unit=stated.unit, scale=stated.factor)
        if metric.name == REDFISH and meaning.level is PowerLevel.TOTAL:
            # Its parts may be in other files, and by this name the trace looks for them.
            place += "/total"
        labels = labels_of(metric, place) if device is None else ()
        device = place if device is None else device
        new = Series(
            device,
            place,
            subject.machine,
            field.key,
            field.label,
            meaning,
            reference,
            labels,
            (metric.name, field.label),
        )
        series = self._series.setdefault((device, place, metric.name, field, labels), new)
        # In a flat object, a number in quotes is a tag too.
        tags = {
            key: value
            for key, value in metric.tags.items()
            if key not in JOB_TAGS and key != field.key and (metric.name or not value[:1].isdigit())
        }
        first = self._first_tags.setdefault(series, tags)
        if not self._device_tags and len(self._telling_tags) < _LISTED:
            differing = (key for key, value in tags.items() if first.get(key, value) != value)
            self._telling_tags |= {key: None for key in differing if not is_of_a_job(key)}
        return series


def listed(names: list[str]) -> str:
    quoted = first_few([f'"{name[:80]}"' for name in names], _LISTED)
    return quoted.encode(errors="replace").decode()
