"""A site's own alert rules: a bound on any column of any result."""

import math
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from wattkeep.model.errors import unknown
from wattkeep.model.messages.conditions import Severity
from wattkeep.model.messages.tables import SCHEMAS
from wattkeep.model.units import Ticks, parse_watts
from wattkeep.model.validation import Name, Schema

_TABLES = {schema.name: schema for schema in SCHEMAS.values() if schema.name != "alert"}


def _bound(value: object) -> float:
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        try:
            return parse_watts(text)
        except ValueError:
            number = math.nan
    if not math.isfinite(number):
        raise ValueError(f'"{text}" is no bound; write it like 1.3, 90% or 110kW')
    return number


Bound = Annotated[float, BeforeValidator(_bound)]


class Threshold(Schema):
    name: str = Field(pattern=r"^[a-z][a-z0-9-]{0,63}$")
    """The rule of its alerts."""
    result: Name
    column: Name
    of: Name | None = None
    """Another column, of which the first is taken as a share."""
    above: Bound | None = None
    below: Bound | None = None
    where: dict[Name, Name] = Field(default_factory=dict)
    """What other columns must match. `*` stands for any text."""
    for_s: Ticks = 0
    severity: Severity = Severity.WARNING
    advice: Name | None = None

    @model_validator(mode="after")
    def _fits_its_result(self) -> Self:
        if self.result not in _TABLES:
            raise ValueError(unknown("result", self.result, _TABLES))
        columns = _TABLES[self.result].columns
        numbers = [each.name for each in columns if each.type in (int, float)]
        for name in filter(None, (self.column, self.of)):
            if name not in numbers:
                raise ValueError(unknown("column of numbers", name, numbers))
        for name in self.where:
            if name not in (names := [each.name for each in columns]):
                raise ValueError(unknown("column", name, names))
        if self.above is None and self.below is None:
            raise ValueError("give `above` or `below`")
        if self.above is not None and self.below is not None and self.below >= self.above:
            raise ValueError("every value would be out of bounds; `below` must be under `above`")
        return self
