"""Holds what InfluxDB has stored against an embedded replay of the recorded log."""

import asyncio
from collections import defaultdict

from line_protocol_parser import parse_line

from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import Table
from wattkeep.services.embedded.recording_source import RecordingSource
from wattkeep.store.recording import Recording
from wattkeep_sinks.influx.lines import MEASUREMENTS, LineWriter

_NS = 1_000_000_000
_TAGS = {each.name: [name for name, _ in each.tags] for each in MEASUREMENTS.values()}


def _key(measurement, columns, time_ns):
    return measurement, tuple(columns.get(tag) for tag in _TAGS[measurement]), time_ns


def replayed_points(path, run):
    """Later points overwrite earlier ones, as in InfluxDB. Also gives the ticks."""
    points, ticks = defaultdict(dict), []

    async def play(recording):
        site, settings = recording.heading.site, recording.heading.settings
        pipeline, lines = Pipeline(site, settings), LineWriter(site.name, Origin.SIMULATED, run)
        async for given in RecordingSource(recording, settings.sensors.jump_s).ticks():
            ticks.append(given.tick)
            if given.setup:
                pipeline.reload(given.tick, given.setup.site, given.setup.settings)
            outputs = pipeline.step(given.tick, given.frames, given.orders, given.misses)
            for line in (x for out in outputs if isinstance(out, Table) for x in lines.lines(out)):
                point = parse_line(line)
                own = points[_key(point["measurement"], point["tags"], point["time"])]
                own.update(point["tags"] | point["fields"])

    with path.open("rb") as file:
        asyncio.run(play(Recording(path.name, file)))
    return points, range(ticks[0], ticks[-1] + 1)


def stored_points(influx):
    return {
        _key(name, row, row["time"]): {
            k: v for k, v in row.items() if v is not None and k != "time"
        }
        for name in _TAGS
        for row in influx.query(f'SELECT * FROM "{name}"')
    }


def differences(rig):
    """How many points were compared, the wrong ones, and the gaps. The workers outlive the log."""
    expected, ticks = replayed_points(rig.recording, rig.kafka.prefix)
    stored = stored_points(rig.influx)
    wrong = []
    for key, point in expected.items():
        goes_on = point.get("ongoing") or ("start" in point and "end" not in point)
        if key not in stored or (stored[key] != point and not goes_on):
            wrong.append((key, "expected", point, "stored", stored.get(key)))
    for key, point in stored.items():
        # A row for a span is written once the span is over, and an incident once it is gathered.
        span_s = 1 if point.get("span_s") == 1 and point.get("level") == "msb" else 61
        if key not in expected and key[2] // _NS + span_s <= ticks[-1]:
            wrong.append((key, "not expected", point))
    gaps = [
        (msb, tick, "has a gap")
        for msb in ("msb-1", "msb-2")
        for tick in ticks
        if "power_w" not in stored.get(("power", (msb, "msb"), tick * _NS), ())
    ]
    return len(expected), wrong, gaps


def assert_history_is_whole(rig):
    compared, wrong, gaps = differences(rig)
    wrong += gaps
    assert compared > 500
    assert not wrong, f"{len(wrong)} of {compared} points, the first: {wrong[:5]}"
