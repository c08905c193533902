"""Small traces to read, and what came of reading them."""

from types import SimpleNamespace

from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.formats.readers import read_batches
from wattkeep.ingest.sources.files.finding import find_files, open_text
from wattkeep.ingest.sources.files.trace import read_trace

NOON = 1_773_748_800
"""2026-03-17T12:00:00Z"""


def save(folder, content, name="power.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def table(rows):
    """Rows of seconds after noon, device and watts."""
    return "time,device,watts\n" + "".join(f"{NOON + t:.3f},{d},{w}\n" for t, d, w in rows)


def read(folder, content, name="power.csv", **options):
    """Rows of seconds after noon, device and watts; the skipped lines; and what was assumed."""
    (file,) = find_files([save(folder, content, name)])
    result = SimpleNamespace(rows=[], skipped={}, assumed={})
    with open_text(file, lambda _: None) as text:
        for batch in read_batches(text, ReadOptions(**options)):
            for time_ms, device, watts in zip(
                batch.time_ms, batch.device, batch.watts, strict=True
            ):
                seconds = (int(time_ms) - NOON * 1000) / 1000
                result.rows.append((seconds, batch.names[device], round(float(watts), 6)))
            for reason, lines in batch.skipped.items():
                for line in lines.tolist():
                    result.skipped[line] = reason
            result.assumed |= batch.assumed
    return result


def missing_fields(folder, content, name="power.csv", **options):
    """For each device that a replay finds without its power field: the seconds, and the field."""
    found = {}
    with read_trace(save(folder, content, name), options=ReadOptions(**options)) as trace:
        for tick, (frame,) in trace.frames():
            for each in frame.conditions:
                field = each.summary.split('"')[1]
                found.setdefault((each.subject, field), []).append(tick % NOON)
    return found
