"""What an embedded run shows in the terminal: a progress bar, then its summary.

Everything is printed as `Text`, never as markup, so a job named `[red]` keeps its name.
"""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from wattkeep.store.layout import REPORT
from wattkeep_sinks.report import findings

_REFRESH_S = 0.1
_STYLES = {"plain": "bold", "good": "bold green", "warning": "bold yellow", "critical": "bold red"}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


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
    task = bar.add_task(_text(title).plain, total=None)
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
    def say(line: Text) -> None:
        # Not wrapped by us, so that a path can be copied or clicked.
        console.print(_encodable(line, console), soft_wrap=True)

    verdict = findings.verdict(summary)
    say(_text(summary["title"], "bold") + _text(f"  {findings.scope(summary)}", "dim"))
    say(_text(findings.PROVENANCE[summary["origin"]], "dim"))
    console.line()
    say(_text(verdict.text, _STYLES[verdict.tone]))
    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for each in findings.findings(summary):
        cells = _text(each.label), _text(each.value, _STYLES[each.tone]), _text(each.detail)
        table.add_row(*(_encodable(cell, console) for cell in cells))
    console.print(table)
    console.line()
    for note in findings.notes(summary):
        say(_text("Note: ", "yellow") + _text(note))
    if assumed := findings.assumptions(summary):
        say(_text("Assumed: " + "; ".join(f"{name} = {value}" for name, value in assumed), "dim"))
    say(_text("Report: ") + _text(str(Path(summary["run"]) / REPORT), "bold"))


def _text(words: str, style: str = "") -> Text:
    """Control characters are spelt out, so that a name cannot move the cursor."""
    return Text.assemble((_CONTROL_CHARACTERS.sub(lambda at: repr(at[0])[1:-1], words), style))


def _encodable(text: Text, console: Console) -> Text:
    """A finished run must not end in a traceback because the terminal lacks a character."""
    text.plain = text.plain.encode(console.encoding, "replace").decode(console.encoding)
    return text
