"""`wattkeep compliance`: a run against a grid operator's ramp and swing limits."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli import options
from wattkeep_cli.history import End, HistoryName, RunFolder, Start, choose_run
from wattkeep_cli.output.as_json import json_text

if TYPE_CHECKING:
    from wattkeep_sinks.views.compliance.verdicts import Assessment


def compliance(
    folder: RunFolder = None,
    profile: Annotated[
        str | None,
        typer.Option(
            metavar="PROFILE",
            help="ercot, aeso, ieso, lipa, or a YAML file. By default, the run's own.",
        ),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help='Exit 1 on "not assessed" too, as on a fail.')
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="The folder for the page and CSV. By default, the run's."
        ),
    ] = None,
    as_json: options.Json = False,
    config: options.Config = None,
    start: Start = None,
    end: End = None,
    history: HistoryName = None,
) -> None:
    """Judge a run against a grid operator's ramp and swing limits. Exit 1 on a fail.

    Example: wattkeep compliance runs/oscillation --profile ercot
    """
    from wattkeep.schema.grid_profile import load_profile
    from wattkeep_sinks.views.compliance.figures import figures
    from wattkeep_sinks.views.compliance.page import write_files
    from wattkeep_sinks.views.compliance.verdicts import LimitVerdict, assess
    from wattkeep_sinks.views.explain.moments import run_ticks

    run = choose_run(folder, config, start, end, history)
    run_ticks(run)  # Refuses a run that has no power.
    limits = run.settings.grid.profile if profile is None else load_profile(profile)
    if limits is None:
        raise InputError(
            f"{run.path}: the run had no grid profile; give one, as in --profile ercot, "
            "or your own YAML file"
        )
    assessment = assess(run, limits)
    page, table = write_files(assessment, out or run.path)
    if as_json:
        files = {"page": str(page), "csv": str(table)}
        print(json_text(figures(assessment) | files))
    else:
        _print(assessment, page, table)
    if assessment.verdict is LimitVerdict.FAIL or (
        strict and assessment.verdict is not LimitVerdict.PASS
    ):
        raise typer.Exit(1)


def _print(assessment: "Assessment", page: Path, table: Path) -> None:
    from rich.console import Console

    from wattkeep.model.units import format_time
    from wattkeep_cli.output.plain_text import say
    from wattkeep_sinks.views.compliance import wording

    console = Console()
    say(console, (assessment.run.title, "strong"), (f"  {wording.scope(assessment)}", "dim"))
    say(console, (wording.PROVENANCE[assessment.run.origin], "dim"))
    console.line()
    say(console, (wording.headline(assessment), wording.TONES[assessment.verdict]))
    for judgement in assessment.judgements:
        say(console, (f"  {wording.limit_text(judgement.limit)}", "strong"))
        for part in judgement.parts:
            band, worst = part.band_hz and wording.band_text(part.band_hz), part.worst
            value = wording.worst_text(judgement.limit, worst) if worst else None
            found = ": ".join(filter(None, (band, part.reason, value)))
            say(console, (f"    {part.verdict:<14}", wording.TONES[part.verdict]), (found, "plain"))
            if worst:
                job = f", job {part.job}" if part.job else ""
                where = f"from {format_time(worst.start)}{job}"
                say(console, (f"{'':18}{where}; coverage {wording.coverage_text(part)}", "dim"))
    console.line()
    if smoothing := wording.smoothing(assessment):
        say(console, (smoothing, "plain"))
    for note in wording.notes(assessment):
        say(console, ("Note: ", "warning"), (note, "plain"))
    say(console, ("Page: ", "plain"), (str(page), "strong"))
    say(console, ("CSV: ", "plain"), (str(table), "strong"))
