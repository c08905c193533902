"""Reads a stretch of results back from InfluxDB, by InfluxQL."""

import ssl
from collections.abc import AsyncIterator
from http import HTTPStatus
from pathlib import Path
from typing import Any

import msgspec

from wattkeep.ingest.sources.http_client import HttpClient, TooMuchError
from wattkeep.model.errors import InputError, RunError
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.tables import SCHEMAS
from wattkeep.model.names import first_few, printable
from wattkeep.schema.deployment.file import InfluxConfig
from wattkeep.schema.site_config import SiteConfig
from wattkeep.store import layout
from wattkeep.store.excerpt import new_excerpt
from wattkeep.store.retention import outlasts_its_tick
from wattkeep_sinks.influx.lines import stored_tag

LOOK_BACK_S = 31 * 86400
"""For the caps and episodes that already stood at the start."""
_MOST_ROWS, _ANSWER_S, _NAMES_SHOWN = 20_000, 120, 8


class _Series(msgspec.Struct):
    columns: list[str]
    values: list[list[Any]] = []
    tags: dict[str, str] = {}
    partial: bool = False


class _Result(msgspec.Struct):
    series: list[_Series] = []
    error: str = ""


class _Reply(msgspec.Struct):
    results: tuple[_Result]


class InfluxHistory:
    def __init__(self, config: InfluxConfig, token: str, setup: SiteConfig) -> None:
        headers = {"Authorization": f"Token {token}"} if token else {}
        tls = ssl.create_default_context()
        self._client = HttpClient(config.url, headers, tls, "influxdb", _ANSWER_S)
        self._bucket, self._setup = config.bucket, setup
        self._tags = {"site": stored_tag(setup.site.name)}

    async def copy_excerpt(self, folder: Path, ticks: range, run: str | None) -> None:
        """`run` is a value of that tag. Raises InputError or RunError."""
        async with self._client:
            self._tags |= await self._find_run(ticks, run)
            with new_excerpt(folder, self._setup, Origin(self._tags["origin"]), ticks) as database:
                for schema in SCHEMAS.values():
                    first = ticks.start - LOOK_BACK_S * outlasts_its_tick(schema)
                    async for points in self._points(schema.name, range(first, ticks.stop)):
                        rows = ([x.get(each.name) for each in schema.columns] for x in points)
                        database.executemany(layout.upsert_statement(schema), rows)

    async def _find_run(self, ticks: range, run: str | None) -> dict[str, str]:
        select = "SELECT count(power_w) FROM power WHERE level = 'site' AND {} GROUP BY run, origin"
        stored = [each.tags for each in await self._ask(select, ticks)]
        live = [each for each in stored if each["origin"] == Origin.LIVE]
        found = [x for x in stored if x["run"] == stored_tag(run)] if run else live or stored
        if not stored:
            site = printable(self._setup.site.name)
            raise InputError(f"--start: InfluxDB has nothing of the site {site} in that time")
        if len(found) != 1:
            names = first_few([printable(each["run"]) for each in stored], _NAMES_SHOWN)
            raise InputError(f"--history: name one of the runs that InfluxDB has then: {names}")
        return found[0]

    async def _points(self, name: str, ticks: range) -> AsyncIterator[list[dict[str, Any]]]:
        """In time order. A stretch that is too much for one answer is halved."""
        try:
            found = await self._ask(f'SELECT * FROM "{name}" WHERE {{}} LIMIT {_MOST_ROWS}', ticks)
            if any(each.partial or len(each.values) >= _MOST_ROWS for each in found):
                raise TooMuchError(f"influxdb: one second of {name} is too much for one answer")
        except TooMuchError:
            if len(ticks) == 1:
                raise
            for half in (ticks[: len(ticks) // 2], ticks[len(ticks) // 2 :]):
                async for points in self._points(name, half):
                    yield points
            return
        for series in found:
            points = [dict(zip(series.columns, each, strict=True)) for each in series.values]
            yield [point | {"tick": point.get("tick") or point["time"]} for point in points]

    async def _ask(self, select: str, ticks: range) -> list[_Series]:
        """The conditions on tags and time take the place of `{}`."""
        terms = [f'"{tag}" = ${tag}' for tag in self._tags]
        terms += f"time >= {max(ticks.start, 0)}s", f"time < {max(ticks.stop, 0)}s"
        query = {"q": select.format(" AND ".join(terms)), "db": self._bucket, "epoch": "s"}
        query["params"] = msgspec.json.encode(self._tags).decode()
        status, body = await self._client.fetch("/query", query)
        if status != HTTPStatus.OK:
            raise RunError(f"influxdb: a query got {status}; check that the token may read")
        try:
            (result,) = msgspec.json.decode(body, type=_Reply).results
        except msgspec.DecodeError:
            raise RunError("influxdb: this is no answer to a query; check its url") from None
        if result.error:
            raise RunError(f"influxdb: a query failed: {printable(result.error[:200])}")
        return result.series
