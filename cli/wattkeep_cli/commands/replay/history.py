"""`wattkeep replay --prometheus`: fetches the history, and replays it as a file."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from wattkeep.ingest.formats.zones import find_zone
from wattkeep.ingest.inventory.jobs.times import unix_seconds
from wattkeep.ingest.sources.files.finding import TraceFile
from wattkeep.ingest.sources.prometheus.client import PrometheusClient
from wattkeep.ingest.sources.prometheus.history import HistoryQuery, save_history
from wattkeep.model.errors import InputError, RunError, os_cause
from wattkeep.model.units import parse_seconds
from wattkeep_cli.commands.replay.request import Request
from wattkeep_cli.commands.replay.traces import prepare_traces, reading_bar
from wattkeep_cli.http_flags import http_access

_FLAG = "--prometheus"
_TIMEOUT_S = 130
"""A little over Prometheus's own limit on a query."""


@dataclass(frozen=True)
class HistoryFlags:
    url: str
    start: str | None
    end: str | None
    queries: Sequence[str]
    token_file: str | None
    user: str | None
    password_file: str | None
    ca_file: str | None


def replay_history(request: Request, flags: HistoryFlags) -> None:
    client, reading = _client(flags), request.reading
    request = replace(request, title=client.name, reading=replace(reading, interval_s=None))
    traces = prepare_traces(request)
    start_ms, end_ms = span_ms(flags.start, flags.end, reading.tz)
    rules = request.deployment.gateway.rules
    asked = HistoryQuery(
        start_ms, end_ms, flags.queries, reading.interval_s, bool(traces.site), rules
    )

    async def fetch(file: BinaryIO) -> list[str]:
        async with client:
            with reading_bar("Fetching") as on_progress:
                return await save_history(client, asked, file, on_progress)

    with TemporaryDirectory(prefix="wattkeep-") as folder:
        path = Path(folder, "history.json")
        try:
            with path.open("wb") as file:
                notes = asyncio.run(fetch(file))
        except OSError as error:
            raise RunError(f"{folder}: {os_cause(error)}; set TMPDIR to a larger folder") from None
        saved = TraceFile(path, client.name, "prometheus", path.stat().st_size, named=True)
        replace(traces, notes=notes).replay([saved])


def span_ms(start: str | None, end: str | None, tz: str | None) -> tuple[int, int]:
    """Each is a time, or a duration before now. Raises InputError."""
    now_s = time.time()

    def read(flag: str, text: str) -> int:
        if text.lower() == "now":
            return round(now_s * 1000)
        if not text[-1:].isdigit():
            with suppress(ValueError):
                return round((now_s - parse_seconds(text.removeprefix("-"))) * 1000)
        try:
            if (unix_s := unix_seconds(text, find_zone(tz))) is not None:
                return round(unix_s * 1000)
        except ValueError:
            pass
        raise InputError(
            f"{flag}: {text[:80]!r} is not a time; write it like 2026-03-14T08:00:00Z, or like 7d "
            "for that long ago"
        )

    if start is None:
        raise InputError("--start: say from when, like 2026-03-14T08:00:00Z, or 7d for a week ago")
    start_ms, end_ms = read("--start", start), read("--end", end or "now")
    if start_ms >= end_ms:
        raise InputError("--end: it must come after --start")
    return start_ms, end_ms


def _client(flags: HistoryFlags) -> PrometheusClient:
    secrets = {"token_file": flags.token_file, "password_file": flags.password_file}
    access = http_access(_FLAG, flags.url, username=flags.user, ca_file=flags.ca_file, **secrets)
    return PrometheusClient(flags.url, access, _FLAG, _TIMEOUT_S)
