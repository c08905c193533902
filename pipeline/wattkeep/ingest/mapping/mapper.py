"""What each field of a series means. It is worked out once, and then looked up.

A field is read by the first of these that knows it:
1. the deployment's rules;
2. a profile of an exporter of GPUs, or of ports;
3. the plain forms, whose every word is on a list.
"""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.mapping import cooling, limits, ports, subjects, values
from wattkeep.ingest.mapping.channels import Channels, CounterField
from wattkeep.ingest.mapping.devices import Devices
from wattkeep.ingest.mapping.draws import draws
from wattkeep.ingest.mapping.guessing import power_fields as power
from wattkeep.ingest.mapping.guessing.vocabulary import (
    PowerLevel,
)
from wattkeep.ingest.mapping.plain_forms import (
    is_listed_current,
    is_listed_limit,
    line_of,
    part_tags,
)
from wattkeep.ingest.mapping.power_series import CHANNEL_BITS
from wattkeep.ingest.mapping.routing import (
    STATE_TAGS,
    FieldRoute,
    MappedSeries,
    Routing,
    field_label,
)
from wattkeep.ingest.mapping.rules import (
    exporter_of,
    fill_tags,
    gpu_rule,
    is_later_partition,
    match_rules,
)
from wattkeep.ingest.mapping.subjects import Subject
from wattkeep.model.names import printable
from wattkeep.model.topology.cooling import Gauge
from wattkeep.model.topology.site import Site
from wattkeep.model.units import WATTS_PER_UNIT
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.deployment.gateway import TAG, Reads, Rule
from wattkeep.schema.documents import Problem
from wattkeep.schema.profiles import ProfileRule

_MAX_SERIES = 2_000_000
# Each new job brings new series, for ever. A GPU has some dozens at a time.
_JOB_SERIES, _JOB_SERIES_PER_GPU = 50_000, 64
_MAX_UNLISTED = 100
_OF_THE_TREE = (PowerLevel.TOTAL, PowerLevel.PSU_INPUT)
_NVML_MASK = "clocks_event_reasons"
_POWERS = (Reads.POWER, Reads.GPU_POWER)
_PSU_STATE_FIELDS = ("ok", "status", "state", "health")
# Collectors of these report loopbacks, bridges and management ports unless told otherwise.
_OF_EVERY_INTERFACE = re.compile(r"net|node_(?:network|ethtool)_.*|host_port")
_VIRTUAL = re.compile(
    r"lo|(?:veth|docker|br-|cali|cni|cilium|flannel|kube-|lxc|tap|tun|virbr|vnet).*"
)


