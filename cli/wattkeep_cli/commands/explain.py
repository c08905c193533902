"""`wattkeep explain`: why a job was or was not capped."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Annotated, Any

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli import options
from wattkeep_cli.history import End, HistoryName, RunFolder, Start, choose_run
from wattkeep_cli.output.as_json import json_text


def explain(
    folder: RunFolder = None,
    job: Annotated[
        str | None, typer.Option(metavar="NAME", help="Without it, the jobs are listed.")
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="RFC 3339, a clock time in UTC, or 90s from the run's start. "
            "By default, the job's deepest cap.",
        ),
    ] = None,
    as_json: options.Json = False,
    config: options.Config = None,
    start: Start = None,
    end: End = None,
    history: HistoryName = None,
) -> None:
    """Say why a job was or was not capped, from the record of a run.

    Example: wattkeep explain runs/surge --job pretrain --at 9m
    """
    from wattkeep_sinks.views.explain.answers import explain_job, list_jobs
    from wattkeep_sinks.views.explain.moments import find_tick, run_ticks

    run = choose_run(folder, config, start, end, history)
    ticks = run_ticks(run)
    try:
        tick = None if at is None else find_tick(at, ticks)
    except InputError as error:
        raise InputError(f"--at: {error}") from None
    if job is not None:
        # Bytes that are not UTF-8 can be in no job's name, and SQLite refuses them.
        job = job.encode(errors="replace").decode()
    answer = list_jobs(run, tick) if job is None else explain_job(run, job, tick)
    if as_json:
        print(json_text(answer))
    else:
        _print(answer)


def _print(answer: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Table

    from wattkeep_cli.output.plain_text import plain
    from wattkeep_sinks.views.explain import listings, wording

    console = Console()
    text = partial(plain, console)

    def table(columns: Sequence[str], rows: Iterable[Sequence[str]], header: bool = True) -> None:
        grid = Table(box=None, show_header=header, header_style="dim", padding=(0, 0, 0, 2))
        for column in columns:
            grid.add_column(text(column), overflow="fold")
        for first, *rest in rows:
            grid.add_row(text(first, "strong"), *map(text, rest))
        console.print(grid)

    if "job" in answer:
        console.print(text(wording.headline(answer), "strong"))
        table(wording.Sentence._fields, wording.sentences(answer), header=False)
        console.line()
    shown = listings.job_listings(answer) if "job" in answer else listings.run_listings(answer)
    for listing in shown:
        console.print(text(listing.title, "strong"))
        table(listing.columns, listing.rows)
        if listing.left_out:
            console.print(text(f"  and {listing.left_out:,} more, which --json lists", "dim"))
        console.line()
    for note in wording.notes(answer):
        console.print(text("Note: ", "warning") + text(note))
