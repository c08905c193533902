"""A comparison of policies as a table in the terminal."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.table import Table

from wattkeep.model.messages.frames import Origin
from wattkeep_cli.output.plain_text import plain, say
from wattkeep_sinks.views.findings import PROVENANCE
from wattkeep_sinks.views.report import comparison as wording


def print_comparison(comparison: Mapping[str, Any], console: Console) -> None:
    verdict = wording.verdict(comparison)
    say(console, (comparison["scenario"], "strong"), (f"  {wording.scope(comparison)}", "dim"))
    say(console, (PROVENANCE[Origin.SIMULATED], "dim"))
    console.line()
    say(console, (verdict.text, verdict.tone))
    columns = wording.columns(comparison)
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
    table.add_column("policy", no_wrap=True)
    for title in columns:
        table.add_column(title.replace(" ", "\n", 1), justify="right", overflow="fold")
    for row, (name, figures) in enumerate(comparison["policies"].items()):
        tone = "critical" if figures["breaker_trips"] else "strong" if name == "dimmer" else "plain"
        cells = (name, *(column[row] for column in columns.values()))
        table.add_row(*(plain(console, cell, tone) for cell in cells))
    console.print(table, "")
    for name, mark in zip(comparison["policies"], wording.marks(comparison), strict=True):
        if mark:
            say(console, (f"{mark.text.capitalize()}: ", "plain"), (name, mark.tone))
    for note in wording.notes(comparison):
        say(console, (note, "dim"))
    say(console, ("Plot: ", "plain"), (comparison["plot"], "strong"))
