"""`wattkeep report`: what a site saved, and proof that it kept to what a utility asked."""

from pathlib import Path
from typing import Annotated

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli.history import End, HistoryName, RunFolder, Start, beside, choose_run
from wattkeep_cli.options import Config, Json, PlotFolder, seconds, share, watts

_MOST_INTERVALS = 100_000


def report_curtailment(
    folder: RunFolder = None,
    name: Annotated[
        str | None, typer.Option("--id", metavar="NAME", help="One of the run's orders.")
    ] = None,
    to: Annotated[
        str | None,
        typer.Option(metavar="POWER", help="The target, for a trace that holds no order."),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="With --to, its start. Alone, any time in an order."),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="With --to, its end.")] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="POWER", help="By default, the mean of the hour that ends 30 minutes before."
        ),
    ] = None,
    min_held: Annotated[
        str, typer.Option(metavar="SHARE", help="How much of the time a pass takes.")
    ] = "100%",
    interval: Annotated[str, typer.Option(metavar="DURATION", help="Of the CSV's rows.")] = "1m",
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="For the page and the CSV. By default a new one under runs/."
        ),
    ] = None,
    as_json: Json = False,
    config: Config = None,
    start: Start = None,
    end: End = None,
    history: HistoryName = None,
) -> None:
    """Show whether a curtailment was held, what it shed and what it cost. Exit 1 on a fail.

    Example: wattkeep report curtailment runs/monday --to 70kW --at 16:30 --until 19:30
    """
    from wattkeep.store.folder import new_run_folder
    from wattkeep_cli.output.answers import keep_answer, print_answer
    from wattkeep_sinks.views.curtailment.events import Event, ordered_event
    from wattkeep_sinks.views.curtailment.figures import curtailment_figures
    from wattkeep_sinks.views.curtailment.page import curtailment_answer, intervals_csv
    from wattkeep_sinks.views.explain.moments import find_bound, run_ticks

    ticks = run_ticks(run := choose_run(folder, config, start, end, history))
    first = None if at is None else find_bound(at, ticks)
    if to is None and until is None:
        event = ordered_event(run, name, first, ticks)
    elif to is None or first is None or until is None or name is not None:
        raise InputError("--to: it goes with --at and --until, and with no --id; give all three")
    else:
        event = Event(watts("--to", to), range(first, find_bound(until, ticks)))
    if not event.ticks:
        raise InputError(f"--until: {until} is not after --at {at}; give a later time")
    interval_s = max(round(seconds("--interval", interval)), 1)
    if len(event.ticks) > _MOST_INTERVALS * interval_s:
        raise InputError(f"--interval: that makes over {_MOST_INTERVALS:,} rows; give a longer one")
    baseline_w = None if baseline is None else watts("--baseline", baseline)
    least_held = share("--min-held", min_held, whole=True)
    figures = curtailment_figures(run, event, baseline_w, least_held, interval_s)
    answer, table = curtailment_answer(figures), "curtailment.csv"
    with new_run_folder(beside(run, out), "report curtailment") as made:
        whole = keep_answer(made, answer, figures | {"csv": str(made.path / table)})
        with made.writing() as draft:
            (draft / table).write_text(intervals_csv(figures), "utf-8", newline="")
    print_answer(answer, whole, as_json)
    if not figures["ok"]:
        raise typer.Exit(1)


def report_savings(
    folder: RunFolder = None,
    out: PlotFolder = None,
    as_json: Json = False,
    config: Config = None,
    start: Start = None,
    end: End = None,
    history: HistoryName = None,
) -> None:
    """Give a run's work and capacity against the best static cap, and against nameplate power.

    Example: wattkeep report savings runs/monday
    """
    from wattkeep.model.json_values import strict_json
    from wattkeep.planning.savings import read_savings
    from wattkeep.store.folder import new_run_folder
    from wattkeep_cli.output.answers import keep_answer, print_answer
    from wattkeep_sinks.views.plans.savings import SAVINGS_ASSUMPTIONS, savings_answer

    run = choose_run(folder, config, start, end, history)
    with new_run_folder(beside(run, out), "report savings") as made:
        figures = strict_json(read_savings(run) | {"assumptions": SAVINGS_ASSUMPTIONS})
        answer = savings_answer(figures)
        whole = keep_answer(made, answer, figures)
    print_answer(answer, whole, as_json)
