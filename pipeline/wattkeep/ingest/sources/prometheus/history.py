"""Saves a stretch of a Prometheus's history as a file of query replies, for any replay to read.

A range query would repeat a dead sensor's last value for five minutes, under times of its own. So a
selector is asked as `selector[span]`, which gives the samples as they were scraped. Pages shrink
when the server refuses one as too large, and grow while they are small.
"""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import msgspec

from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.mapping.guessing.power_fields import power_fields
from wattkeep.ingest.mapping.rules import gpu_rule, match_rules
from wattkeep.ingest.sources.http_client import TooMuchError
from wattkeep.ingest.sources.prometheus.client import PrometheusClient
from wattkeep.model.errors import InputError, RunError
from wattkeep.model.names import first_few
from wattkeep.model.units import format_seconds, format_time
from wattkeep.schema.deployment.gateway import Rule

_SELECTOR = re.compile(
    r"""\s*(?:[A-Za-z_:][\w:]*)?\s*(?:\{(?:[^"'}]|"(?:[^"\\]|\\.)*"|'[^']*')*\})?\s*"""
)
_NAME = re.compile(r"[A-Za-z_:][\w:]*", re.ASCII)
_FIRST_PAGE_MS = 600_000
_LEAST_PAGE_MS = 1000
_PAGE_SAMPLES = 200_000
# Prometheus gives at most 11,000 points of a series.
_MOST_STEPS = 10_000
_STEP_S = 15

Series = list[dict[str, Any]]


@dataclass(frozen=True)
class HistoryQuery:
    start_ms: int
    end_ms: int
    queries: Sequence[str] = ()
    """With none, the metrics are those that are known to be power."""
    step_s: float | None = None
    """For a query that calculates, and so has no samples of its own."""
    for_site: bool = False
    """Then GPUs' limits, throttle reasons and temperatures are of use too."""
    rules: Sequence[Rule] = ()


async def save_history(
    client: PrometheusClient,
    asked: HistoryQuery,
    file: BinaryIO,
    on_progress: Callable[[float], None],
) -> list[str]:
    """Write a line for each page, and return notes on it. Raises InputError or RunError."""
    queries = asked.queries or [await _known_metrics(client, asked)]
    step_ms = max(1, round((asked.step_s or _STEP_S) * 1000))
    calculated = [query for query in queries if not _SELECTOR.fullmatch(query)]
    longest_ms = _MOST_STEPS * step_ms if calculated else asked.end_ms - asked.start_ms + 1
    pages: list[Callable[[int, int], Awaitable[Series]]] = [
        partial(_steps, client, query, asked.start_ms, step_ms)
        if query in calculated
        else partial(_samples, client, query)
        for query in queries
    ]
    first_ms, page_ms, saved = asked.start_ms, min(_FIRST_PAGE_MS, longest_ms), 0
    while first_ms <= asked.end_ms:
        last_ms = min(first_ms + page_ms - 1, asked.end_ms)
        try:
            result = [series for page in pages for series in await page(first_ms, last_ms)]
        except TooMuchError:
            if last_ms - first_ms < _LEAST_PAGE_MS:
                raise
            longest_ms = page_ms = (last_ms - first_ms + 1) // 2
            continue
        if samples := sum(len(series["values"]) for series in result):
            file.write(msgspec.json.encode({"resultType": "matrix", "result": result}) + b"\n")
        first_ms, saved = last_ms + 1, saved + samples
        if 2 * samples < _PAGE_SAMPLES:
            page_ms = min(2 * page_ms, longest_ms)
        on_progress((first_ms - asked.start_ms) / (asked.end_ms + 1 - asked.start_ms))
    if not saved:
        raise InputError(f"--query: {_span(client, asked)} has no sample of {first_few(queries)}")
    return [
        f"{query} has no samples of its own, so it was worked out every "
        f"{format_seconds(step_ms / 1000)} (--interval). A dead sensor may count in it for "
        "5 minutes."
        for query in calculated
    ]


async def _known_metrics(client: PrometheusClient, asked: HistoryQuery) -> str:
    """A selector of the metrics of power that the server has, or else of its counters of energy."""
    span = {"start": _time(asked.start_ms), "end": _time(asked.end_ms)}
    names = await client.get("label/__name__/values", span)
    # Only the names are known yet, so a rule counts whatever labels it asks for.
    rules = [rule.model_copy(update={"where": {}}) for rule in asked.rules]
    power, energy, others = [], [], []
    # A recording rule, with its colons, only repeats the metrics that it is made from.
    for name in (each for each in names or () if _NAME.fullmatch(str(each))):
        metric = Metric(name, {}, {"value": 0.0}, None)
        kinds = {field.meaning.is_energy for field in power_fields(metric)}
        if match_rules(rules, metric) or (False in kinds and ":" not in name):
            power.append(name)
        elif kinds and ":" not in name:
            energy.append(name)
        elif asked.for_site and gpu_rule(name, name):
            others.append(name)
    if not (power or energy):
        raise InputError(
            f"--prometheus: {_span(client, asked)} has no metric that is known to be power; "
            "check the times, or name one with --query"
        )
    return '{{__name__=~"{}"}}'.format("|".join([*(power or energy), *others]))


async def _samples(client: PrometheusClient, selector: str, first_ms: int, last_ms: int) -> Series:
    # Prometheus 2 includes a range's first moment and 3 does not, so ask for one more and trim.
    query = f"{selector.strip()}[{last_ms - first_ms + 1}ms]"
    data = await client.get("query", {"query": query, "time": _time(last_ms)})
    return _within(client, data, first_ms, last_ms)


async def _steps(
    client: PrometheusClient, query: str, origin_ms: int, step_ms: int, first_ms: int, last_ms: int
) -> Series:
    first_ms += (origin_ms - first_ms) % step_ms
    if first_ms > last_ms:
        return []
    span = {"start": _time(first_ms), "end": _time(last_ms), "step": f"{step_ms}ms"}
    return _within(
        client, await client.get("query_range", {"query": query, **span}), first_ms, last_ms
    )


def _within(client: PrometheusClient, data: Any, first_ms: int, last_ms: int) -> Series:
    try:
        return [
            {"metric": series["metric"], "values": values}
            for series in data["result"]
            if (
                values := [
                    x for x in series.get("values", ()) if first_ms <= round(x[0] * 1000) <= last_ms
                ]
            )
        ]
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        raise RunError(f"--prometheus: the reply of {client.name} holds no series") from None


def _time(time_ms: int) -> str:
    return f"{time_ms / 1000:.3f}"


def _span(client: PrometheusClient, asked: HistoryQuery) -> str:
    start, end = format_time(asked.start_ms / 1000), format_time(asked.end_ms / 1000)
    return f"from {start} to {end}, {client.name}"
