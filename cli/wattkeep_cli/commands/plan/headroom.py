"""`wattkeep plan headroom`."""

from typing import TYPE_CHECKING, Annotated

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli.history import HistoryName, RunFolder, beside, choose_run
from wattkeep_cli.options import Config, Json, Overrides, PlotFolder, share, watts

if TYPE_CHECKING:
    from wattkeep.store.reading import Run


def plan_headroom(
    run: RunFolder = None,
    start: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="Use only what follows: RFC 3339, a clock time in UTC, or 10m into the run.",
        ),
    ] = None,
    end: Annotated[
        str | None, typer.Option(metavar="TIME", help="Use only what precedes, written likewise.")
    ] = None,
    measured_at: Annotated[
        str | None,
        typer.Option(
            metavar="POWER", help="The GPUs' limit in the run, if hosts did not report it."
        ),
    ] = None,
    max_loss: Annotated[
        str, typer.Option(metavar="SHARE", help="The work that Dimmer may give up for more racks.")
    ] = "1%",
    platform: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Lead with this one of the site's platforms."),
    ] = None,
    overrides: Overrides = None,
    out: PlotFolder = None,
    as_json: Json = False,
    config: Config = None,
    history: HistoryName = None,
) -> None:
    """Find how many more racks fit and where, each device's headroom, and the highest safe cap.

    Example: wattkeep plan headroom runs/monday
    """
    from wattkeep.model.json_values import strict_json
    from wattkeep.model.units import format_watts
    from wattkeep.planning.growth.figures import growth_figures
    from wattkeep.planning.headroom import Headroom
    from wattkeep.planning.headroom_figures import headroom_figures
    from wattkeep.planning.measurements import read_measured
    from wattkeep.store.folder import new_run_folder
    from wattkeep_cli.output.answers import keep_answer, print_answer
    from wattkeep_sinks.views.plans.headroom import headroom_answer, headroom_assumptions

    cap_w = None if measured_at is None else watts("--measured-at", measured_at)
    stretch = (start, end) if config else (None, None)
    opened = choose_run(run, config, *stretch, history)
    own = opened.platform
    if cap_w and own and not own.min_cap <= cap_w <= own.max_cap:
        raise InputError(
            f"--measured-at: a {own.name} GPU cannot be held at {format_watts(cap_w)}; give one "
            f"GPU's limit, from {format_watts(own.min_cap)} to {format_watts(own.max_cap)}"
        )
    loss = share("--max-loss", max_loss)
    since, until = _bound("--start", start, opened), _bound("--end", end, opened)
    if since is not None and until is not None and until <= since:
        raise InputError(f"--end: {end} is not after --start {start}; give a later time")
    settings = opened.settings.with_overrides(overrides or ())
    trigger = settings.dimmer.trigger_share
    with new_run_folder(beside(opened, out), "plan headroom") as folder:
        measured, unknowns = read_measured(opened, since, until, cap_w)
        headroom = Headroom(measured, trigger)
        figures = strict_json(
            {
                "run": str(opened.path),
                "origin": opened.origin,
                "site": headroom.site.name,
                "minutes": len(measured.p70_w),
                "trigger": trigger,
                **growth_figures(headroom, settings, loss, platform),
                **headroom_figures(headroom),
                "unknowns": unknowns,
                "assumptions": headroom_assumptions(trigger),
            }
        )
        answer = headroom_answer(headroom, figures)
        whole = keep_answer(folder, answer, figures)
    print_answer(answer, whole, as_json)


def _bound(flag: str, text: str | None, run: "Run") -> int | None:
    from wattkeep_sinks.views.explain.moments import find_bound, run_ticks

    if text is None:
        return None
    ticks = run_ticks(run)
    try:
        return find_bound(text, ticks)
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None
