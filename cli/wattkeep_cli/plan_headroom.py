"""`wattkeep plan headroom`."""

from pathlib import Path
from typing import Annotated

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli.options import Json, Overrides, PlotFolder, quantity


def plan_headroom(
    run: Annotated[Path, typer.Argument(help="A folder that simulate or replay has made.")],
    start: Annotated[str | None, typer.Option(help="Use only what is from this time on.")] = None,
    end: Annotated[str | None, typer.Option(help="Use only what is before this time.")] = None,
    measured_at: Annotated[
        str | None, typer.Option(help="The GPUs' limit in the run, if hosts did not report it.")
    ] = None,
    overrides: Overrides = None,
    out: PlotFolder = None,
    as_json: Json = False,
) -> None:
    """Find each device's headroom in a run, and the highest cap that is safe for every GPU.

    Example: wattkeep plan headroom runs/monday
    """
    from wattkeep.model.units import parse_watts
    from wattkeep.planning.headroom import Headroom
    from wattkeep.planning.headroom_figures import headroom_figures
    from wattkeep.store.folder import new_run_folder
    from wattkeep.store.measurements import read_measured
    from wattkeep.store.reading import open_run
    from wattkeep_cli.answers import keep_answer, print_answer
    from wattkeep_sinks.plans.headroom import headroom_answer, headroom_assumptions
    from wattkeep_sinks.summary import strict_json

    cap_w = None if measured_at is None else quantity("--measured-at", measured_at, parse_watts)
    opened = open_run(run)
    if out and out.resolve() == opened.path.resolve():
        raise InputError(f"--out: {out} is the run itself; choose another folder")
    trigger = opened.settings.with_overrides(overrides or ()).dimmer.trigger
    with new_run_folder(out, "plan headroom") as folder:
        measured, unknowns = read_measured(opened, start, end, cap_w)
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
