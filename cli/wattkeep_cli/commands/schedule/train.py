"""`wattkeep schedule train`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from wattkeep.model.errors import InputError, RunError, os_cause, quoted
from wattkeep_cli.commands.schedule.run import Mtbf, Nodes, Pods, read_mtbf
from wattkeep_cli.options import Json, Seed, ratio, seconds
from wattkeep_cli.output.as_json import json_text

_HEADING = "# From `wattkeep schedule train`. Its figures are simulated, and are against FGD's.\n"


def schedule_train(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The policy file to make.")] = Path(
        "gfgd.yaml"
    ),
    nodes: Nodes = None,
    pods: Pods = None,
    bound: Annotated[
        str, typer.Option(metavar="SHARE", help="On the failure rate, as a share of FGD's.")
    ] = "0.8",
    population: Annotated[
        int,
        typer.Option(metavar="COUNT", min=3, max=1000, help="Sets of weights in each generation."),
    ] = 12,
    generations: Annotated[
        int, typer.Option(metavar="COUNT", min=1, max=1000, help="Rounds of the search.")
    ] = 8,
    duration: Annotated[
        str, typer.Option(metavar="DURATION", help="How long each set is tried.")
    ] = "2h",
    mtbf: Mtbf = "10d",
    heat: Annotated[
        float, typer.Option(metavar="NUMBER", help="Risk: what a full node adds to a cool one's 1.")
    ] = 6.0,
    faults_to_double: Annotated[
        float, typer.Option(metavar="NUMBER", help="Risk: past faults that double it.")
    ] = 1.0,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Search for gfgd's weights at light, medium and heavy load. It takes minutes.

    Example: wattkeep schedule train --nodes nodes.csv --pods pods.csv --out gfgd.yaml
    """
    import yaml

    from wattkeep.planning.placement.inputs import nodes_and_tasks
    from wattkeep.planning.placement.simulation import PlacementTrial
    from wattkeep.planning.placement.training import Search, train
    from wattkeep.planning.placement.weights import RiskModel
    from wattkeep.schema.documents import Document
    from wattkeep_cli.output.terminal import progress_bar

    if not 0 < (most := ratio(bound)) < math.inf:
        raise InputError(
            f"--bound: {quoted(bound)} is not a share of FGD's failure rate; write it like 0.8"
        )
    if out.exists():
        raise InputError(f"{out}: file exists; choose another --out")
    if not out.parent.is_dir():
        raise InputError(f"{out.parent}: no such folder; make it, or choose another --out")
    for key, value in (given := {"heat": heat, "faults_to_double": faults_to_double}).items():
        Document(f"--{key.replace('_', '-')}", {key: value}, {}).validate(RiskModel)
    risk = RiskModel.model_validate(given)
    duration_s = seconds("--duration", duration)
    trial = PlacementTrial(*nodes_and_tasks(nodes, pods), 1, seed, duration_s, read_mtbf(mtbf))
    search, steps = Search(trial, most, population, generations, risk), 0

    with progress_bar("schedule train", lambda: steps / search.steps) as show:

        def on_step() -> None:
            nonlocal steps
            show(steps := steps + 1)

        found = train(search, on_step).model_dump(mode="json")
    text = _HEADING + yaml.safe_dump(found, sort_keys=False)
    try:
        out.write_text(text, "utf-8")
    except OSError as error:
        raise RunError(f"{out}: {os_cause(error)}; save this instead:\n{text}") from None

    outcomes = found["trained"]["levels"]
    if as_json:
        print(json_text({"out": str(out), **found}))
    else:
        for each in outcomes:
            against = (
                f"{each['power']:.1%} of FGD's power and {each['failures']:.0%} of its failures"
            )
            print(f"At load {each['load']:g}, simulated: {against}")
        print(f"Saved {out}; use it with `wattkeep schedule run --weights {out}`.")
    if missed := [f"{each['load']:g}" for each in outcomes if not each["keeps_bound"]]:
        raise RunError(f"no weights keep the bound at load {', '.join(missed)}; the best are saved")
