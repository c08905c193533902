"""Finds the rule that reads a field: the deployment's own, or else a profile's."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.schema.deployment.gateway import TAG, Reads, Rule
from wattkeep.schema.profiles import Profile, ProfileRule, profiles

_OF_GPUS = (Reads.GPU_POWER, Reads.GPU_LIMIT, Reads.GPU_THROTTLE, Reads.GPU_TEMPERATURE)


def match_rules(rules: Sequence[Rule], metric: Metric) -> dict[str, Rule]:
    """For each field that has one, the first of a deployment's rules that matches it."""
    selected = [rule for rule in rules if _selects(rule, metric)]
    return {
        key: rule
        for key in metric.fields
        if (rule := next((each for each in selected if fnmatchcase(key, each.field)), None))
    }


def _selects(rule: Rule, metric: Metric) -> bool:
    return fnmatchcase(metric.name, rule.metric) and all(
        tag in metric.tags and fnmatchcase(metric.tags[tag], pattern)
        for tag, pattern in rule.where.items()
    )


def fill_tags(template: str, metric: Metric) -> str:
    """A rule's device, with the metric's tags in place of its braces. Raises ValueError."""
    try:
        return TAG.sub(lambda tag: metric.tags[tag[1]], template)
    except KeyError as error:
        raise ValueError(
            f'"{metric.name[:100]}" has no tag {error}, which the device "{template}" needs'
        ) from None


def gpu_rule(metric_name: str, field: str) -> ProfileRule | None:
    """The rule of a profile for this field of a GPU."""
    rule = _gpu_rules().get(field.lower())
    return rule if rule and fnmatchcase(metric_name, rule.metric) else None


@cache
def _gpu_rules() -> dict[str, ProfileRule]:
    rules = (rule for profile in profiles() for rule in profile.rules if rule.reads in _OF_GPUS)
    return {field.lower(): rule for rule in rules for field in rule.fields}


def guided_rule(field: str) -> ProfileRule | None:
    """The rule of a profile that says how much of its machine this field of a file measures."""
    return _guided_rules().get(field.rpartition(".")[2].lower())


@cache
def _guided_rules() -> dict[str, ProfileRule]:
    rules = (rule for profile in profiles() for rule in profile.rules if rule.level)
    return {field.lower(): rule for rule in rules for field in rule.fields}


@lru_cache(maxsize=8192)
def exporter_of(metric_name: str) -> Profile | None:
    """The profile of the GPU exporter that a metric comes from."""
    return next((each for each in profiles() if _any_matches(metric_name, each.metrics)), None)


def is_later_partition(metric: Metric) -> bool:
    """Whether it is of a part of a GPU that the first part already reports on."""
    tags = (metric.tags.get(tag, "") for tag in _partition_tags())
    return any(number.isdecimal() and number.strip("0") for number in tags)


@cache
def _partition_tags() -> tuple[str, ...]:
    return tuple(each.partition_tag for each in profiles() if each.partition_tag)


def owned_field(name: str) -> str | None:
    """The field within a name that only its profile may give a meaning to, if there is one."""
    for profile in profiles():
        for pattern in profile.owns:
            found = re.search(re.escape(pattern).replace(r"\*", r"\w+"), name)
            if found and not _any_matches(found[0], profile.excepted):
                return found[0]
    return None


def energy_unit_of(name: str) -> str | None:
    """The unit of a profile's counter of energy whose field is in this name."""
    units = (unit for each in profiles() for field, unit in each.energy.items() if field in name)
    return next(units, None)


def _any_matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
