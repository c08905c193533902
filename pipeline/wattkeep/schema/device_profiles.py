"""Where a PDU, meter or cooling unit keeps its readings.

The built-in ones are the YAML files in `config/`, and a user's own have the same form.
"""

import re
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from wattkeep.model.validation import Schema, Version

Quantity: TypeAlias = Literal[
    "power", "current", "voltage", "coolant_flow", "coolant_supply", "coolant_return", "pump_power"
]
"""In W, A, V, L/min and °C, once it is scaled."""
WordOrder: TypeAlias = Literal["high-first", "low-first"]
Counter: TypeAlias = Literal["unit", "inlet", "line", "branch", "psu"]

COUNTER = re.compile(r"\{(unit|inlet|line|branch|psu)\}")
_PARTS = ("line", "branch", "psu")
_MOST_READINGS = 64


def _oid(text: str) -> str:
    if not re.fullmatch(r"\.?[012]\.[0-3]?[0-9](\.[0-9]{1,9}){1,126}", COUNTER.sub("1", text)):
        raise ValueError(f'"{text[:80]}" is no OID; write it in numbers, like "1.3.6.1.2.1.33.1"')
    return text.removeprefix(".")


def _path(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+(/[\w.-]+)*", COUNTER.sub("1", text)):
        raise ValueError(f'"{text[:80]}" is no path; write it like "Chassis/1/Sensors/power"')
    return text


def _whole_number(value: object) -> object:
    is_hex = isinstance(value, str) and re.fullmatch("0[xX][0-9A-Fa-f]{1,4}", value)
    return int(str(value), 16) if is_hex else value


Oid = Annotated[str, AfterValidator(_oid)]
Steps = Annotated[str, AfterValidator(_path)]


class DeviceReading(Schema):
    """With no line, branch or PSU, it is of the whole device."""

    reads: Quantity
    scale: float = Field(1, gt=0)
    line: int | None = Field(None, ge=1, le=3)

    @property
    def counters(self) -> set[str]:
        """Those that stand in braces in its place."""
        return set(COUNTER.findall(" ".join(str(value) for _, value in self)))

    @model_validator(mode="after")
    def _of_one_part(self) -> Self:
        parts = self.counters.intersection(_PARTS)
        if len(parts) + bool(self.line) > 1:
            raise ValueError("a reading is of one line, one branch or one PSU; name only one")
        if "psu" in parts and self.reads != "power":
            raise ValueError("of a PSU, only `power` is read")
        if "branch" in parts and self.reads not in ("power", "current"):
            raise ValueError("of a branch, only `power` and `current` are read")
        return self


class OidReading(DeviceReading):
    oid: Oid
    decimals_oid: Oid | None = None
    """Holds the number of decimal places in the reading."""


class RegisterReading(DeviceReading):
    address: Annotated[int, BeforeValidator(_whole_number), Field(ge=0, le=65535)]
    """On the wire, from 0."""
    type: Literal["float32", "int16", "uint16", "int32", "uint32"] = "float32"


class PropertyReading(DeviceReading):
    resource: Steps
    """Links to follow from the service's root. In a collection, a member's id or its place."""
    property: Steps


class DeviceProfile(Schema):
    version: Version = 1
    from_zero: tuple[Counter, ...] = ()
    """What the device counts from 0. A deployment file counts everything from 1."""
    watts_between_lines: bool = False
    """Its power of line 1 is that between L1 and L2, and so on, as on a PDU with no neutral."""
    readings: tuple[DeviceReading, ...]

    def uses(self, counter: Counter) -> bool:
        return any(counter in each.counters for each in self.readings)


class SnmpProfile(DeviceProfile):
    readings: tuple[OidReading, ...] = Field(min_length=1, max_length=_MOST_READINGS)


class ModbusProfile(DeviceProfile):
    readings: tuple[RegisterReading, ...] = Field(min_length=1, max_length=_MOST_READINGS)
    registers: Literal["holding", "input"] = "holding"
    word_order: WordOrder = "high-first"


class RedfishProfile(DeviceProfile):
    readings: tuple[PropertyReading, ...] = Field(min_length=1, max_length=_MOST_READINGS)
