"""The run that a command reads: a folder, or a stretch of a deployment's history."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattkeep.model.errors import InputError, quoted

if TYPE_CHECKING:
    from wattkeep.schema.deployment.loading import Deployment
    from wattkeep.store.reading import Run

_LONGEST_DAYS = 31

RunFolder = Annotated[
    Path | None,
    typer.Argument(
        metavar="RUN",
        help="A run folder. Or else give --config, and a stretch with --start and --end.",
        readable=False,
    ),
]
Start = Annotated[
    str | None, typer.Option(metavar="TIME", help="With --config: a date, or RFC 3339.")
]
End = Annotated[str | None, typer.Option(metavar="TIME", help="Written likewise.")]
HistoryName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="With --config: read InfluxDB, and this value of its tag `run`."
    ),
]


def choose_run(
    folder: Path | None, config: Path | None, start: str | None, end: str | None, name: str | None
) -> Run:
    """History is first copied into a new run folder. Raises InputError or RunError."""
    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep.store.folder import new_run_folder
    from wattkeep.store.reading import open_run

    if folder is not None and all(each is None for each in (config, start, end, name)):
        return open_run(folder)
    if folder is not None or config is None or (start is None) != (end is None):
        raise InputError("RUN: give a run folder, or else --config; --start and --end go together")
    deployment = load_deployment(config)
    if start is None or end is None:
        ticks = _newest_ticks(_own_history(deployment, config, name))
    else:
        ticks = range(_tick("--start", start), _tick("--end", end))
    if not 0 < len(ticks) <= _LONGEST_DAYS * 86400:
        raise InputError(f"--end: give a time after --start, by at most {_LONGEST_DAYS} days")
    with new_run_folder(None, "history") as made:
        _copy_history(deployment, config, made.draft, ticks, name)
    print(f"That stretch of the history is now the run {made.path}", file=sys.stderr)
    return open_run(made.path)


def beside(run: Run, out: Path | None) -> Path | None:
    """The folder for an answer about a run. Raises InputError if it would replace that run."""
    if out and out.resolve() == run.path.resolve():
        raise InputError(f"--out: {out} is the run itself; choose another folder")
    return out


def _own_history(deployment: Deployment, config: Path, name: str | None) -> Run | None:
    """What `wattkeep run` has kept for this deployment."""
    from wattkeep.services.control.running_sites import running_folders
    from wattkeep.store import layout
    from wattkeep.store.live_folder import usual_folder
    from wattkeep.store.reading import open_run
    from wattkeep_cli.choices import choose_site

    own = [*running_folders(config), usual_folder(deployment, choose_site(deployment, None).name)][
        0
    ]
    # A trial in shadow beside a deployment on Kafka is not that deployment's history.
    is_own = not name and "kafka" not in deployment.document.data
    if is_own and (own / layout.DATABASE).exists():
        return open_run(own)
    if not deployment.influxdb:
        raise InputError(f"{config}: it has no `influxdb`, and no `wattkeep run` has used {own}")
    return None


def _newest_ticks(history: Run | None) -> range:
    from wattkeep.store.queries.power import power_ticks

    if not (kept := history and power_ticks(history)):
        raise InputError("--config: choose a stretch of its history with --start and --end")
    return kept[-_LONGEST_DAYS * 86400 :]


def _copy_history(
    deployment: Deployment, config: Path, folder: Path, ticks: range, name: str | None
) -> None:
    import asyncio

    from wattkeep.schema.site_config import SiteConfig
    from wattkeep.store.excerpt import copy_excerpt
    from wattkeep.store.queries.power import power_ticks
    from wattkeep.store.reading import open_run
    from wattkeep_cli.choices import choose_site
    from wattkeep_sinks.influx.excerpt import InfluxHistory

    if history := _own_history(deployment, config, name):
        kept = power_ticks(history)
        if not deployment.influxdb or (kept and kept.start <= ticks.start):
            copy_excerpt(history, folder, ticks)
            if not power_ticks(open_run(folder)):
                raise InputError(f"--start: {history.path} has nothing in that time")
            return
    assert deployment.influxdb
    setup = SiteConfig(choose_site(deployment, None), deployment.settings)
    influx = InfluxHistory(deployment.influxdb, deployment.influx_token(), setup)
    asyncio.run(influx.copy_excerpt(folder, ticks, name))


def _tick(flag: str, text: str) -> int:
    from wattkeep_sinks.views.explain.moments import dated

    try:
        return dated(text.strip())
    except (ValueError, OverflowError):
        raise InputError(
            f"{flag}: {quoted(text)} is not a time; write it like 2027-01-15T08:00:00Z"
        ) from None
