"""Reads a saved file's metrics as the gateway would. Only what is left over is guessed at.

With a site, that is the gateway's own `Mapper`. Without one, only the deployment's rules apply, and
each device that they name becomes one of the trace.
"""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

from wattkeep.ingest.formats.batch import Channel, ReadOptions, SeriesField
from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.mapping.channels import Channels
from wattkeep.ingest.mapping.mapper import Mapper, series_key
from wattkeep.ingest.mapping.power_series import CHANNEL_BITS
from wattkeep.ingest.mapping.routing import series_label
from wattkeep.ingest.mapping.rules import fill_tags, match_rules
from wattkeep.ingest.mapping.subjects import subject_of
from wattkeep.ingest.mapping.values import Convert, Watts
from wattkeep.model.topology.site import Site
from wattkeep.model.units import WATTS_PER_UNIT
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.deployment.gateway import Reads

_MOST_PLANS = 200_000


class Step(NamedTuple):
    """How one field gives one reading."""

    key: str
    channel: Channel
    convert: Convert
    is_power: bool


class Plan(NamedTuple):
    """How all the metrics of one series are read."""

    steps: tuple[Step, ...]
    alive: tuple[Channel, ...]
    """The channels that get a sign of life when it gives no power."""
    ruled: frozenset[str]
    """The fields that a rule matches, which are never guessed at."""
    machine: str
    """What the usual tags name, for telling whether a guess would count a watt twice."""
    refusal: str
    is_gpu: bool = False

    @property
    def has_power(self) -> bool:
        return any(step.is_power for step in self.steps)


class FileMapping:
    def __init__(self, site: Site | None, config: GatewayConfig) -> None:
        self._config, self._plans = config, dict[Hashable, Plan]()
        self._channels = site and Channels(site)
        self._mapper = site and self._channels and Mapper(site, self._channels, config)
        self._others: dict[int, Channel] = {}

    def plan(self, metric: Metric) -> Plan:
        if (plan := self._plans.get(key := series_key(metric))) is None:
            if len(self._plans) > _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[key] = self._by_site(metric) or self._by_rules(metric)
        return plan

    def _by_site(self, metric: Metric) -> Plan | None:
        if not (self._mapper and self._channels):
            return None
        series, steps, seen = self._mapper.series(metric), [], Counter[str]()
        identity = metric.name, tuple(metric.tags.items()), tuple(metric.fields)
        for key, number, convert, is_power in series.routes:
            name = self._channels.names[number & CHANNEL_BITS] if is_power else ""
            channel = Channel(name, series=SeriesField(*identity, key, seen[key]))
            # Each series of power is kept apart, to be merged in the framer.
            channel = channel if is_power else self._others.setdefault(number, channel)
            steps.append(Step(key, channel, convert, is_power))
            seen[key] += 1
        alive = tuple(
            self._others.setdefault(number, Channel("", series=SeriesField(*identity, None, nth)))
            for nth, number in enumerate(series.alive)
        )
        ruled = frozenset(match_rules(self._config.rules, metric))
        machine = self._mapper.devices.rename(subject_of(metric).machine)
        return Plan(tuple(steps), alive, ruled, machine, series.refusal, series.gpu is not None)

    def _by_rules(self, metric: Metric) -> Plan:
        rules, names = match_rules(self._config.rules, metric), self._config.names
        steps, alive, refusal = [], [], ""
        for key, rule in rules.items():
            if rule.device and rule.reads in (Reads.POWER, Reads.GPU_POWER):
                try:
                    name = names.get(given := fill_tags(rule.device, metric), given)
                except ValueError as error:
                    refusal = str(error)
                    continue
                # The devices of a trace add up, and so do these parts.
                name += f"/{series_label(metric, key)}" if rule.parts else ""
                watts = Watts(name, WATTS_PER_UNIT[rule.unit], math.inf)
                steps.append(Step(key, Channel(name), watts, True))
                alive.append(Channel(name, lacks=key))
        machine = subject_of(metric).machine
        return Plan((*steps,), (*alive,), frozenset(rules), names.get(machine, machine), refusal)


def with_mapping(options: ReadOptions, site: Site | None, config: GatewayConfig) -> ReadOptions:
    """A flag that says what to read, or in which unit, overrides the mapping."""
    flags = options.power_column, options.device_column, options.reference_column, options.unit
    if any(flags) or options.scale or options.energy or not (site or config.rules):
        return options
    return replace(options, mapping=FileMapping(site, config))
