"""Routes from the fields of a series to channels, once it is known what each field means."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.mapping import cooling, values
from wattkeep.ingest.mapping.channels import Channels
from wattkeep.ingest.mapping.devices import Devices
from wattkeep.ingest.mapping.guessing import power_fields as power
from wattkeep.ingest.mapping.plain_forms import (
    line_of,
    part_tags,
    total_of,
)
from wattkeep.ingest.mapping.power_series import WHOLE, Total
from wattkeep.ingest.mapping.rules import fill_tags
from wattkeep.model.errors import unknown
from wattkeep.model.messages.frames import Throttle
from wattkeep.model.names import printable
from wattkeep.model.topology.cooling import Gauge
from wattkeep.schema.deployment.gateway import TAG, Rule

# Telegraf's redfish input puts a PSU's state in tags, and a change of it is no new series.
STATE_TAGS = ("state", "health")
_MOST_GPU_W = 20_000.0
# Far past what any breaker lets through, and far short of a mistake in the unit.
_MOST_RATINGS = 20
_STAND_IN = Total("stand-in", is_spare=True)


class FieldRoute(NamedTuple):
    field: str
    channel: int
    convert: values.Convert
    is_power: bool = False


@dataclass(slots=True)
class MappedSeries:
    routes: list[FieldRoute] = field(default_factory=list)
    alive: tuple[int, ...] = ()
    """The channels that note a sign of life, when the series speaks and gives no power."""
    gpu: int | None = None
    job: str = ""
    refusal: str = ""
    """Why some field cannot be used."""


class Routing:
    """Each method adds to a series the routes of one field. Raises ValueError."""

    def __init__(self, devices: Devices, channels: Channels) -> None:
        self._devices, self._channels = devices, channels

    def add_sensor(
        self,
        series: MappedSeries,
        metric: Metric,
        key: str,
        name: str,
        factor: float,
        rule: Rule | None = None,
    ) -> None:
        channel = self._devices.sensor(name)
        # Listed fields of one metric, such as watts and kilowatts, are copies in one series.
        label = series_label(metric, key if rule else "")
        naming = TAG.findall(rule.device or "") if rule else ()
        parts = {tag: value for tag, value in part_tags(metric.tags).items() if tag not in naming}
        part: Hashable
        if rule and rule.parts:
            total, part = Total("rule", rule.parts, is_exact=True), label
        elif parts and not self._devices.is_psu(channel):
            total, part = total_of(parts, self._devices.is_rack(name)), tuple(parts.values())
        else:
            total, part = WHOLE, None
        self._route(series, metric, key, name, factor, label, total, part)
        # The watts of a line stand in for its current.
        if (line := self._devices.find_current(name, line_of(parts))) and line != name:
            self._route(series, metric, key, line, factor, label, _STAND_IN)

    def _route(
        self,
        series: MappedSeries,
        metric: Metric,
        key: str,
        name: str,
        factor: float,
        label: str,
        total: Total,
        part: Hashable = None,
    ) -> None:
        channel = self._devices.sensor(name)
        most_w = _MOST_RATINGS * self._devices.rating_w.item(channel)
        self._channels.describe(channel, name, field_label(metric, key))
        # `problems` tries each rule on an empty metric, which is no series.
        if metric.fields:
            channel = self._channels.series.of_sensor(channel, label, total, part)
        series.routes.append(FieldRoute(key, channel, values.Watts(name, factor, most_w), True))

    def add_gpu_power(
        self,
        series: MappedSeries,
        metric: Metric,
        key: str,
        name: str,
        factor: float,
        is_spare: bool = False,
    ) -> None:
        series.gpu, label = self._devices.gpu(name), field_label(metric, key)
        channel = self._channels.gpu_power[series.gpu]
        self._channels.describe(channel, name, label)
        if metric.fields:
            identity = metric.name, frozenset(metric.tags.items()), is_spare
            channel = self._channels.series.of_gpu(channel, identity, is_spare)
        series.routes.append(
            FieldRoute(key, channel, values.Watts(name, factor, _MOST_GPU_W), True)
        )

    def add_temperature(self, series: MappedSeries, key: str, name: str, unit: str) -> None:
        channel = self._channels.gpu_temperature[self._devices.gpu(name)]
        series.routes.append(FieldRoute(key, channel, cooling.reading(Gauge.DIE, unit)))

    def add_own_cooling(self, series: MappedSeries, metric: Metric, key: str) -> None:
        if key not in tuple(Gauge):
            raise ValueError(f"{metric.name}: {unknown('field', key[:100], list(Gauge))}")
        gauge, name = Gauge(key), self._devices.rename(fill_tags("{device}", metric))
        series.routes.append(
            FieldRoute(key, self._devices.cooling(gauge, name), cooling.reading(gauge))
        )

    def add_limit(self, series: MappedSeries, key: str, name: str, factor: float) -> None:
        channel = self._channels.gpu_limit[self._devices.gpu(name)]
        series.routes.append(FieldRoute(key, channel, values.Watts(name, factor, _MOST_GPU_W)))

    def add_reasons(
        self, series: MappedSeries, key: str, name: str, metric: str, spelt: str
    ) -> None:
        told, block = values.reasons_in(metric, spelt), self._channels.gpu_throttle
        for row, reason in enumerate(Throttle) if told else ():
            if reason in told:
                channel = block[row * len(self._channels.gpu_power) + self._devices.gpu(name)]
                series.routes.append(FieldRoute(key, channel, values.reason(metric, spelt, reason)))

    def add_current(
        self, series: MappedSeries, metric: Metric, key: str, name: str, a_per_unit: float
    ) -> None:
        """On a device with one line, it stands in for the watts while those are missing."""
        channel = self._devices.sensor(name)
        total = WHOLE if self._devices.is_line(channel) else _STAND_IN
        factor = a_per_unit * self._devices.w_per_a.item(channel)
        self._route(series, metric, key, name, factor, series_label(metric, key), total)


def series_label(metric: Metric, key: str) -> str:
    """As line protocol would begin."""
    tags = (f"{tag}={value}" for tag, value in sorted(metric.tags.items()) if tag not in STATE_TAGS)
    return printable(f"{','.join(filter(None, (metric.name, *tags)))} {key}".strip())


def field_label(metric: Metric, key: str) -> str:
    return power.label_of(metric.name, power.sensor_of(metric), key)
