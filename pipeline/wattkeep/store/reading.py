"""Opens a run folder as DataFrames."""

from __future__ import annotations

import base64
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from wattkeep.model.errors import InputError, os_cause, unknown
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.tables import TableSchema
from wattkeep.model.topology.hardware import Platform
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings
from wattkeep.store import layout
from wattkeep.wire.site_config import decode_setup

# Imported where it is used: many commands need only `rows`, and pandas is slow to start.
if TYPE_CHECKING:
    import pandas as pd

Names: TypeAlias = str | Iterable[str]
Moment: TypeAlias = float | str | datetime
"""Unix seconds, RFC 3339 text or a datetime. One with no zone is in UTC."""

_DEVICE_COLUMNS = ("device", "rack", "subject")
_METADATA = {"title", "origin", "settings", "platform", "site"}


@dataclass(frozen=True, repr=False)
class Run:
    """A run folder. It holds no file open, and never writes."""

    path: Path
    metadata: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Run {self.title!r} ({self.origin}) in {self.path}>"

    @property
    def title(self) -> str:
        return str(self.metadata["title"])

    @property
    def origin(self) -> Origin:
        return Origin(self.metadata["origin"])

    @property
    def settings(self) -> Settings:
        return Settings.model_validate(self.metadata["settings"])

    @property
    def platform(self) -> Platform | None:
        described = self.metadata["platform"]
        return Platform.model_validate(described) if described else None

    @cached_property
    def site(self) -> Site:
        """The site that the run was made on. Raises InputError."""
        try:
            return decode_setup(base64.b64decode(self.metadata["setup"])).site
        except (KeyError, ValueError, TypeError, InputError):
            raise _damaged(self.path / layout.DATABASE, "its site cannot be read") from None

    @property
    def summary(self) -> dict[str, Any]:
        """As in `summary.json`. Empty until the run has ended."""
        return dict(self.metadata.get("summary", {}))

    @property
    def tables(self) -> tuple[str, ...]:
        return tuple(layout.RESULT_TABLES)

    @property
    def has_power(self) -> bool:
        """False for a run of link counters alone, whose site has no power tree."""
        return bool(self.rows(f"SELECT 1 FROM device WHERE {layout.IS_HEAD} LIMIT 1"))

    def has_table(self, name: str) -> bool:
        """A run written by an earlier wattkeep lacks the newer tables."""
        sql = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?"
        return bool(self.rows(sql, name))

    def devices(self) -> pd.DataFrame:
        """The site, its buildings and its power tree, indexed by name."""
        frame = _typed(self.query("SELECT * FROM device"), layout.DEVICES)
        frame["feeds"] = frame["feeds"].map(lambda feeds: tuple(json.loads(feeds)))
        return frame.set_index("device")

    def table(
        self,
        name: str,
        *,
        device: Names | None = None,
        level: Names | None = None,
        job: Names | None = None,
        start: Moment | None = None,
        end: Moment | None = None,
    ) -> pd.DataFrame:
        """The rows of one table in time order, with a `time` column in UTC.

        `start` is included and `end` is not. An episode counts if any part of it lies between
        them, and its `time` is when it began. A table that the run predates is empty, and a
        column that it predates is unknown.
        """
        import pandas as pd

        if name not in layout.RESULT_TABLES:
            raise InputError(f"{self.path}: {unknown('table', name, self.tables)}")
        schema = layout.RESULT_TABLES[name]
        time = "start" if _has(schema, "start") else "tick"
        filters: list[tuple[str, str | float]] = [
            *_name_filters(schema, device, level, job),
            *_time_filters(time, start, end),
        ]
        where = " AND ".join(clause for clause, _ in filters) or "TRUE"
        order = ", ".join(f'"{column}"' for column in (time, *schema.key))
        sql = f'SELECT * FROM "{name}" WHERE {where} ORDER BY {order}'
        values = [value for _, value in filters]
        stored = self.query(sql, values) if self.has_table(name) else pd.DataFrame()
        absent = [column.name for column in schema.columns if column.name not in stored]
        frame = _typed(stored.reindex(columns=[*stored.columns, *absent]), schema)
        frame.insert(0, "time", pd.to_datetime(frame[time], unit="s", utc=True))
        return frame

    def query(self, sql: str, parameters: Sequence[str | float | None] = ()) -> pd.DataFrame:
        """The answer to any read-only SQL, with `?` for each parameter."""
        import pandas as pd

        with _connect(self.path / layout.DATABASE) as database:
            cursor = database.execute(sql, parameters)
            columns = [column[0] for column in cursor.description or ()]
            return pd.DataFrame(cursor.fetchall(), columns=columns)

    def rows(self, sql: str, *parameters: str | float | None) -> list[dict[str, Any]]:
        """As `query`, in plain values: whole numbers stay whole, and what is unknown is None."""
        with _connect(self.path / layout.DATABASE) as database:
            database.row_factory = sqlite3.Row
            return [dict(row) for row in database.execute(sql, parameters)]


