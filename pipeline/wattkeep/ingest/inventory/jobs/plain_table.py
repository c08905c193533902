"""Jobs in a table of the operator's own: a row for each job, or for each part of one."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import tzinfo
from difflib import get_close_matches
from typing import Any

from wattkeep.ingest.formats.tables.sheet import Sheet, find_sheet
from wattkeep.ingest.inventory import cells as read
from wattkeep.ingest.inventory.jobs.record import (
    JobRecord,
    printable_name,
    refuse_too_many_hosts,
    spread,
)
from wattkeep.ingest.inventory.jobs.times import spreadsheet_times, unix_seconds
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.jobs import LEAST_WEIGHT, LOWEST_PRIORITY, MOST_WEIGHT
from wattkeep.model.speed_curves import parse_speed_curve
from wattkeep.schema.documents import refuse_lines
from wattkeep.schema.host_ranges import expand_hosts

_FIELDS = {
    title: field
    for field, titles in {
        "name": "job name jobname",
        "id": "id jobid",
        "hosts": "hosts host hostname hostnames nodes node nodelist",
        "racks": "racks rack",
        "gpus": "gpus gpu gpucount ngpus",
        "gpus_each": "gpusperhost gpuspernode gpusperrack",
        "priority": "priority prio",
        "pretraining": "pretraining",
        "min_cap": "mincap mincapw",
        "min_cap_kw": "mincapkw",
        "weight": "weight",
        "max_slowdown": "maxslowdown",
        "speed_curve": "speedcurve",
        "qos": "qos",
        "partition": "partition queue",
        "start": "start starttime started",
        "end": "end endtime ended",
    }.items()
    for title in titles.split()
}
_HIGHEST_PRIORITY = 2**40 - 1
_HIGHEST_MIN_CAP_W = 1e6


def read_plain_table(
    text: str, source: str, zone: tzinfo, date_order: str | None
) -> list[JobRecord]:
    table = find_sheet(text, source, lambda titles: len({*map(_field, titles)} - {None}))
    if table is None:
        raise InputError(
            f"{source}:1: found no header; give the output of squeue or sacct with its header, "
            "or a table with the columns job and hosts"
        )
    fields = _columns(table, f"{source}:{table.header.line}")
    places = [column for column, field in enumerate(fields) if field in ("hosts", "racks")]
    refuse_too_many_hosts([" ".join(row.cells[c] for c in places) for row in table.rows], source)
    mark = read.decimal_mark([cell for row in table.rows for cell in row.cells], table.separator)
    times = [
        (row.line, x)
        for row in table.rows
        for f, x in zip(fields, row.cells, strict=False)
        if f in ("start", "end")
    ]
    in_iso = spreadsheet_times(times, source, date_order)
    jobs: dict[tuple[str, float, float], JobRecord] = {}
    problems = []
    for row in table.rows:
        cells = {
            field: in_iso.get(cell, cell) if field in ("start", "end") else cell
            for field, cell in zip(fields, row.cells, strict=False)
            if field and cell.lower() not in read.BLANKS
        }
        if read.TOTAL.fullmatch(row.cells[0]) and cells.keys().isdisjoint(("hosts", "racks")):
            continue
        try:
            if overflow := table.overflow(row):
                raise ValueError(overflow)
            job = _record(cells, zone, mark)
            key = (job.name, job.start, job.end)
            jobs[key] = _joined(jobs[key], job) if key in jobs else job
        except ValueError as error:
            problems.append(f"{source}:{row.line}: {error}")
    refuse_lines(problems)
    return list(jobs.values())


def _key(title: str) -> str:
    return re.sub(r"[^a-z]", "", title.lower())


def _field(title: str) -> str | None:
    return _FIELDS.get(_key(title))


def _columns(table: Sheet, place: str) -> list[str | None]:
    fields = [_field(title) for title in table.header.cells]
    problems = [
        f"{place}: no column gives the {what}; add one called {names}"
        for what, names, wanted in (
            ("jobs' names", "job", {"name", "id"}),
            ("jobs' places", "hosts or racks", {"hosts", "racks"}),
        )
        if wanted.isdisjoint(fields)
    ]
    for i, (title, field) in enumerate(zip(table.header.cells, fields, strict=True)):
        if field and field in fields[:i]:
            problems.append(f'{place}: "{title}" repeats an earlier column; keep one of them')
        # Other columns are welcome, but a misspelt one would silently drop a job's protection.
        elif not field and (hint := _misspelt(title, fields)):
            problems.append(f"{place}: {hint}")
    refuse_lines(problems)
    return fields


def _misspelt(title: str, fields: Sequence[str | None]) -> str | None:
    terms = "priority", "pretraining", "min_cap", "max_slowdown", "speed_curve"
    lacking = [field for field in terms if field not in fields]
    close = get_close_matches(title.lower(), lacking, n=1, cutoff=0.8)
    return unknown("column", title.lower(), close) if close else None


def _record(cells: Mapping[str, str], zone: tzinfo, mark: str | None) -> JobRecord:
    name = printable_name("#".join(cells[field] for field in ("name", "id") if field in cells))
    if not name:
        raise ValueError("the job has no name; give it one, or start the row with #")
    kind = "hosts" if "hosts" in cells else "racks"
    places = expand_hosts(cells.get(kind, ""))
    if not places:
        raise ValueError(f'"{name}" has no hosts or racks; name some, or remove the row')
    gpus = _within(cells, "gpus", 0, 10**9) if "gpus" in cells else None
    if "gpus_each" in cells:
        gpus = _within(cells, "gpus_each", 0, 10**9) * len(places)
    start, end = (unix_seconds(cells.get(field, ""), zone) for field in ("start", "end"))
    if start is not None and end is not None and end < start:
        raise ValueError(f'"{name}" ends before it starts; check both times')
    own_terms = cells.keys() & {"priority", "pretraining", "min_cap", "min_cap_kw"}
    return JobRecord(
        name,
        priority=_within(cells, "priority", LOWEST_PRIORITY + 1, _HIGHEST_PRIORITY),
        pretraining=read.yes_or_no(cells.get("pretraining", "no")),
        min_cap_w=_min_cap_w(cells, mark),
        hosts=spread(gpus, places) if kind == "hosts" else {},
        racks=spread(gpus, places) if kind == "racks" else {},
        start=-math.inf if start is None else start,
        end=math.inf if end is None else end,
        queue=None if own_terms else (cells.get("qos", ""), cells.get("partition", "")),
        sharing=_sharing(cells, mark),
    )


def _sharing(cells: Mapping[str, str], mark: str | None) -> dict[str, Any]:
    stated: dict[str, Any] = {}
    for field, lowest, highest in (("weight", LEAST_WEIGHT, MOST_WEIGHT), ("max_slowdown", 0, 1)):
        if field in cells:
            number, unit = read.amount(cells[field], mark)
            stated[field] = number / 100 if unit == "%" else number
            if unit not in ("", "%") or not lowest <= stated[field] <= highest:
                raise ValueError(
                    f'{field}: "{cells[field]}" is not between {lowest:g} and {highest:g}'
                )
    if "speed_curve" in cells:
        stated["speed_curve"] = parse_speed_curve(cells["speed_curve"])
    return stated


def _within(cells: Mapping[str, str], field: str, lowest: int, highest: int) -> int:
    try:
        number = read.whole_number(cells.get(field, "0"))
    except ValueError as error:
        raise ValueError(f"{field}: {error}") from None
    if not lowest <= number <= highest:
        raise ValueError(f"{field}: {number:,} is not between {lowest:,} and {highest:,}")
    return number


def _min_cap_w(cells: Mapping[str, str], mark: str | None) -> int:
    cell = cells.get("min_cap_kw") or cells.get("min_cap", "0")
    number, word = read.amount(cell, mark)
    unit = read.sheet_unit(word or ("kW" if "min_cap_kw" in cells else "W"))
    if unit not in ("W", "kW") or not 0 <= number * read.unit_factor(unit) <= _HIGHEST_MIN_CAP_W:
        raise ValueError(f'min_cap: "{cell}" is not a limit for one GPU; write it like 400W')
    return round(number * read.unit_factor(unit))


def _joined(job: JobRecord, part: JobRecord) -> JobRecord:
    if replace(job, hosts={}, racks={}) != replace(part, hosts={}, racks={}):
        raise ValueError(f'"{job.name}" has other terms in an earlier row; make its rows agree')
    if twice := [place for place in part.hosts if place in job.hosts] or [
        place for place in part.racks if place in job.racks
    ]:
        raise ValueError(f'"{job.name}" is on "{twice[0]}" in an earlier row; keep one of them')
    return replace(job, hosts={**job.hosts, **part.hosts}, racks={**job.racks, **part.racks})
