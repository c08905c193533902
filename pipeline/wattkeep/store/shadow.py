"""When a live site ran in shadow. One history can outlast many starts, with `--enforce` or not."""

import json
import sqlite3

from wattkeep.store.reading import Run
from wattkeep.store.writing import put_metadata

SHADOW = "shadow"
"""In the metadata: the start and the end of each stretch. One that goes on has no end."""


def note_start(database: sqlite3.Connection, tick: int, in_shadow: bool) -> None:
    stored = database.execute("SELECT json FROM metadata WHERE name = ?", [SHADOW]).fetchone()
    stretches = json.loads(stored[0]) if stored else []
    was_in_shadow = bool(stretches) and stretches[-1][1] is None
    if in_shadow and not was_in_shadow:
        stretches.append([tick, None])
    elif was_in_shadow and not in_shadow:
        stretches[-1][1] = tick
    put_metadata(database, {SHADOW: stretches})


def shadow_ticks(run: Run, ticks: range) -> list[range]:
    """The stretches of these ticks in which no cap was applied."""
    clipped = (
        range(max(start, ticks.start), ticks.stop if end is None else min(end, ticks.stop))
        for start, end in run.metadata.get(SHADOW, ())
    )
    return [each for each in clipped if each]
