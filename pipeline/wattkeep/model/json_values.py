"""Figures as values that JSON can hold."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def strict_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """The same in JSON's own types, with null for a number that is not finite."""
    return {name: _plain(value) for name, value in values.items()}


def _plain(value: Any) -> Any:
    match value:
        case Mapping():
            return strict_json(value)
        case list() | tuple():
            return [_plain(each) for each in value]
        case np.generic():
            return _plain(value.item())
        case float() if not math.isfinite(value):
            return None
        case str():
            return str(value)
    return value
