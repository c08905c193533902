"""`wattkeep replay`: recorded power through the pipeline, with no servers and no config."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from wattkeep_cli import options


def _odd_file_flag(metavar: str, text: str, **limits: Any) -> Any:
    panel = "For files that leave doubt"
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel, **limits)


def replay(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", help="Files or folders, plain or gzipped.", readable=False
        ),
    ],
    site: options.SiteName = None,
    limit: Annotated[
        str | None, typer.Option(metavar="POWER", help="A limit on the total, like 440kW.")
    ] = None,
    speed: options.Speed = None,
    notify: options.Notify = False,
    out: options.Out = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
    tz: Annotated[
        str | None, _odd_file_flag("ZONE", "The zone of times that name none: Europe/Paris.")
    ] = None,
    unit: Annotated[str | None, _odd_file_flag("mW|W|kW|MW", "The unit of bare numbers.")] = None,
    time_column: Annotated[
        str | None, _odd_file_flag("NAME", "A name or a number; date,time joins two.")
    ] = None,
    device_column: Annotated[
        str | None, _odd_file_flag("NAME", "A name or a number; host,gpu joins two.")
    ] = None,
    power_column: Annotated[str | None, _odd_file_flag("NAME", "A name or a number.")] = None,
    reference_column: Annotated[
        str | None, _odd_file_flag("NAME", "A trusted meter to calibrate the power against.")
    ] = None,
    interval: Annotated[
        str | None, _odd_file_flag("DURATION", "The time between samples that have none: 1s.")
    ] = None,
    devices: Annotated[
        int | None, _odd_file_flag("COUNT", "How many devices take turns in unnamed rows.", min=1)
    ] = None,
    decimal: Annotated[
        str | None, _odd_file_flag("point|comma", "The decimal mark, for numbers like 1,234.")
    ] = None,
    date_order: Annotated[
        str | None, _odd_file_flag("dmy|mdy", "For dates like 01/02/2026.")
    ] = None,
) -> None:
    """Replay recorded power: tables of time, device and watts, and MLPerf power logs.

    With --limit it shows what Dimmer would have decided. The recorded load does not react.

    Example: wattkeep replay power.csv --limit 440kW
    """
    from wattkeep.ingest.batch import ReadOptions
    from wattkeep.ingest.trace import read_trace
    from wattkeep.model.deployment import load_deployment
    from wattkeep.model.frames import Origin
    from wattkeep.model.site_file import load_site
    from wattkeep.model.units import parse_seconds, parse_watts
    from wattkeep.runtime.trace_source import TraceSource
    from wattkeep_cli.embedded_run import run_and_report

    limit_w = None if limit is None else options.quantity("--limit", limit, parse_watts)
    interval_s = (
        None if interval is None else options.quantity("--interval", interval, parse_seconds)
    )
    deployment = load_deployment(config)
    settings = deployment.settings.with_overrides(overrides or ())
    known_site = None
    if site is not None:
        known_site = load_site(site)
    elif deployment.site:
        known_site = load_site(deployment.site, deployment.folder)
    with _reading_bar() as on_progress:
        trace = read_trace(
            paths,
            site=known_site,
            limit_w=limit_w,
            settings=settings,
            options=ReadOptions(
                tz,
                unit,
                time_column,
                device_column,
                power_column,
                decimal,
                date_order,
                interval_s=interval_s,
                devices=devices,
                reference_column=reference_column,
            ),
            on_progress=on_progress,
        )
    with trace:
        source = TraceSource(trace)
        run_and_report(
            site=trace.site,
            settings=trace.settings,
            source=source,
            origin=Origin.REPLAYED,
            title=_title(paths),
            progress=source.progress,
            describe=trace.describe,
            deployment=deployment,
            speed=speed,
            notify=notify,
            out=out,
            as_json=as_json,
        )


def _title(paths: list[Path]) -> str:
    name = paths[0].name or paths[0].resolve().name
    return name if len(paths) == 1 else f"{name} and {len(paths) - 1} more"


@contextmanager
def _reading_bar() -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Reading", total=1)
        yield lambda share: bar.update(
            task, completed=share, description="Reading" if share < 1 else "Putting in order"
        )
