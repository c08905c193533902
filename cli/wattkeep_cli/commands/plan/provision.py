"""`wattkeep plan provision`."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattkeep.model.errors import InputError, quoted, unknown
from wattkeep_cli.options import Json, PlotFolder, share, watts

if TYPE_CHECKING:
    from wattkeep.model.topology.hardware import Platform
    from wattkeep.model.topology.site import Site


def plan_provision(
    budget: Annotated[
        str | None, typer.Option(metavar="POWER", help="All the power there is, like 150MW.")
    ] = None,
    platform: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PLATFORM",
            help="A built-in one, like catalina or h100, or a file. Repeat it to compare.",
        ),
    ] = None,
    site: Annotated[
        str | None,
        typer.Option(metavar="SITE", help="Keep within this site's tree and its places for racks."),
    ] = None,
    redundancy: Annotated[
        str | None,
        typer.Option(metavar="MODE", help="shed or reserve, in place of what the site says."),
    ] = None,
    curve: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Your own speeds for the first platform: a table of `cap_w,speed`."
        ),
    ] = None,
    network: Annotated[
        str | None, typer.Option(metavar="POWER", help="For each GPU. By default 100W.")
    ] = None,
    cooling: Annotated[
        str | None, typer.Option(metavar="SHARE", help="On top of IT. By default 13%.")
    ] = None,
    conversion: Annotated[
        str | None, typer.Option(metavar="SHARE", help="Lost. By default 2.5%.")
    ] = None,
    reserve: Annotated[
        str | None, typer.Option(metavar="SHARE", help="Left unplanned. By default 2%.")
    ] = None,
    spares: Annotated[
        str | None, typer.Option(metavar="SHARE", help="GPUs that stand by, like 8/72.")
    ] = None,
    draw: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="What GPUs draw of their limit. By default 100%."),
    ] = None,
    relative_speed: Annotated[
        list[str] | None,
        typer.Option(metavar="PLATFORM=X", help="One uncapped GPU's work, with an H100 as 1."),
    ] = None,
    out: PlotFolder = None,
    as_json: Json = False,
) -> None:
    """Find the GPU limit that gets the most work from a power budget.

    Example: wattkeep plan provision --budget 150MW --platform catalina
    """
    from wattkeep.ingest.inventory.speed_curve import read_speed_curve
    from wattkeep.planning.provision import ON_A_SITE, Loads, Question, provision
    from wattkeep.schema.platforms import load_platform
    from wattkeep.schema.site.loading import load_site
    from wattkeep.store.folder import new_run_folder
    from wattkeep_cli.output.answers import keep_answer, print_answer
    from wattkeep_sinks.views.plans.provision import provision_answer, provision_figures

    if budget is None and site is None:
        raise InputError("--budget: give the power to plan for, like 150MW; or give --site")
    budget_w = math.inf if budget is None else watts("--budget", budget)
    shares = {"cooling": cooling, "conversion": conversion, "reserve": reserve, "spares": spares}
    given = {key: share(f"--{key}", text) for key, text in shares.items() if text is not None}
    if draw is not None:
        given["draw"] = share("--draw", draw, whole=True)
    if network is not None:
        given["network_w"] = watts("--network", network, zero=True)
    chosen = None if site is None else load_site(site)
    if redundancy is not None:
        chosen = _with_redundancy(chosen, redundancy)
    loads = replace(ON_A_SITE if chosen else Loads(), **given)

    own = chosen.platform if chosen else None
    platforms = [*map(load_platform, platform or ())] or [own or load_platform("catalina")]
    if curve:
        platforms[0] = platforms[0].model_copy(update={"speed_curve": read_speed_curve(curve)})
    for text in relative_speed or ():
        platforms = _with_relative_speed(platforms, text)

    with new_run_folder(out, "plan provision") as folder:
        own_racks = bool(chosen and chosen.redundancy and not platform)
        plans = [provision(Question(p, loads, budget_w, chosen, own_racks)) for p in platforms]
        figures = provision_figures(plans, curve is not None)
        answer = provision_answer(plans, figures)
        whole = keep_answer(folder, answer, figures)
    print_answer(answer, whole, as_json)


def _with_redundancy(site: Site | None, mode: str) -> Site:
    from wattkeep.model.topology.limits import Redundancy

    if site is None:
        raise InputError("--redundancy: give the --site whose feeds may be lost")
    if mode.lower() not in tuple(Redundancy):
        raise InputError(f"--redundancy: {unknown('mode', mode, list(Redundancy))}")
    return replace(site, redundancy=Redundancy(mode.lower()))


def _with_relative_speed(platforms: list[Platform], text: str) -> list[Platform]:
    name, _, number = text.rpartition("=")
    try:
        speed = float(number)
    except ValueError:
        speed = math.nan
    if not (name and 0 < speed < math.inf):
        raise InputError(
            f"--relative-speed: {quoted(text)} is not a pair; write it like clemente=3.5"
        )
    if name not in (names := [each.name for each in platforms]):
        raise InputError(f"--relative-speed: {unknown('platform', name, names)}")
    change = {"relative_speed": speed}
    return [each.model_copy(update=change) if each.name == name else each for each in platforms]
