"""What an embedded run shows in the terminal: a progress bar, then its summary.

Everything is printed as `Text`, never as markup, so a job named `[red]` keeps its name.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from wattkeep.store.layout import REPORT
from wattkeep_cli.output.plain_text import plain, say
from wattkeep_sinks.views import findings, run_verdict

_REFRESH_S = 0.1
_FAULTS_LISTED = 10
_REPAIRS_NAMED = 3


@contextmanager
def progress_bar(
    title: str, progress: Callable[[], float | None]
) -> Iterator[Callable[[int], None]]:
    """Gives the function to call after each tick. Shows nothing unless stderr is a terminal."""
    console = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    task = bar.add_task(plain(bar.console, title).plain, total=None)
    due = 0.0

    def on_tick(_tick: int) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + _REFRESH_S
            if (share := progress()) is not None:
                bar.update(task, total=1, completed=share)

    with bar:
        yield on_tick


def print_summary(summary: findings.Summary, console: Console) -> None:
    verdict = run_verdict.verdict(summary)
    say(console, (summary["title"], "strong"), (f"  {findings.scope(summary)}", "dim"))
    say(console, (findings.provenance(summary), "dim"))
    console.line()
    say(console, (verdict.text, verdict.tone))
    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for each in findings.findings(summary):
        cells = (each.label, "plain"), (each.value, each.tone), (each.detail, "plain")
        table.add_row(*(plain(console, *cell) for cell in cells))
    console.print(table)
    console.line()
    if findings.links_only(summary) and summary["link_faults"]:
        _print_link_faults(summary["link_faults"], console)
    if repairs := summary.get("repairs"):
        first = ", ".join(repair["link"] for repair in repairs[:_REPAIRS_NAMED])
        say(console, ("Repair first: ", "plain"), (first, "strong"))
    for note in findings.notes(summary):
        say(console, ("Note: ", "warning"), (note, "plain"))
    for title, names in findings.makeup(summary):
        say(console, (f"{title.capitalize()}: {names}", "dim"))
    if assumed := findings.assumptions(summary):
        listed = "; ".join(f"{name} = {value}" for name, value in assumed)
        say(console, (f"Assumed: {listed}", "dim"))
    # A live site with a long history leaves its report out.
    if (report := Path(summary["run"]) / REPORT).exists() or summary["origin"] != "live":
        say(console, ("Report: ", "plain"), (str(report), "strong"))
    else:
        say(console, ("History: ", "plain"), (f"wattkeep dashboard {summary['run']}", "strong"))


def _print_link_faults(faults: Sequence[dict[str, Any]], console: Console) -> None:
    for fault in faults[:_FAULTS_LISTED]:
        words = findings.fault_words(fault)
        if fault["end"] != fault["start"]:
            words += f"; until {fault['end']}" if fault["end"] else "; still open"
        when = f"  {fault['start']}  "
        say(console, (when, "dim"), (fault["link"], "strong"), (f"  {words}", "plain"))
    if left_out := len(faults[_FAULTS_LISTED:]):
        say(console, (f"  and {left_out:,} more, which --json lists", "dim"))
    console.line()
