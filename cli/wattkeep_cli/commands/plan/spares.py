"""`wattkeep plan spares`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli.options import Json, PlotFolder, seconds

_MOST_NODES = 10**9


def plan_spares(
    faults: Annotated[
        Path,
        typer.Argument(
            metavar="FAULTS",
            help="InfiniteHBD's JSON, or a table of node, start, end.",
            readable=False,
        ),
    ],
    nodes: Annotated[
        int,
        typer.Option(
            metavar="COUNT", min=1, max=_MOST_NODES, help="What the job needs, and the log covers."
        ),
    ],
    checkpoint: Annotated[
        str, typer.Option(metavar="DURATION", help="Training time between checkpoints.")
    ] = "30m",
    restart: Annotated[
        str, typer.Option(metavar="DURATION", help="From having its nodes to training.")
    ] = "10m",
    spares: Annotated[
        list[int] | None,
        typer.Option(
            metavar="COUNT",
            min=0,
            max=_MOST_NODES,
            help="Nodes that stand by. Repeat it to compare.",
        ),
    ] = None,
    duration: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION", help="How long the log ran. By default, to its last event."
        ),
    ] = None,
    time_unit: Annotated[
        str | None,
        typer.Option(
            metavar="ms|s|min|h|d", help="Of times that are bare numbers: ms, s, min, h or d."
        ),
    ] = None,
    tz: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Of dates that name none. By default UTC.")
    ] = None,
    date_order: Annotated[
        str | None, typer.Option(metavar="dmy|mdy", help="dmy or mdy, for 01/02/2026.")
    ] = None,
    out: PlotFolder = None,
    as_json: Json = False,
) -> None:
    """Find a job's effective training time under a log of faults, with and without spare nodes.

    Example: wattkeep plan spares faults.csv --nodes 400 --checkpoint 30m --restart 10m --spares 32
    """
    from wattkeep.ingest.inventory.faults.reading import read_fault_log
    from wattkeep.model.units import format_seconds
    from wattkeep.planning import spares as planning
    from wattkeep.store.folder import new_run_folder
    from wattkeep_cli.output.answers import keep_answer, print_answer
    from wattkeep_sinks.views.plans.spares import spares_answer, spares_figures

    checkpoint_s = seconds("--checkpoint", checkpoint)
    restart_s = seconds("--restart", restart, zero=True)
    log = read_fault_log(faults, time_unit, tz, date_order)
    if duration is not None:
        if (span_s := seconds("--duration", duration)) < log.span_s:
            raise InputError(
                f"--duration: {duration} ends before the last event of {faults}; give at least "
                f"{format_seconds(log.span_s)}"
            )
        log = replace(log, span_s=span_s)
    if not log.span_s:
        raise InputError(f"{faults}: all its events are in one instant; give --duration")
    if log.nodes > nodes:
        raise InputError(
            f"--nodes: {faults} names {log.nodes:,} nodes, which is more than {nodes:,}; give the "
            "number that the log covers, or keep only the faults of the job's nodes"
        )
    with new_run_folder(out, "plan spares") as folder:
        plan = planning.plan_spares(log, nodes, checkpoint_s, restart_s)
        figures = spares_figures(plan, spares or ())
        answer = spares_answer(figures)
        whole = keep_answer(folder, answer, figures)
    print_answer(answer, whole, as_json)
