"""All that a user's program can depend on, as lists of names. It runs on any release."""

import dataclasses
import inspect
from enum import Enum

import msgspec
from pydantic import BaseModel

import wattkeep
from tests.docs.interface import arguments, commands, options, types_in
from wattkeep.bus.topics import Topics
from wattkeep.model.topology.hardware import Platform
from wattkeep.planning.placement.weights import Weights
from wattkeep.schema.alert_rules import RULES
from wattkeep.schema.deployment.file import DeploymentFile, KafkaConfig
from wattkeep.schema.documents import builtin_names
from wattkeep.schema.grid_profile import GridProfile
from wattkeep.schema.site.entries import SiteFile
from wattkeep.services.metrics import ServiceMetrics
from wattkeep_generators.scenario import ScenarioFile
from wattkeep_sinks.influx.lines import MEASUREMENTS

SCHEMAS = {
    "deployment": DeploymentFile,
    "settings": wattkeep.Settings,
    "site": SiteFile,
    "hardware": Platform,
    "scenario": ScenarioFile,
    "grid": GridProfile,
    "policy": Weights,
}
BUILT_INS = ("sites", "scenarios", "hardware", "grid", "policies")


def surface():
    topics = Topics(KafkaConfig(), wattkeep.load_site("150mw"))
    found = {
        "commands": commands(),
        "flags": (f"{name} {flag}" for name, each in commands().items() for flag in _flags(each)),
        "keys": (f"{kind}: {key}" for kind, schema in SCHEMAS.items() for key in _keys(schema)),
        "built-ins": (f"{kind}: {name}" for kind in BUILT_INS for name in builtin_names(kind)),
        "topics": (f"{t.name} of {t.partitions}" for t in (*topics.all, *topics.samples.values())),
        "alerts": RULES,
        "metrics": (
            m.name for m in ServiceMetrics().registry.collect() if m.name.startswith("wattkeep")
        ),
        "influxdb": (
            f"{each.name}: {column[0]}"
            for each in MEASUREMENTS.values()
            for column in (*each.tags, *each.fields)
        ),
        "python": (line for name in wattkeep.__all__ for line in _python(name)),
    }
    return {kind: sorted(set(names)) for kind, names in found.items()}


def _keys(schema):
    """Of every schema that a key may hold, as an event may be of several."""
    for name, field in schema.model_fields.items():
        yield name
        for kind in types_in(field.annotation):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from (f"{name}.{inner}" for inner in _keys(kind))


def _flags(command):
    yield from (flag for each in options(command) for flag in (*each.opts, *each.secondary_opts))
    yield from (f"argument {i}" for i, _ in enumerate(arguments(command)))


def _python(name):
    """The name, its parameters by name and position, and its own public members."""
    thing = getattr(wattkeep, name)
    yield name
    if not isinstance(thing, type):
        yield from _parameters(name, thing)
    elif issubclass(thing, Enum):
        yield from (f"{name}.{each.name} = {each.value}" for each in thing)
    else:
        if issubclass(thing, msgspec.Struct) or dataclasses.is_dataclass(thing):
            yield from _parameters(name, thing)
        for member, value in vars(thing).items():
            if member == "__init__" and not dataclasses.is_dataclass(thing):
                yield from _parameters(name, thing)
            elif not member.startswith(("_", "model_")) and not member.isupper():
                yield f"{name}.{member}"
                if inspect.isfunction(value):
                    yield from _parameters(f"{name}.{member}", value)


def _parameters(name, function):
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if each.kind is each.KEYWORD_ONLY else position
        yield f"{name}({place}: {each.name})"
        if each.default is not each.empty:
            yield f"{name}({each.name} is optional)"
