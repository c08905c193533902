"""Profiles: what the fields of a known exporter mean. They are the YAML files in `config/`.

A profile's rule is like a deployment's, but it lists exact field names, and it takes the device
from the usual tags. A Prometheus metric's name counts as its field.
"""

from functools import cache
from typing import Literal

from pydantic import Field

from wattkeep.model.validation import Name, Schema
from wattkeep.schema.deployment.gateway import Reads
from wattkeep.schema.documents import builtin_names, find_document


class ProfileRule(Schema):
    metric: Name = "*"
    fields: tuple[Name, ...]
    reads: Reads
    unit: Literal["mW", "W", "kW", "MW", "C", "F"] = "W"
    scale: float = 1
    """For power: what the number is multiplied by, to give its unit."""
    level: Literal["total", "line", "outlet", "processor"] | None = None
    """How much of its machine it measures. With this, a file's field is never guessed at."""
    spare: bool = False
    """For `gpu_power`: a noisier reading, which counts only while the GPU has no other."""
    zero_is_absent: bool = False
    """For a field of a GPU: it reads 0 where the hardware lacks it."""
    bits: int | None = None
    """The width of a port counter that stops at its maximum."""
    up: tuple[int, ...] = ()
    """For a `port_state` that is a number: those that mean up."""
    administrative: bool = False
    """For `port_state`: down means that somebody has turned the port off."""
    shows: str = ""
    """For a port counter that blames no link: what its rise shows instead."""
    only_of_ports: bool = False
    """The name could be said of anything, so it counts only where ports are the subject."""


class Profile(Schema):
    rules: tuple[ProfileRule, ...]
    metrics: tuple[Name, ...] = ()
    """Patterns for its metrics of GPUs. Any of them shows that the GPU's power should come too."""
    repeats_readings: bool = False
    """It gives its last reading again under a fresh timestamp, so only a change is news."""
    partition_tag: Name | None = None
    """The tag that numbers the partitions of one GPU. Only the first is read."""
    owns: tuple[Name, ...] = ()
    """Patterns for fields that are never guessed at: what no rule lists is no reading."""
    excepted: tuple[Name, ...] = Field((), alias="except")
    columns: dict[Name, Name] = Field(default_factory=dict)
    """The titles that its command-line tool prints, each with its field."""
    energy: dict[Name, Name] = Field(default_factory=dict)
    """Running totals of energy, each with its unit. A file that lacks power is read by them."""


@cache
def profiles() -> tuple[Profile, ...]:
    names = builtin_names("profiles")
    return tuple(find_document("profiles", name).validate(Profile) for name in names)
