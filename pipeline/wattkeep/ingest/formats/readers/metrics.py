"""Readers for what collectors save: line protocol, Prometheus text and JSON."""

from collections.abc import Callable, Iterator

from wattkeep.ingest.formats.batch import Batch, ReadOptions, Skip
from wattkeep.ingest.formats.metrics.batching import Parsed, to_batches
from wattkeep.ingest.formats.metrics.parsing import Metric, parse_line_protocol, parse_sample
from wattkeep.ingest.formats.readers.json_metrics import read_json
from wattkeep.ingest.formats.text import Text
from wattkeep.ingest.formats.unix_time import TimeError
from wattkeep.ingest.mapping.guessing.power_fields import power_fields

_SAMPLED_LINES = 20
_LONGEST_HELP = 500
_DAY_MS = 86_400_000
_UNFINISHED_NOTE = "The last line has no line end and no timestamp, and was taken to be whole."


def read_line_protocol(text: Text, options: ReadOptions) -> Iterator[Batch] | None:
    parts = parse_line_protocol_text(text)
    return None if parts is None else to_batches(text, options, parts)


def read_prometheus(text: Text, options: ReadOptions) -> Iterator[Batch] | None:
    parts = parse_prometheus_text(text)
    return None if parts is None else to_batches(text, options, parts)


def parse_line_protocol_text(text: Text) -> Iterator[Parsed] | None:
    """None if the text is something else."""
    lines = _first_lines(text)
    # A log line such as `12:00:00 power=700` would parse, with its time as the measurement.
    points = [
        line for line in lines if not line[0].isdigit() and _parses(parse_line_protocol, line)
    ]
    if not points or 2 * len(points) < len(lines):
        return None
    return _parts(text, parse_line_protocol, Skip.BAD_LINE_PROTOCOL)


def parse_prometheus_text(text: Text) -> Iterator[Parsed] | None:
    """None if the text is something else."""
    lines = _first_lines(text)
    samples = [line for line in lines if _parses(parse_sample, line)]
    declared = any(line.startswith(("# HELP ", "# TYPE ")) for line in text.head)
    # `node1 700 1773748800` is a sample too, but more likely a row of a table.
    marked = any("{" in line or "_watts" in line.split()[0] for line in samples)
    if not (declared or marked) or 2 * len(samples) < len(lines):
        return None
    return _parts(text, parse_sample, Skip.NOT_POWER)


def _first_lines(text: Text) -> list[str]:
    return [line for line in map(str.strip, text.head) if line and line[0] != "#"][:_SAMPLED_LINES]


def _parses(parse: Callable[[str], Metric], line: str) -> bool:
    try:
        parse(line)
    except ValueError as error:
        return isinstance(error, TimeError)
    return True


def _parts(text: Text, parse: Callable[[str], Metric], invalid: Skip) -> Iterator[Parsed]:
    last_ms = None
    for chunk in text.chunks():
        parsed = Parsed()
        lines = map(str.strip, chunk.data.decode().split("\n"))
        for number, line in enumerate(lines, chunk.first_line):
            if not line or line[0] == "#":
                if line.startswith("# HELP "):
                    name, _, description = line[7:].partition(" ")
                    parsed.descriptions[name] = description[:_LONGEST_HELP]
                continue
            try:
                metric = parse(line)
                if chunk.unfinished and _lost_its_time(metric, last_ms):
                    raise ValueError("the last line is cut short")
            except ValueError as error:
                reason = Skip.BAD_TIME if isinstance(error, TimeError) else invalid
                message = f"{text.source}:{number}: {error}; check how it was saved"
                parsed.skip(number, Skip.CUT_SHORT if chunk.unfinished else reason, message)
                continue
            parsed.add(number, metric)
            last_ms = metric.time_ms
            if chunk.unfinished and last_ms is None and power_fields(metric):
                parsed.notes = (_UNFINISHED_NOTE,)
        yield parsed


def _lost_its_time(metric: Metric, last_ms: int | None) -> bool:
    """A line that is cut anywhere has no timestamp, or one that is far from the line before."""
    if last_ms is None:
        return False
    return metric.time_ms is None or abs(metric.time_ms - last_ms) > _DAY_MS


METRIC_READERS: dict[str, Callable[[Text, ReadOptions], Iterator[Batch] | None]] = {
    "JSON": read_json,
    "Prometheus text": read_prometheus,
    "line protocol": read_line_protocol,
}
