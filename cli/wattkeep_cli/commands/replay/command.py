"""`wattkeep replay`: recorded power through the pipeline, with no servers and no config."""

import math
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wattkeep.model.errors import InputError, unknown
from wattkeep_cli import options

if TYPE_CHECKING:
    from wattkeep_cli.commands.replay.request import Request

_PIPE = Path("-")
_MAX_GRACE_S = 3600


def _odd_file_flag(metavar: str, text: str, **limits: Any) -> Any:
    panel = "For files that leave doubt"
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel, **limits)


def _history_flag(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="From Prometheus")


def replay(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH",
            help="Files or folders, plain or gzipped; a recording; or - for standard input.",
            readable=False,
            show_default=False,
        ),
    ] = None,
    site: options.SiteName = None,
    limit: Annotated[
        str | None, typer.Option(metavar="POWER", help="A limit on the total, like 440kW.")
    ] = None,
    jobs: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="What ran on the site: sacct, squeue or a plain table."),
    ] = None,
    speed: options.Speed = None,
    to_kafka: Annotated[
        bool, typer.Option("--to-kafka", help="Play a recording to the workers of --config.")
    ] = False,
    notify: options.Notify = False,
    out: options.Out = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
    live: Annotated[
        bool | None,
        typer.Option(
            help="Follow the lines as they come, or wait for the end. By default, told by pace.",
            show_default=False,
            rich_help_panel="For standard input",
        ),
    ] = None,
    grace: Annotated[
        str,
        typer.Option(
            metavar="DURATION",
            help="How long a second waits for its readings.",
            rich_help_panel="For standard input",
        ),
    ] = "2s",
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
    energy: Annotated[
        str | None,
        _odd_file_flag("interval|total", "Energy is each interval's, or a running total."),
    ] = None,
    scale: Annotated[
        float | None, _odd_file_flag("FACTOR", "Multiplies each number: 10 for tens of watts.")
    ] = None,
    prometheus: Annotated[
        str | None, _history_flag("URL", "Replay this server's history, in place of files.")
    ] = None,
    start: Annotated[str | None, _history_flag("TIME", "A time, or how long ago: 7d.")] = None,
    end: Annotated[str | None, _history_flag("TIME", "Likewise. By default, now.")] = None,
    queries: Annotated[
        list[str] | None,
        _history_flag("PROMQL", "What to read, if not its known metrics. Repeatable.", "--query"),
    ] = None,
    token_file: Annotated[str | None, _history_flag("FILE", "Holds a bearer token.")] = None,
    user: Annotated[str | None, _history_flag("NAME", "For basic authentication.")] = None,
    password_file: Annotated[
        str | None, _history_flag("FILE", "Holds that user's password.")
    ] = None,
    ca_file: Annotated[
        str | None, _history_flag("FILE", "The CA that signed its certificate.")
    ] = None,
) -> None:
    """Replay recorded power, or watch it come down a pipe. The format is told from the content.

    With --limit or --set it shows what Dimmer would have decided. The load does not react.
    Port counters and states are searched for link faults.

    Example: wattkeep replay power.csv --limit 440kW
    """
    from wattkeep.ingest.formats.batch import ReadOptions
    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep_cli.commands.replay.request import Request

    history = start, end, queries or (), token_file, user, password_file, ca_file
    if bool(paths) == bool(prometheus):
        raise InputError("PATH: name the files to replay, or else give --prometheus URL")
    if paths and any(history):
        raise InputError("--start, --end, --query and the credentials are only for --prometheus")
    if scale is not None and not 0 < scale < math.inf:
        raise InputError(f"--scale: {scale:g} is no factor; give a number above 0, like 10 or 0.01")
    if energy not in (None, "interval", "total"):
        raise InputError(f"--energy: {unknown('kind', energy or '', ('interval', 'total'))}")
    request = Request(
        title=_title(paths) if paths else "",
        deployment=load_deployment(config),
        site=site,
        limit_w=None if limit is None else options.watts("--limit", limit),
        overrides=overrides or (),
        jobs=jobs,
        reading=ReadOptions(
            tz=tz,
            unit=unit,
            time_column=time_column,
            device_column=device_column,
            power_column=power_column,
            decimal=decimal,
            date_order=date_order,
            interval_s=None if interval is None else options.seconds("--interval", interval),
            devices=devices,
            reference_column=reference_column,
            energy=energy,
            scale=scale,
        ),
        speed=speed,
        notify=notify,
        out=out,
        as_json=as_json,
    )
    grace_s = options.seconds("--grace", grace)
    if grace_s > _MAX_GRACE_S:
        raise InputError(f'--grace: "{grace}" is too long to watch anything; use at most 1h')
    if not paths:
        from wattkeep_cli.commands.replay.history import HistoryFlags, replay_history

        return replay_history(request, HistoryFlags(prometheus or "", *history))
    if live and _PIPE not in paths:
        raise InputError("--live: only standard input is followed; use tail -f FILE, and - as PATH")
    return _replay_inputs(request, paths, live, grace_s, to_kafka)


def _replay_inputs(
    request: "Request", paths: list[Path], live: bool | None, grace_s: float, to_kafka: bool
) -> None:
    from wattkeep.ingest.sources.files.finding import TraceFile, by_sheet
    from wattkeep.ingest.sources.files.pipe import OpenPipe, open_pipe
    from wattkeep.store.recording import MARK, is_recording
    from wattkeep_cli.commands.replay.traces import prepare_traces

    for path in paths:
        if _is_run(path):
            raise InputError(
                f"{path}: this is a finished run, not a trace; see `wattkeep dashboard` and "
                "`wattkeep explain`, or name the trace"
            )
    # Before a pipe is waited for, so that a wrong flag or file shows at once.
    traces = prepare_traces(request)
    with ExitStack() as opened:
        inputs: list[Path | TraceFile] = [path for path in paths if path != _PIPE]
        named = {path: str(path) for path in paths if path != _PIPE}
        if _PIPE in paths:
            may_follow = False if inputs or to_kafka else live
            piped = opened.enter_context(open_pipe(0, may_follow, (MARK,)))
            if isinstance(piped, OpenPipe):
                traces.follow(piped, grace_s)
                return
            inputs += by_sheet(piped)
            named[piped.path] = piped.source
        recordings = [path for path in named if is_recording(path)]
        if recordings and len(inputs) > 1:
            raise InputError(f"{named[recordings[0]]}: this is a recording; replay it by itself")
        if recordings:
            from wattkeep_cli.commands.replay.recording import replay_recording

            replay_recording(request, recordings[0], named[recordings[0]], to_kafka)
        elif to_kafka:
            raise InputError("--to-kafka: only a recording can be sent; see `wattkeep record`")
        else:
            traces.replay(inputs)


def _is_run(path: Path) -> bool:
    from wattkeep.store.layout import DATABASE, is_run_database

    with suppress(OSError):  # The reader says what is wrong with the path.
        return is_run_database(path / DATABASE if path.is_dir() else path)
    return False


def _title(paths: list[Path]) -> str:
    name = "stdin" if paths[0] == _PIPE else paths[0].name or paths[0].resolve().name
    return name if len(paths) == 1 else f"{name} and {len(paths) - 1} more"