class Mapper:
    def __init__(self, site: Site, channels: Channels, config: GatewayConfig) -> None:
        self._channels, self._job_tag = channels, config.jobs.label
        self.devices = Devices(site, channels, config.names)
        self._routing, self._rules = Routing(self.devices, channels), config.rules
        self._recognisers = [self._recognise_port, self._recognise]
        if self.devices.takes_currents:
            self._recognisers.append(self._recognise_current)
        self._series: dict[tuple[object, ...], MappedSeries] = {}
        self._powered: dict[tuple[object, ...], tuple[int, ...]] = {}
        """By name and tags alone, so that it outlasts the power field."""
        self._of_jobs: deque[tuple[tuple[object, ...], int]] = deque()
        """The keys of those with a job's label, oldest first, each with its count of fields."""
        self._most_of_jobs = max(_JOB_SERIES, _JOB_SERIES_PER_GPU * site.gpus)
        self.era = 0
        """How often it has forgotten all series."""
        self.unlisted: dict[str, str] = {}
        """Fields that look like the power of a device, and are on no list. Each with one device."""

    def series(self, metric: Metric) -> MappedSeries:
        found = self._series.get(key := series_key(metric))
        if found is None:
            if len(self._series) >= _MAX_SERIES:
                self._series.clear()
                self._powered.clear()
                self._of_jobs.clear()
                self.era += 1
            found = self._series[key] = self._work_out(metric)
            if found.job:
                self._of_jobs.append((key, len(metric.fields)))
            if len(self._of_jobs) > self._most_of_jobs:
                oldest, fields = self._of_jobs.popleft()
                del self._series[oldest]
                self._powered.pop(oldest[: len(oldest) - fields], None)
        return found

    @property
    def series_known(self) -> int:
        return len(self._series)

    def known(self, metric: Metric) -> MappedSeries | None:
        """Only if it has been worked out, since that gives GPUs their numbers."""
        return self._series.get(series_key(metric))

    def problems(self) -> Iterator[Problem]:
        """The rules that name one fixed device, which the site does not have."""
        for i, rule in enumerate(self._rules):
            if rule.device and rule.reads is not Reads.NOTHING and not TAG.search(rule.device):
                try:
                    self._follow(
                        MappedSeries(), Metric("", {}, {}, None), rule.field, rule, rule.device
                    )
                except ValueError as error:
                    yield ("gateway", "rules", i, "device"), str(error)

    def _work_out(self, metric: Metric) -> MappedSeries:
        self._channels.series.is_used = True
        series, others = MappedSeries(), {}
        rules = match_rules(self._rules, metric) if self._rules else {}
        if not rules and is_later_partition(metric):
            return series
        machine, part, _ = subject = subjects.subject_of(metric)
        gpu = self.devices.rename(f"{machine}/{part}") if part.startswith("gpu") else None
        for key, value in metric.fields.items():
            try:
                if rule := rules.get(key):
                    if rule.device and rule.reads is not Reads.NOTHING:
                        self._follow(series, metric, key, rule, fill_tags(rule.device, metric))
                elif metric.name == cooling.COOLING_METRIC:
                    self._routing.add_own_cooling(series, metric, key)
                elif gpu and (known := gpu_rule(metric.name, field_label(metric, key))):
                    is_ruled = any(each.reads in _POWERS for each in rules.values())
                    if not (is_ruled and known.reads is Reads.GPU_POWER):
                        self._follow_profile(series, metric, key, known, gpu)
                else:
                    others[key] = value
            except ValueError as error:
                series.refusal = str(error)
        if gpu and len(rules) < len(metric.fields):
            self._expect_power(series, metric, gpu)
        rest = metric if len(others) == len(metric.fields) else metric._replace(fields=others)
        for recognise in self._recognisers if others else ():
            try:
                recognise(series, rest, subject)
            except ValueError as error:
                series.refusal = str(error)
        label = metric.tags.get(self._job_tag) if self._job_tag else subjects.job_label(metric)
        series.job = printable(label or "").strip()
        identity = (metric.name, *metric.tags.items())
        alive, routes = self._channels.alive, series.routes
        if powered := tuple(alive[each.channel & CHANNEL_BITS] for each in routes if each.is_power):
            self._powered[identity] = powered
        series.alive = self._powered.get(identity, series.alive)
        return series

    def _follow(
        self, series: MappedSeries, metric: Metric, key: str, rule: Rule, given: str
    ) -> None:
        channels, devices = self._channels, self.devices
        name, factor = devices.rename(given), WATTS_PER_UNIT.get(rule.unit, 1) * rule.scale
        match rule.reads:
            case reads if gauge := cooling.GAUGES.get(reads):
                channel = devices.cooling(gauge, name)
                series.routes.append(FieldRoute(key, channel, cooling.reading(gauge, rule.unit)))
            case Reads.GPU_TEMPERATURE:
                devices.must_have(Gauge.DIE)
                self._routing.add_temperature(series, key, name, rule.unit)
            case Reads.POWER:
                self._routing.add_sensor(series, metric, key, name, factor, rule)
            case Reads.CURRENT:
                if not (sensor := devices.find_current(name, line_of(metric.tags))):
                    raise ValueError(
                        f'"{name[:200]}" takes no current; give it `voltage` and `phases` in the '
                        f'site, and with three phases name a line, like "{name[:200]}/L1"'
                    )
                self._routing.add_current(
                    series, metric, key, sensor, rule.scale / (1000 if rule.unit == "mA" else 1)
                )
            case Reads.PSU_STATE:
                series.routes.append(FieldRoute(key, devices.psu_state(name), values.psu_state))
            case Reads.GPU_POWER:
                self._routing.add_gpu_power(series, metric, key, name, factor)
            case Reads.GPU_LIMIT:
                self._routing.add_limit(series, key, name, factor)
            case Reads.GPU_THROTTLE:
                spelt = key if values.reasons_in("", key) else _NVML_MASK
                self._routing.add_reasons(series, key, name, "", spelt)
            case Reads.PORT_STATE:
                channel = channels.port_state[devices.port(name)]
                series.routes.append(FieldRoute(key, channel, ports.port_state))
            case _:
                port, label = devices.port(name), power.label_of(metric.name, "", key)
                block = channels.counter(CounterField(label, ports.COUNTERS[rule.reads], rule.bits))
                series.routes.append(FieldRoute(key, block[port], ports.total))

    def _follow_profile(
        self, series: MappedSeries, metric: Metric, key: str, rule: ProfileRule, gpu: str
    ) -> None:
        factor, first = WATTS_PER_UNIT.get(rule.unit, 1) * rule.scale, len(series.routes)
        if rule.reads is Reads.GPU_POWER:
            self._routing.add_gpu_power(series, metric, key, gpu, factor, rule.spare)
        elif rule.reads is Reads.GPU_LIMIT:
            self._routing.add_limit(series, key, gpu, factor)
        elif rule.reads is Reads.GPU_THROTTLE:
            self._routing.add_reasons(series, key, gpu, "", _NVML_MASK)
        elif self.devices.has(Gauge.DIE):
            # An unknown GPU is already rejected by its power field; do not report it twice.
            with suppress(ValueError):
                self._routing.add_temperature(series, key, gpu, rule.unit)
        if rule.zero_is_absent:
            series.routes[first:] = (
                each._replace(convert=values.unless_zero(each.convert))
                for each in series.routes[first:]
            )

    def _expect_power(self, series: MappedSeries, metric: Metric, gpu: str) -> None:
        """Any metric of a known exporter shows that the GPU's power should be coming too."""
        if exporter := exporter_of(metric.name):
            with suppress(ValueError):
                channel = self._channels.gpu_power[self.devices.gpu(gpu)]
                series.alive = (self._channels.alive[channel],)
                if channel not in self._channels.names:
                    self._channels.describe(channel, gpu, exporter.rules[0].fields[0])

    def _recognise_port(self, series: MappedSeries, metric: Metric, _: Subject) -> None:
        if not (fields := [each for each in ports.port_fields(metric) if not each.meaning.aside]):
            return
        channels, (machine, own_name) = self._channels, ports.port_of(metric)
        if not (channels.ports and own_name) or _VIRTUAL.fullmatch(own_name):
            return
        try:
            name = self.devices.rename("/".join(filter(None, (machine, own_name))))
            port = self.devices.port(name)
        except ValueError:
            if _OF_EVERY_INTERFACE.fullmatch(metric.name):
                return
            raise
        for key, label, meaning in fields:
            block = channels.port_state
            if meaning.counter is not None:
                block = channels.counter(CounterField(label, meaning.counter, meaning.bits))
            series.routes.append(FieldRoute(key, block[port], meaning.convert))

    def _recognise(self, series: MappedSeries, metric: Metric, subject: Subject) -> None:
        """A tag like `outlet` may name the device, or else a part of what the others name."""
        if not (parts := part_tags(metric.tags)):
            self._recognise_as(series, metric, metric, subject)
            return
        with suppress(ValueError):
            self._recognise_as(series, metric, metric, subject)
        if not series.routes:
            rest = {tag: value for tag, value in metric.tags.items() if tag not in parts}
            naming = metric._replace(tags=rest)
            self._recognise_as(series, metric, naming, subjects.subject_of(naming))

    def _recognise_as(
        self, series: MappedSeries, metric: Metric, naming: Metric, subject: Subject
    ) -> None:
        devices, (machine, part, _) = self.devices, subject
        is_gpu, named = part.startswith("gpu"), devices.rename(f"{machine}/{part}")
        psu = named if part.startswith("psu") else None
        ruled = series.routes and any(each.is_power for each in series.routes)
        for draw in () if ruled else draws(naming, part):
            if draw.factor is None:
                raise ValueError(f'"{draw.label}" could be in mW or MW; give it a rule with a unit')
            name = named
            if not (is_gpu and machine):
                given = "/".join(filter(None, (machine, part or draw.part)))
                name = devices.without_collector(devices.rename(given))
            if not draw.is_listed:
                self._note_unlisted(draw.label, name)
            elif is_gpu:
                self._routing.add_gpu_power(series, metric, draw.key, name, draw.factor)
            # A server's own meter and PSUs are no part of the tree.
            elif draw.level in _OF_THE_TREE and not devices.is_host(name):
                self._routing.add_sensor(series, metric, draw.key, name, draw.factor)
                psu = name if draw.level is PowerLevel.PSU_INPUT else psu
        if is_gpu:
            self._recognise_gpu(series, metric, named)
        elif psu is not None and not devices.is_host(psu):
            self._recognise_psu_state(series, metric, psu)

    def _recognise_current(self, series: MappedSeries, metric: Metric, _: Subject) -> None:
        parts, line = part_tags(metric.tags), line_of(metric.tags)
        rest = metric._replace(tags={k: v for k, v in metric.tags.items() if k not in parts})
        name = self.devices.rename(subjects.subject_of(rest).machine)
        sensor = self.devices.find_current(self.devices.without_collector(name), line)
        for key in metric.fields if sensor and (line or not parts) else ():
            if sensor and is_listed_current(field_label(metric, key)):
                self._routing.add_current(series, metric, key, sensor, 1)

    def _note_unlisted(self, label: str, device: str) -> None:
        if len(self.unlisted) < _MAX_UNLISTED and self.devices.is_measured(device):
            self.unlisted.setdefault(label[:200], device)

    def _recognise_psu_state(self, series: MappedSeries, metric: Metric, name: str) -> None:
        if key := next((key for key in _PSU_STATE_FIELDS if key in metric.fields), None):
            series.routes.append(FieldRoute(key, self.devices.psu_state(name), values.psu_state))
        # Telegraf's redfish input gives the state in tags.
        elif said := [metric.tags[tag] for tag in STATE_TAGS if tag in metric.tags]:
            with suppress(ValueError):
                state = min((s for s in map(values.psu_state, said) if s is not None), default=None)
                channel = self.devices.psu_state(name)
                series.routes.append(
                    FieldRoute(next(iter(metric.fields)), channel, lambda _: state)
                )

    def _recognise_gpu(self, series: MappedSeries, metric: Metric, name: str) -> None:
        for key, factor in _limits_and_reasons(metric.name, tuple(metric.fields)):
            if factor:
                self._routing.add_limit(series, key, name, factor)
            self._routing.add_reasons(series, key, name, metric.name, key)


def series_key(metric: Metric) -> tuple[object, ...]:
    return metric.name, *metric.tags.items(), *metric.fields


@lru_cache(maxsize=4096)
def _limits_and_reasons(name: str, keys: tuple[str, ...]) -> list[tuple[str, float | None]]:
    """A GPU's fields that are either, each with its watts per unit if it is a limit."""
    found = []
    for key in keys:
        is_listed = is_listed_limit(power.label_of(name, "", key))
        factor = limits.power_limit_w(Metric(name, {}, {key: 1.0}, None)) if is_listed else None
        if factor or values.reasons_in(name, key):
            found.append((key, factor))
    return found
