"""Which of a table's power columns may be added up.

Columns are devices only if they measure alike. A total stands apart by its name or its values,
and columns that were measured at different points of one supply are refused.
"""

import math
import re

import numpy as np

from wattkeep.ingest.formats.tables.csv_layout import CsvLayout
from wattkeep.ingest.formats.tables.header import device_name, subject, unit_word, words
from wattkeep.ingest.formats.tables.power_cells import SCALES, parse_number
from wattkeep.model.errors import InputError
from wattkeep.model.units import power_unit

_TOTALS = frozenset({"total", "tot", "sum", "overall", "all", "aggregate", "combined", "site"})
# Instruments, levels of the supply and statistics: two columns that differ in one may overlap.
_VIEWS = {
    word: spellings.split()[0]
    for spellings in (
        "bmc ipmi idrac ilo redfish dcmi",
        "wattmeter wattmetre powermeter meter reference ref",
        "node server system host chassis",
        "in input ac",
        "out output dc",
        "mean avg average",
        "estimated estimate predicted forecast",
        "demand dmd",
        "calculated computed derived",
        *("pdu", "ups", "psu", "rack", "module", "instant", "main mains", "facility building"),
    )
    for word in spellings.split()
}
# Words of a column that repeats another: as a mean over minutes, a copy or a calculation.
_REPEATS = frozenset({"demand", "dmd", "sd", "swd", "process", "calculated", "computed", "derived"})
_OF_ANY_READING = frozenset({"real", "actual", "active", "measured", "del", "delivered", "load"})
_TOTAL_TOLERANCE = 0.02


def are_siblings(names: list[str]) -> bool:
    """They differ only in numbers and letters, as `gpu0` and `gpu1` do, totals apart."""
    return len({tuple(subject(name)) for name in names if not _names_total(name)}) == 1


def repeating_columns(header: tuple[str, ...], columns: list[int]) -> list[int]:
    """Those that only repeat another, such as `kW demand` beside `kW`."""

    def of_what(name: str) -> tuple[str, ...]:
        said = (word for word in subject(name) if word not in _REPEATS | _OF_ANY_READING | _TOTALS)
        return (*said, *re.findall(r"\d+", name))

    marked = [c for c in columns if not _REPEATS.isdisjoint(words(header[c]))]
    measured = {of_what(header[c]) for c in columns if c not in marked}
    return [c for c in marked if measured and of_what(header[c]) in {(), *measured}]


def set_totals_aside(
    place: str, layout: CsvLayout, columns: list[int]
) -> tuple[list[int], list[int]]:
    """The columns that are devices, and those that are totals of them."""
    header = layout.header
    totals = [c for c in columns if _names_total(header[c])]
    if len(totals) == len(columns):
        # "site_a" and "site_b", or "rack1_total" and "rack2_total".
        own = {c: [w for w in words(header[c]) if w not in _TOTALS] for c in columns}
        totals = [c for c in columns if not subject(" ".join(own[c]))]
        totals = totals if len(totals) == 1 else []
    totals = totals or _sum_of_the_rest(layout, columns)
    parts = [c for c in columns if c not in totals]
    if pair := columns[:2] if len(parts) == 1 else _overlapping(header, parts):
        raise InputError(
            f"{place}: {layout.listed(pair)} may measure the same power, so they are not added up; "
            "name one with --power-column and a meter to compare it with --reference-column, "
            "or name all that are separate devices, like --power-column 'a,b' or 'gpu*'"
        )
    return parts, totals


def _overlapping(header: tuple[str, ...], columns: list[int]) -> list[int]:
    """Two columns that differ in their view, or in nothing but their unit."""
    views = {_view(header[c]): c for c in columns[::-1]}
    if len(views) > 1:
        return sorted(views.values())[:2]
    first: dict[str, int] = {}
    for column in columns:
        twin = first.setdefault(device_name(header[column]), column)
        if header[twin] != header[column]:
            return [twin, column]
    return []


def _names_total(name: str) -> bool:
    return not _TOTALS.isdisjoint(words(name))


def _view(name: str) -> frozenset[str] | None:
    """None for a bare `power`, which could be any of them."""
    if not subject(name) and len(words(name)) <= 2 and not _has_own_mark(name):
        return None
    return frozenset(_VIEWS[word] for word in words(name) if word in _VIEWS)


def _has_own_mark(name: str) -> bool:
    return any(map(str.isdigit, name)) or any(len(w) == 1 and w != "w" for w in words(name))


def _sum_of_the_rest(layout: CsvLayout, columns: list[int]) -> list[int]:
    """A column whose name is like no other, and which is half of each sampled row's sum."""
    subjects = [(*subject(layout.header[c]), _has_own_mark(layout.header[c])) for c in columns]
    if len(columns) < 3 or len(set(subjects)) == 1:
        return []
    scales = [SCALES[power_unit(unit_word(layout.header[c]) or "W") or "W"] for c in columns]
    rows = [[_number(row[c]) for c in columns] for row in layout.sample]
    with np.errstate(over="ignore", invalid="ignore"):
        watts = np.array(rows).reshape(-1, len(columns)) * scales
        watts = watts[np.isfinite(watts).all(axis=1) & watts.any(axis=1)]
        rest = watts.sum(axis=1, keepdims=True) - watts
        matches = np.isclose(watts, rest, rtol=_TOTAL_TOLERANCE).sum(axis=0) > 0.9 * len(watts)
    return [columns[i] for i in np.flatnonzero(matches) if subjects.count(subjects[i]) == 1][:1]


def _number(cell: str) -> float:
    digits = cell.rstrip("mkMW ")
    number = parse_number(digits, ".")
    return parse_number(digits, ",") if math.isnan(number) else number
