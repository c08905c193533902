"""Results as rows and columns, so that every store has the one schema of `results`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import repeat
from types import NoneType, UnionType
from typing import Any, TypeAlias, get_args, get_origin

import msgspec
import numpy as np

from wattkeep.model.messages.results import Result, Table

Cell: TypeAlias = str | int | float | bool | None


@dataclass(frozen=True)
class Column:
    name: str
    type: type
    """`str`, `int`, `float` or `bool`."""
    per_row: bool


@dataclass(frozen=True)
class TableSchema:
    name: str
    columns: tuple[Column, ...]
    key: tuple[str, ...]


def _column(name: str, annotation: Any) -> Column:
    if get_origin(annotation) is tuple:
        return Column(name, str, True)
    if get_origin(annotation) is UnionType:
        (annotation,) = set(get_args(annotation)) - {NoneType}
    if get_args(annotation):
        (scalar,) = get_args(get_args(annotation)[-1]) or get_args(annotation)[-1:]
        return Column(name, float if issubclass(scalar, np.floating) else int, True)
    return Column(name, str if issubclass(annotation, str) else annotation, False)


def _schema(kind: type[Table]) -> TableSchema:
    columns = tuple(_column(field.name, field.type) for field in msgspec.structs.fields(kind))
    return TableSchema(str(kind.__struct_config__.tag), columns, kind.KEY)


SCHEMAS: dict[type[Table], TableSchema] = {kind: _schema(kind) for kind in get_args(Result)}


def rows(result: Table) -> Iterable[tuple[Cell, ...]]:
    """The result's rows in its schema's column order, with None for what is unknown."""
    columns = SCHEMAS[type(result)].columns
    values = msgspec.structs.astuple(result)
    if not any(column.per_row for column in columns):
        return [tuple(map(_cell, values))]
    cells = (
        _cells(value) if column.per_row else repeat(_cell(value))
        for column, value in zip(columns, values, strict=True)
    )
    return zip(*cells, strict=False)


def _cell(value: Cell) -> Cell:
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return str(value) if isinstance(value, str) else value


def _cells(values: Any) -> Iterable[Cell]:
    if isinstance(values, tuple):
        return values
    return [value if math.isfinite(value) else None for value in values.tolist()]
