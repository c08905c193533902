"""`wattkeep schedule run`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattkeep.model.errors import InputError, quoted
from wattkeep_cli.options import Json, PlotFolder, Seed, policies, ratio, seconds

if TYPE_CHECKING:
    from wattkeep.planning.placement.simulation import PlacementOutcome, PlacementTrial
    from wattkeep.planning.placement.site_caution import SiteState
    from wattkeep.planning.placement.weights import Weights

Nodes = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A list of nodes. By default, made-up ones.")
]
Pods = Annotated[
    Path | None,
    typer.Option(
        "--pods", "--tasks", metavar="FILE", help="A list of tasks. By default, made-up ones."
    ),
]
Mtbf = Annotated[
    str, typer.Option(metavar="DURATION", help="Between failures of an average idle node.")
]


def schedule_run(
    nodes: Nodes = None,
    pods: Pods = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="POLICY",
            help="random, best-fit, fgd, pwr, gfgd or all. Repeat it; by default gfgd.",
        ),
    ] = None,
    load: Annotated[
        str, typer.Option(metavar="SHARE", help="What tasks ask for, as a share of the GPUs.")
    ] = "0.6",
    seed: Seed = 0,
    runs: Annotated[
        int, typer.Option(metavar="COUNT", min=1, max=1000, help="Seeds to take the mean of.")
    ] = 1,
    departures: Annotated[
        bool | None, typer.Option(help="Let tasks end and nodes fail. By default, under load 1.")
    ] = None,
    duration: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to simulate, with departures.")
    ] = "6h",
    mtbf: Mtbf = "10d",
    weights: Annotated[
        str, typer.Option(metavar="FILE", help="For gfgd: a file from `schedule train`.")
    ] = "default",
    site: Annotated[
        str | None, typer.Option(metavar="SITE", help="Keep gfgd within this site's ratings.")
    ] = None,
    run: Annotated[
        Path | None,
        typer.Option(metavar="RUN", help="The same, beside the load and link faults of a run."),
    ] = None,
    out: PlotFolder = None,
    as_json: Json = False,
) -> None:
    """Simulate placement policies. With --load 1.3 it is FGD's published test.

    Example: wattkeep schedule run --nodes nodes.csv --pods pods.csv --policy all --load 0.6
    """
    from wattkeep.planning.placement.inputs import nodes_and_tasks, site_state
    from wattkeep.planning.placement.policies import POLICIES
    from wattkeep.planning.placement.simulation import PlacementTrial
    from wattkeep.planning.placement.weights import load_weights
    from wattkeep.store.folder import new_run_folder
    from wattkeep_cli.output.answers import keep_answer, print_answer
    from wattkeep_cli.output.terminal import progress_bar
    from wattkeep_sinks.views.plans.schedule import schedule_answer

    names = policies(policy or ["gfgd"], POLICIES)
    if not 0 < (asked := ratio(load)) <= 10:
        raise InputError(
            f"--load: {quoted(load)} is not a share of the GPUs, up to 10; "
            "write it like 0.6, 60% or 1.3"
        )
    duration_s, mtbf_s = seconds("--duration", duration), read_mtbf(mtbf)
    lives = asked < 1 if departures is None else departures
    chosen, state = load_weights(weights), site_state(site, run)
    trial = PlacementTrial(
        *nodes_and_tasks(nodes, pods, state), asked, seed, duration_s if lives else None, mtbf_s
    )

    outcomes: dict[str, list[PlacementOutcome]] = {name: [] for name in names}

    def progress() -> float:
        return sum(map(len, outcomes.values())) / (len(names) * runs)

    with new_run_folder(out, "schedule run") as folder:
        with progress_bar("schedule run", progress) as on_step:
            for name, own in outcomes.items():
                for each in range(seed, seed + runs):
                    own.append(run_policy(replace(trial, seed=each), name, chosen, state))
                    on_step(0)
        made_up = [
            what for what, given in (("nodes", nodes or state), ("tasks", pods)) if not given
        ]
        answer, figures = schedule_answer(trial, outcomes, made_up)
        whole = keep_answer(folder, answer, figures)
    print_answer(answer, whole, as_json)


def read_mtbf(text: str) -> float:

    if (mtbf_s := seconds("--mtbf", text)) < 3600:
        raise InputError(f"--mtbf: {quoted(text)} is under an hour; write it like 10d")
    return mtbf_s


def run_policy(
    trial: PlacementTrial, name: str, weights: Weights, state: SiteState | None
) -> PlacementOutcome:
    """Every policy is held against the site, and only gfgd is told of it."""
    from wattkeep.planning.placement.cluster import Cluster
    from wattkeep.planning.placement.policies import placement_policy
    from wattkeep.planning.placement.scans import Policy
    from wattkeep.planning.placement.simulation import simulate
    from wattkeep.planning.placement.site_caution import SiteCaution

    caution = None

    def make(cluster: Cluster) -> Policy:
        nonlocal caution
        caution = SiteCaution(state, cluster) if state else None
        return placement_policy(name, cluster, weights, trial.seed, caution)

    outcome = simulate(trial, make)
    outcome.gpus_over_trigger = caution.gpus_over_trigger() if caution else None
    return outcome
