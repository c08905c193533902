"""Lists of nodes and of tasks, in the columns of Alibaba's GPU-sharing trace."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from wattkeep.ingest.formats.tables.sheet import find_sheet, read_text
from wattkeep.ingest.inventory.cells import BLANKS, amount
from wattkeep.model.errors import InputError
from wattkeep.model.tasks import WHOLE, Node, Task
from wattkeep.schema.documents import refuse_lines

T = TypeVar("T")

_SPELLINGS = {"sn": "name", "node": "name", "num_gpu": "gpu", "gpus": "gpu", "gpu_spec": "model"}
_NEEDED = ("cpu_milli", "memory_mib", "gpu")
_LARGEST = 10**12


def read_nodes(path: Path) -> list[Node]:
    """Read a table of nodes. Raises InputError."""
    seen: set[str] = set()

    def node(cells: Mapping[str, str]) -> Node:
        name = cells["name"]
        if not name or name in seen:
            raise ValueError(f'the name "{name}" is empty or taken; give each node its own')
        seen.add(name)
        cpu, memory, gpus = (_whole(cells, column) for column in _NEEDED)
        return Node(name, cpu, memory, gpus, cells.get("model", ""), _number(cells, "faults"))

    return _read(path, ("name", *_NEEDED), node)


def read_tasks(path: Path) -> list[Task]:
    """Read a table of tasks. Raises InputError."""

    def task(cells: Mapping[str, str]) -> Task:
        cpu, memory, gpus = (_whole(cells, column) for column in _NEEDED)
        milli = _whole(cells, "gpu_milli") if gpus and "gpu_milli" in cells else WHOLE
        if not gpus and _number(cells, "gpu_milli"):
            raise ValueError("gpu_milli asks for a part of a GPU, and num_gpu for none")
        models = frozenset(filter(None, map(str.strip, cells.get("model", "").split("|"))))
        times = (_number(cells, f"{what}_time") for what in ("scheduled", "creation"))
        began, ended = (
            next((t for t in times if t is not None), None),
            _number(cells, "deletion_time"),
        )
        duration_s = _number(cells, "duration_s")
        if duration_s is None and began is not None and ended is not None:
            if ended < began:
                raise ValueError("deletion_time is before the task began")
            duration_s = ended - began
        return Task(cpu, memory, gpus, milli, models, cells.get("name", ""), duration_s)

    return _read(path, _NEEDED, task)


def _column(title: str) -> str:
    name = re.sub(r"[\s-]+", "_", title.strip().lower())
    return _SPELLINGS.get(name, name)


def _read(path: Path, needed: tuple[str, ...], make: Callable[[Mapping[str, str]], T]) -> list[T]:
    table = find_sheet(
        read_text(path), str(path), lambda row: len({*map(_column, row)} & {*needed})
    )
    columns = [*map(_column, table.header.cells)] if table else []
    place = f"{path}:{table.header.line if table else 1}"
    if not table or (missing := [name for name in needed if name not in columns]):
        lacking = ", ".join(missing if table else needed)
        raise InputError(f"{place}: the header needs {lacking}; add or rename those columns")
    if twice := [name for name in columns if name and columns.count(name) > 1]:
        raise InputError(f"{place}: two columns mean {twice[0]}; keep one")
    made, problems = [], []
    for row in table.rows:
        try:
            if cause := table.overflow(row):
                raise ValueError(cause)
            made.append(make(dict(zip(columns, row.cells, strict=False))))
        except (ValueError, InputError) as error:
            problems.append(f"{path}:{row.line}: {error}")
    refuse_lines(problems)
    if not made:
        raise InputError(f"{place}: there is no row under the header")
    return made


def _number(cells: Mapping[str, str], column: str) -> float | None:
    if (cell := cells.get(column, "")).lower() in BLANKS:
        return None
    try:
        number, unit = amount(cell)
    except ValueError as error:
        raise ValueError(f"{column}: {error}") from None
    if unit or not 0 <= number < _LARGEST:
        raise ValueError(f'{column}: "{cell}" is not a plain number of 0 or more')
    return number


def _whole(cells: Mapping[str, str], column: str) -> int:
    if (number := _number(cells, column)) is None or number % 1:
        raise ValueError(f'{column}: "{cells[column]}" is not a whole number')
    return int(number)
