"""A stretch of a deployment's history as a run of its own, which every query can then read."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from wattkeep.model.messages.frames import Origin
from wattkeep.schema.site_config import SiteConfig
from wattkeep.store import layout
from wattkeep.store.reading import Run
from wattkeep.store.retention import forget_before, is_episode, outlasts_its_tick
from wattkeep.store.shadow import SHADOW
from wattkeep.store.writing import describe_run, explained, put_metadata


@contextmanager
def new_excerpt(
    folder: Path, setup: SiteConfig, origin: Origin, ticks: range
) -> Iterator[sqlite3.Connection]:
    """To be filled. Of the rows from before the ticks, those that still stand then are kept."""
    path = folder / layout.DATABASE
    with explained(path), closing(sqlite3.connect(path.resolve().as_uri(), uri=True)) as database:
        describe_run(database, setup, origin, setup.site.name)
        with database:
            yield database
        forget_before(database, ticks.start)


def copy_excerpt(history: Run, folder: Path, ticks: range) -> None:
    """The history may be written to meanwhile. Raises RunError."""
    setup = SiteConfig(history.site, history.settings)
    source = f"{(history.path / layout.DATABASE).resolve().as_uri()}?mode=ro"
    with new_excerpt(folder, setup, history.origin, ticks) as database:
        database.execute("ATTACH ? AS history", [source])
        put_metadata(database, {SHADOW: history.metadata.get(SHADOW, [])})
        for name, schema in layout.RESULT_TABLES.items():
            # An earlier wattkeep wrote fewer tables and columns.
            stored = database.execute("SELECT name FROM pragma_table_info(?, 'history')", [name])
            known = {column.name for column in schema.columns}
            if columns := ", ".join(f'"{each}"' for (each,) in stored if each in known):
                where = f"{'start' if is_episode(schema) else 'tick'} < :stop"
                where += "" if outlasts_its_tick(schema) else " AND tick >= :start"
                database.execute(
                    f'INSERT INTO main."{name}" ({columns}) '
                    f'SELECT {columns} FROM history."{name}" WHERE {where}',
                    {"start": ticks.start, "stop": ticks.stop},
                )