def open_run(path: str | Path) -> Run:
    """Open a run by its folder or its `run.db`. Raises InputError."""
    folder = Path(path).expanduser()
    if folder.name == layout.DATABASE and folder.is_file():
        folder = folder.parent
    file = folder / layout.DATABASE
    try:
        if not file.is_file():
            cause = "this is not a folder" if folder.exists() else "no such folder"
            cause = f"there is no {layout.DATABASE} in it" if folder.is_dir() else cause
            if runs := list(folder.glob(f"*/{layout.DATABASE}")):
                newest = max(runs, key=lambda each: each.stat().st_mtime).parent
                raise InputError(f"{path}: it holds runs; give one, such as the newest, {newest}")
            raise InputError(f"{path}: {cause}; give a folder that simulate or replay has made")
        if not layout.is_run_database(file):
            raise _damaged(file, "it does not begin as a run's database does")
    except OSError as error:
        raise InputError(f"{file}: {os_cause(error)}; check that you may read it") from None
    with _connect(file) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > layout.FORMAT_VERSION:
            raise InputError(
                f"{file}: the run has format {version}, and this wattkeep reads up to "
                f"{layout.FORMAT_VERSION}; upgrade wattkeep"
            )
        try:
            rows = database.execute("SELECT name, json FROM metadata")
            metadata = {name: json.loads(text) for name, text in rows}
        except (sqlite3.OperationalError, ValueError) as error:
            raise _damaged(file, str(error)) from None
    if missing := _METADATA - metadata.keys():
        raise _damaged(file, f"its metadata has no {min(missing)}")
    return Run(folder, metadata)


@contextmanager
def _connect(file: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)) as database:
            yield database
    except (sqlite3.OperationalError, sqlite3.ProgrammingError) as error:
        raise InputError(f"{file}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise _damaged(file, str(error)) from None


def _damaged(file: Path, cause: str) -> InputError:
    return InputError(f"{file}: the run is damaged ({cause}); copy it again, or repeat the run")


def _has(schema: TableSchema, name: str) -> bool:
    return any(column.name == name for column in schema.columns)


def _name_filters(
    schema: TableSchema, device: Names | None, level: Names | None, job: Names | None
) -> Iterator[tuple[str, str]]:
    # One JSON parameter holds any number of names; SQLite bounds the number of `?`.
    given = "(SELECT value FROM json_each(?))"
    for what, names, candidates, among in (
        ("device", device, _DEVICE_COLUMNS, given),
        ("level", level, _DEVICE_COLUMNS, f"(SELECT device FROM device WHERE level IN {given})"),
        ("job", job, ("job",), given),
    ):
        if names is None:
            continue
        column = next((each for each in candidates if _has(schema, each)), None)
        if column is None:
            raise InputError(f'table "{schema.name}" has no {what}; leave that filter out')
        yield f'"{column}" IN {among}', json.dumps([names] if isinstance(names, str) else [*names])


def _time_filters(
    time: str, start: Moment | None, end: Moment | None
) -> Iterator[tuple[str, float]]:
    if start is not None:
        yield '("end" IS NULL OR "end" >= ?)' if time == "start" else "tick >= ?", _unix_s(start)
    if end is not None:
        yield f"{time} < ?", _unix_s(end)


def _unix_s(moment: Moment) -> float:
    import pandas as pd

    if not isinstance(moment, str | datetime):
        return float(moment)
    try:
        return pd.Timestamp(moment).timestamp()
    except ValueError:
        raise InputError(f'"{moment}" is not a time; write it like 2026-03-01T12:00:00Z') from None


def _typed(frame: pd.DataFrame, schema: TableSchema) -> pd.DataFrame:
    """Numbers are numbers even in a table that is empty, or a column that is all unknown."""
    for column in schema.columns:
        if column.type is not str:
            has_unknown = frame[column.name].isna().any()
            frame[column.name] = frame[column.name].astype(float if has_unknown else column.type)
    return frame
