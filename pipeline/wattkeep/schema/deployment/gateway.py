"""The parts of the deployment file that say what metrics mean, and where jobs come from."""

import re
import shlex
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from wattkeep.model.topology.job_classes import JobTerms
from wattkeep.model.units import PositiveSeconds
from wattkeep.model.validation import Name, Schema
from wattkeep.schema.deployment.http_access import HttpAccess
from wattkeep.schema.references import PlainUrl

TAG = re.compile(r"\{([^{}]+)\}")
"""A tag's place in a rule's `device`."""


class Reads(StrEnum):
    POWER = "power"
    CURRENT = "current"
    PSU_STATE = "psu_state"
    GPU_POWER = "gpu_power"
    GPU_LIMIT = "gpu_limit"
    GPU_THROTTLE = "gpu_throttle"
    GPU_TEMPERATURE = "gpu_temperature"
    RACK_TEMPERATURE = "rack_temperature"
    COOLANT_FLOW = "coolant_flow"
    COOLANT_SUPPLY = "coolant_supply"
    COOLANT_RETURN = "coolant_return"
    PUMP_POWER = "pump_power"
    CHILLER_POWER = "chiller_power"
    WATER_FLOW = "water_flow"
    PORT_STATE = "port_state"
    PORT_DOWNS = "port_downs"
    PORT_ERRORS = "port_errors"
    PORT_TRANSITIONS = "port_transitions"
    NOTHING = "nothing"


_OF_POWER = ("mW", "W", "kW", "MW")
_UNITS: dict[Reads, tuple[str, ...]] = {
    Reads.CURRENT: ("A", "mA"),
    **dict.fromkeys((Reads.COOLANT_FLOW, Reads.WATER_FLOW), ("L/min", "L/s", "m3/h", "gpm")),
    **dict.fromkeys((Reads.COOLANT_SUPPLY, Reads.COOLANT_RETURN), ("C", "F")),
    **dict.fromkeys((Reads.GPU_TEMPERATURE, Reads.RACK_TEMPERATURE), ("C", "F")),
}


def _template(device: str) -> str:
    if re.search("[{}]", TAG.sub("", device)):
        raise ValueError(
            f'the braces of "{device}" do not pair; write it like "{{host}}/psu{{id}}"'
        )
    return device


class Rule(Schema):
    """`metric`, `field` and the values of `where` are patterns, with `*` and `?`."""

    metric: Name = "*"
    field: Name = "*"
    where: dict[Name, Name] = Field(default_factory=dict)
    reads: Reads
    device: Annotated[Name, AfterValidator(_template)] | None = None
    """The site's name for it, with tags in braces. A GPU is `host/index`, and a line `pdu/L1`."""
    unit: Literal["mW", "W", "kW", "MW", "A", "mA", "L/min", "L/s", "m3/h", "gpm", "C", "F"] = "W"
    """Left out, a current is in A, a flow in L/min and a temperature in °C."""
    scale: float = Field(1, gt=0)
    """For `power` and `current`: what the number is multiplied by, to give its unit."""
    parts: int | None = Field(None, ge=1, le=256)
    """For `power`: so many series and fields add up to the device, as its feeds or lines do."""
    bits: int | None = Field(None, ge=4, le=32)
    """The width of a port counter that stops at its maximum, as InfiniBand's do."""

    @model_validator(mode="after")
    def _names_a_device(self) -> Self:
        if self.device is None and self.reads is not Reads.NOTHING:
            raise ValueError('"device" is missing; write it like "{host}/psu{id}", with quotes')
        if self.parts and self.reads is not Reads.POWER:
            raise ValueError('"parts" goes only with `reads: power`')
        if self.scale != 1 and self.reads not in (Reads.POWER, Reads.CURRENT):
            raise ValueError('"scale" goes only with `reads: power` or `reads: current`')
        if self.unit not in ("W", *(units := _UNITS.get(self.reads, _OF_POWER))):
            raise ValueError(f'"{self.unit}" is no unit of {self.reads}; use {", ".join(units)}')
        return self


class PriorityRule(JobTerms):
    match: Name
    """A pattern for the job's label."""


def _words(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


class KubernetesConfig(HttpAccess):
    url: PlainUrl
    """Of the API server. Inside the cluster it is `https://kubernetes.default.svc`."""


class JobsConfig(Schema):
    """The jobs of all its sources count. With none, they come from the labels on GPU metrics."""

    scheduler: Literal["slurm"] | None = None
    command: Annotated[tuple[Name, ...], Field(min_length=1), BeforeValidator(_words)] | None = None
    file: Name | None = None
    kubernetes: KubernetesConfig | None = None
    refresh_s: PositiveSeconds = Field(10.0, ge=0.05, le=3600)
    label: Name | None = None
    """The tag that names a GPU's job, where it is none of the usual ones."""
    priorities: tuple[PriorityRule, ...] = ()

    @property
    def has_source(self) -> bool:
        return any((self.scheduler, self.command, self.file, self.kubernetes))

    @model_validator(mode="after")
    def _labels_or_sources(self) -> Self:
        if self.has_source and self.priorities:
            raise ValueError("priorities are for job labels; a scheduler or file gives its own")
        return self
