"""What a run folder holds, and the SQL shape of its database."""

from pathlib import Path

from wattkeep.model.messages.tables import SCHEMAS, Column, TableSchema

FORMAT_VERSION = 2
"""The newest, kept in SQLite's `user_version`. A run has the version of its site, since an older
reader would misread one of a supply graph, and no other."""

APPLICATION_ID = int.from_bytes(b"watk")
_APPLICATION_ID_BYTES = slice(68, 72)

DATABASE = "run.db"
SUMMARY = "summary.json"
REPORT = "report.html"
STATE = "state.db"
"""Only in the folder of a live site."""

RESULT_TABLES = {schema.name: schema for schema in SCHEMAS.values()}

DEVICES = TableSchema(
    "device",
    (
        Column("device", str, True),
        Column("level", str, True),
        Column("feeds", str, True),
        Column("rating_w", float, True),
        Column("load_w", float, True),
        Column("gpus", int, True),
    ),
    key=("device",),
)

IS_HEAD = "device.feeds = '[]' AND device.level NOT IN ('site', 'building')"
"""A condition on `device`, for the heads of the domains."""

METADATA = TableSchema(
    "metadata", (Column("name", str, True), Column("json", str, True)), key=("name",)
)

_SQL_TYPES = {str: "TEXT", int: "INTEGER", float: "REAL", bool: "INTEGER"}


def create_statement(schema: TableSchema) -> str:
    # Without a rowid the key is the table, so one device's history lies together, with no index.
    columns = ", ".join(f'"{column.name}" {_SQL_TYPES[column.type]}' for column in schema.columns)
    key = ", ".join(f'"{name}"' for name in schema.key)
    return (
        f'CREATE TABLE IF NOT EXISTS "{schema.name}" ({columns}, PRIMARY KEY ({key})) WITHOUT ROWID'
    )


def upsert_statement(schema: TableSchema) -> str:
    return f'REPLACE INTO "{schema.name}" VALUES ({", ".join("?" * len(schema.columns))})'


def is_run_database(path: Path) -> bool:
    """Whether wattkeep wrote this file, in any format version. Reads the header alone."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(_APPLICATION_ID_BYTES.stop)
    return int.from_bytes(header[_APPLICATION_ID_BYTES]) == APPLICATION_ID
