"""Gives an answer: in the terminal or as JSON, and as a page in a new folder."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.table import Table

from wattkeep.model.json_values import strict_json
from wattkeep.store.folder import RunFolder
from wattkeep_cli.output.as_json import json_text
from wattkeep_cli.output.plain_text import plain, say
from wattkeep_sinks.views.answer import Answer, answer_page
from wattkeep_sinks.views.listings import Listing

ANSWER_VERSION = 1


def keep_answer(folder: RunFolder, answer: Answer, figures: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the figures as they are saved. Raises RunError."""
    stem = answer.title.split()[0]
    plot = str(folder.path / f"{stem}.html")
    whole: dict[str, Any] = strict_json({"version": ANSWER_VERSION, **figures, "plot": plot})
    keep_page(folder, stem, whole, answer_page(answer))
    return whole


def keep_page(folder: RunFolder, stem: str, figures: Mapping[str, Any], page: str) -> None:
    """Write the figures and the page into the folder. Raises RunError."""
    with folder.writing() as draft:
        (draft / f"{stem}.json").write_text(json_text(figures) + "\n", "utf-8")
        (draft / f"{stem}.html").write_text(page, "utf-8", "replace")


def print_answer(answer: Answer, whole: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json_text(whole))
        return
    console = Console()
    say(console, (answer.title, "strong"), (f"  {answer.scope}", "dim"))
    say(console, (answer.provenance, "dim"))
    console.line()
    say(console, (answer.verdict.text, answer.verdict.tone))
    for listing in answer.listings:
        console.line()
        say(console, (listing.title, "strong"), (f"  {listing.caption}".rstrip(), "dim"))
        console.print(_table(listing, console))
    for title, points in (("Cannot know", answer.unknowns), ("Assumed", answer.assumptions)):
        if points:
            console.line()
            say(console, (title, "strong"))
            for point in points:
                say(console, (f"  - {point}", "plain"))
    console.line()
    say(console, ("Plot: ", "plain"), (whole["plot"], "strong"))
    if "csv" in whole:
        say(console, ("CSV: ", "plain"), (whole["csv"], "strong"))


def _table(listing: Listing, console: Console) -> Table:
    has_header = len(listing.columns) > 2
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2), show_header=has_header)
    for i, title in enumerate(listing.columns):
        justify = "right" if i in listing.figures else "left"
        table.add_column(plain(console, title), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in listing.rows:
        table.add_row(*(plain(console, x if isinstance(x, str) else x.text) for x in row))
    return table
