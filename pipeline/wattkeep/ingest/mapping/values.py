"""From a field's value to a channel's number. None is no value; a wrong one raises ValueError."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from wattkeep.ingest.formats.metrics.parsing import Metric, Value
from wattkeep.ingest.mapping.guessing.power_fields import amount
from wattkeep.ingest.mapping.limits import throttle_reasons
from wattkeep.ingest.mapping.ports import port_state
from wattkeep.model.arrays import F64
from wattkeep.model.messages.frames import PortState, Throttle
from wattkeep.model.units import WATTS_PER_UNIT, format_watts

Convert: TypeAlias = Callable[[Value], float | None]

# DCGM's codes for "no value" start here, and no meter reads as much.
_FIRST_CODE = 0x7FFFFFF0
_MOST_W = 1e11


class Watts:
    __slots__ = ("_name", "factor", "most_w")

    def __init__(self, name: str, factor: float, most_w: float) -> None:
        self._name, self.factor, self.most_w = name, factor, min(most_w, _MOST_W)

    def __call__(self, raw: Value) -> float | None:
        number, unit = (raw, None) if type(raw) is float else amount(raw)
        if not 0 <= number < _FIRST_CODE:
            return None
        power_w = number * (WATTS_PER_UNIT.get(unit, math.inf) if unit else self.factor)
        if power_w > self.most_w:
            raise ValueError(
                f'"{self._name}" reads over {format_watts(self.most_w)}, which it cannot draw; if '
                "the field is in milliwatts, give it a rule with `unit: mW`"
            )
        return power_w

    @staticmethod
    def of_each(number: F64, factor: F64, most_w: F64) -> F64:
        """For numbers that are not negative. NaN where a call gives None or raises."""
        power_w = number * factor
        return np.where((number < _FIRST_CODE) & (power_w <= most_w), power_w, np.nan)


def unless_zero(convert: Convert) -> Convert:
    return lambda raw: None if amount(raw)[0] == 0 else convert(raw)


def psu_state(raw: Value) -> float | None:
    state = port_state(raw)
    return None if state is None else float(state == PortState.UP)


@lru_cache(maxsize=4096)
def reasons_in(name: str, field: str) -> Throttle:
    """The reasons of which a field can tell, by being set or as NVML's mask."""
    return (_reasons(name, field, 1) or Throttle(0)) | (_reasons(name, field, 0xFF) or Throttle(0))


def reason(name: str, field: str, which: Throttle) -> Convert:
    def convert(raw: Value) -> float | None:
        active = _reasons(name, field, raw)
        return None if active is None else float(which in active)

    return convert


@lru_cache(maxsize=4096, typed=True)
def _reasons(name: str, field: str, raw: Value) -> Throttle | None:
    return throttle_reasons(Metric(name, {}, {field: raw}, None))
