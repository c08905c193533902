"""Writes a run's database.

A tick only queues its results. They are written some thousands of rows at a time, a column at
a time, because a numpy call for each small result would cost more than the processors do.
"""

import base64
import json
import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from importlib import metadata
from itertools import chain, repeat
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from wattkeep.model.errors import RunError
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import Result, Table
from wattkeep.model.messages.tables import SCHEMAS, Cell, Column, TableSchema
from wattkeep.model.topology.limits import LINE
from wattkeep.model.topology.site import SITE, Site
from wattkeep.schema.settings import Settings
from wattkeep.schema.site_config import SiteConfig
from wattkeep.store import layout
from wattkeep.wire.site_config import encode_setup

BATCH_ROWS = 10_000

# A field that is as long as the result has rows; None for a result that is one row.
_ROW_FIELD = {
    kind: next((column.name for column in schema.columns if column.per_row), None)
    for kind, schema in SCHEMAS.items()
}


class RunWriter:
    """The sink that keeps every result in `run.db`, in a folder that has none yet."""

    def __init__(
        self, folder: Path, site: Site, settings: Settings, origin: Origin, title: str
    ) -> None:
        self._path = folder / layout.DATABASE
        self._described = SiteConfig(site, settings), origin, title
        self._held: defaultdict[type[Table], list[Result]] = defaultdict(list)
        self._held_rows = 0

    async def start(self) -> None:
        with explained(self._path):
            self._database = database = sqlite3.connect(self._path)
            # A run that dies is thrown away whole, so a journal on disk would protect nothing.
            database.execute("PRAGMA journal_mode = MEMORY")
            database.execute("PRAGMA synchronous = OFF")
            database.execute("PRAGMA cache_size = -65536")
            describe_run(database, *self._described)

    def offer(self, results: Sequence[Result]) -> None:
        for result in results:
            field = _ROW_FIELD[type(result)]
            self._held[type(result)].append(result)
            self._held_rows += len(getattr(result, field)) if field else 1
        if self._held_rows >= BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        """Write what is held, so that a reader sees it."""
        held, self._held, self._held_rows = self._held, defaultdict(list), 0
        with self._transaction() as database:
            write_results(database, held)

    async def close(self) -> None:
        with closing(self._database):
            self.flush()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with explained(self._path), self._database as database:
            yield database


def describe_run(
    database: sqlite3.Connection, setup: SiteConfig, origin: Origin, title: str
) -> None:
    """Make the tables that are missing, and say anew what they are of."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    with database:
        database.execute("BEGIN")
        database.execute(f"PRAGMA application_id = {layout.APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {max(version, setup.site.version)}")
        for schema in (layout.METADATA, layout.DEVICES, *SCHEMAS.values()):
            database.execute(layout.create_statement(schema))
        put_metadata(database, _describe(setup.site, setup.settings, origin, title))
        database.execute("DELETE FROM device")
        database.executemany(layout.upsert_statement(layout.DEVICES), _devices(setup.site))


def write_results(
    database: sqlite3.Connection, results: Mapping[type[Table], Sequence[Result]]
) -> None:
    for kind, own in results.items():
        database.executemany(layout.upsert_statement(SCHEMAS[kind]), _rows(SCHEMAS[kind], own))


def save_summary(folder: Path, summary: Mapping[str, Any]) -> None:
    """Keep the summary of a finished run, in its database and as a file beside it."""
    path = folder / layout.DATABASE
    with explained(path), closing(sqlite3.connect(path)) as database, database:
        put_metadata(database, {"summary": summary})
    text = json.dumps(summary, indent=2, allow_nan=False)
    (folder / layout.SUMMARY).write_text(text + "\n", encoding="utf-8")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """A disk that is full or gone raises RunError."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise RunError(f"{path}: {error}; free some space, or choose another --out") from None


def _rows(schema: TableSchema, results: Sequence[Result]) -> Iterable[tuple[Cell, ...]]:
    field = _ROW_FIELD[type(results[0])]
    counts = [len(getattr(result, field)) if field else 1 for result in results]
    columns = (
        _cells(column, list(map(attrgetter(column.name), results)), counts)
        for column in schema.columns
    )
    return zip(*columns, strict=True)


def _cells(column: Column, values: list[Any], counts: list[int]) -> Iterable[Cell]:
    if not column.per_row:
        # The conversion unwraps enums and numpy scalars, which SQLite would keep as blobs.
        plain = [None if value is None else column.type(value) for value in values]
        if column.type is float:
            plain = [_finite(value) for value in plain]
        return chain.from_iterable(map(repeat, plain, counts))
    if column.type is str:
        return chain.from_iterable(values)
    joined = np.concatenate(values)
    if column.type is float:
        joined[np.isinf(joined)] = np.nan  # SQLite keeps NaN as NULL.
    cells: list[Cell] = joined.tolist()
    return cells


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def put_metadata(database: sqlite3.Connection, values: Mapping[str, Any]) -> None:
    rows = [(name, json.dumps(value, allow_nan=False)) for name, value in values.items()]
    database.executemany(layout.upsert_statement(layout.METADATA), rows)


def _describe(site: Site, settings: Settings, origin: Origin, title: str) -> dict[str, Any]:
    names = site.tree.names
    return {
        "written_by": f"wattkeep {metadata.version('wattkeep')}",
        "origin": origin.value,
        "title": title,
        "settings": settings.model_dump(mode="json"),
        "platform": site.platform.model_dump(mode="json") if site.platform else None,
        "setup": base64.b64encode(encode_setup(SiteConfig(site, settings))).decode(),
        "site": {
            "name": site.name,
            "gpus": site.gpus,
            "limit_w": _finite(site.limit_w),
            "buildings": {
                building.name: [names[site.tree.heads[domain]] for domain in building.domains]
                for building in site.buildings
            },
            "networks": [
                {"name": network.name, "planes": network.planes, "nics": network.nics}
                for network in site.networks
            ],
        },
    }


def _devices(site: Site) -> Iterator[tuple[Cell, ...]]:
    yield SITE, "site", "[]", _finite(site.limit_w), 0.0, 0
    for building in site.buildings:
        yield building.name, "building", "[]", _finite(building.limit_w), 0.0, 0
    tree, limits = site.tree, site.limits
    ratings_w = tree.rating_w.copy()
    ratings_w[tree.heads] = tree.domain_rating_w
    for device, rating_w in zip(tree.devices, ratings_w.tolist(), strict=True):
        feeds, level = json.dumps(device.feeds), device.level.label
        yield device.name, level, feeds, _finite(rating_w), device.load_w, int(device.gpus)
    for line in range(len(tree), limits.real):
        board = json.dumps([tree.names[limits.device[line]]])
        yield limits.names[line], LINE, board, _finite(limits.rating_w.item(line)), 0.0, 0
