"""Deletes old rows. A row stays while it still stands: an open episode, or the last change of
something that is sent only when it changes.
"""

import sqlite3

from wattkeep.model.messages.tables import TableSchema
from wattkeep.store import layout

# For each table of changes: what a change is of, and when its last one is worth keeping.
_CHANGE_TABLES = {
    "cap": ("job", "cap_w IS NOT NULL"),
    "floor": ("job", "floor_w > 0"),
    "job_device": ("device", 'device IN (SELECT device FROM dimmer WHERE "end" IS NULL)'),
    "job_rack": ("rack", "TRUE"),
    "job_sharing": ("rack", "TRUE"),
    "plane": ("network", "TRUE"),
    "rack_capacity": ("rack", "capacity < 1"),
    "repair": ("network", "TRUE"),
    "thermal_cap": ("rack", "cap_w IS NOT NULL"),
}


def forget_before(database: sqlite3.Connection, tick: int) -> None:
    for schema in layout.RESULT_TABLES.values():
        with database:
            database.execute(_forgetting(schema), [tick])


def outlasts_its_tick(schema: TableSchema) -> bool:
    """Whether a row from before a time can still stand then."""
    return schema.name in _CHANGE_TABLES or is_episode(schema)


def is_episode(schema: TableSchema) -> bool:
    return any(column.name == "end" for column in schema.columns)


def _forgetting(schema: TableSchema) -> str:
    table = f'"{schema.name}"'
    if is_episode(schema):
        return f'DELETE FROM {table} WHERE "end" < ?1'
    if schema.name not in _CHANGE_TABLES:
        return f"DELETE FROM {table} WHERE tick < ?1"
    subject, matters = _CHANGE_TABLES[schema.name]
    later = f"later.{subject} = {table}.{subject} AND later.tick > {table}.tick AND later.tick < ?1"
    replaced = f"EXISTS (SELECT 1 FROM {table} AS later WHERE {later})"
    return f"DELETE FROM {table} WHERE tick < ?1 AND (NOT ({matters}) OR {replaced})"
