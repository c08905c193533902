"""`wattkeep plan headroom`."""

from typing import TYPE_CHECKING, Annotated

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli.history import HistoryName, RunFolder, choose_run
from wattkeep_cli.options import Config, Json, Overrides, PlotFolder, watts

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
    overrides: Overrides = None,
    out: PlotFolder = None,
    as_json: Json = False,
    config: Config = None,
    history: HistoryName = None,
) -> None:
    """Find each device's headroom in a run, and the highest cap that is safe for every GPU.

    Example: wattkeep plan headroom runs/monday
    """
    from wattkeep.model.json_values import strict_json
    from wattkeep.model.units import format_watts
    from wattkeep.planning.headroom import Headroom
    from wattkeep.planning.headroom_figures import headroom_figures
    from wattkeep.planning.measurements import read_measured
    from wattkeep.store.folder import new_run_folder
    from wattkeep_cli.output.answers import keep_answer, print_answer
    from wattkeep_sinks.views.plans.headroom import headroom_answer, headroom_assumptions

    cap_w = None if measured_at is None else watts("--measured-at", measured_at)
    stretch = (start, end) if config else (None, None)
    opened = choose_run(run, config, *stretch, history)
    if out and out.resolve() == opened.path.resolve():
        raise InputError(f"--out: {out} is the run itself; choose another folder")
    platform = opened.platform
    if cap_w and platform and not platform.min_cap <= cap_w <= platform.max_cap:
        raise InputError(
            f"--measured-at: a {platform.name} GPU cannot be held at {format_watts(cap_w)}; give "
            f"one GPU's limit, from {format_watts(platform.min_cap)} to "
            f"{format_watts(platform.max_cap)}"
        )
    since, until = _bound("--start", start, opened), _bound("--end", end, opened)
    if since is not None and until is not None and until <= since:
        raise InputError(f"--end: {end} is not after --start {start}; give a later time")
    trigger = opened.settings.with_overrides(overrides or ()).dimmer.trigger_share
    with new_run_folder(out, "plan headroom") as folder:
        measured, unknowns = read_measured(opened, since, until, cap_w)
        headroom = Headroom(measured, trigger)
        figures = strict_json(
            {
                "run": str(opened.path),
                "origin": opened.origin,
                "site": headroom.site.name,
                "minutes": len(measured.p70_w),
                "trigger": trigger,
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
