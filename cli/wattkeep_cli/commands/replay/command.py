"""`wattkeep replay`: recorded power through the pipeline, with no servers and no config."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli import options

if TYPE_CHECKING:
    from wattkeep_cli.commands.replay.request import Request

_PIPE = Path("-")
_MAX_GRACE_S = 3600


def _odd_file_flag(metavar: str, text: str, **limits: Any) -> Any:
    panel = "For files that leave doubt"
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel, **limits)


def replay(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH",
            help="Files or folders, plain or gzipped; a recording; or - for standard input.",
            readable=False,
        ),
    ],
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
) -> None:
    """Replay recorded power, or watch it come down a pipe. The format is told from the content.

    With --limit or --set it shows what Dimmer would have decided. The load does not react.
    Files of port counters and states, with no power, are searched for link faults.

    Example: wattkeep replay power.csv --limit 440kW
    """
    from wattkeep.ingest.formats.batch import ReadOptions
    from wattkeep.schema.deployment.file import load_deployment
    from wattkeep_cli.commands.replay.request import Request

    request = Request(
        title=_title(paths),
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
        ),
        speed=speed,
        notify=notify,
        out=out,
        as_json=as_json,
    )
    grace_s = options.seconds("--grace", grace)
    if grace_s > _MAX_GRACE_S:
        raise InputError(f'--grace: "{grace}" is too long to watch anything; use at most 1h')
    if live and _PIPE not in paths:
        raise InputError("--live: only standard input is followed; use tail -f FILE, and - as PATH")
    _replay_inputs(request, paths, live, grace_s, to_kafka)


def _replay_inputs(
    request: "Request", paths: list[Path], live: bool | None, grace_s: float, to_kafka: bool
) -> None:
    from wattkeep.ingest.sources.files.finding import TraceFile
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
            inputs.append(piped)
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
