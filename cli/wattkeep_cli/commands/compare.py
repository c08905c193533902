"""`wattkeep compare`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli import options
from wattkeep_cli.output.as_json import json_text

_STEM = "compare"
_PAGE = f"{_STEM}.html"


def compare(
    scenario: options.ScenarioName = None,
    site: options.SiteName = None,
    seed: Annotated[int, typer.Option(metavar="SEED", min=0, help="The first run's seed.")] = 0,
    runs: Annotated[
        int,
        typer.Option(
            metavar="COUNT", min=1, max=10_000, help="Runs of each policy, with seeds counting up."
        ),
    ] = 3,
    duration: options.Duration = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="POLICY",
            help="none, static, per-rack, dimmer, weights, oracle or all. Repeat it for several.",
        ),
    ] = None,
    out: options.PlotFolder = None,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
    trace: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Recorded power, whose shape becomes each job's demand."),
    ] = None,
) -> None:
    """Run control policies side by side on the same simulated jobs and faults.

    Example: wattkeep compare surge --site hall --runs 10
    """

    from rich.console import Console

    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep.store.folder import new_run_folder
    from wattkeep_cli.choices import choose_trial
    from wattkeep_cli.output.answers import keep_page
    from wattkeep_cli.output.comparison import print_comparison
    from wattkeep_cli.output.terminal import progress_bar
    from wattkeep_generators.experiments.comparison import summarise
    from wattkeep_generators.experiments.policies import POLICIES
    from wattkeep_generators.experiments.policy_runs import run_policies
    from wattkeep_sinks.views.report.comparison import comparison_page

    named = options.policies(policy or ["all"], POLICIES)
    if out is not None and out.suffix == ".html":
        raise InputError(f"--out: {out} names a page; give a folder, which will hold {_PAGE}")
    policies = [name for name in POLICIES if name in named]
    trial = choose_trial(load_deployment(None), scenario, site, duration, seed, overrides)
    if trace:
        trial = replace(trial, scenario=trial.scenario.following(trace))

    with new_run_folder(out, f"compare {trial.scenario.name}") as folder:
        ended: list[int] = []
        with progress_bar(trial.scenario.name, lambda: len(ended) / runs / len(policies)) as show:

            def on_end(seed: int) -> None:
                ended.append(seed)
                show(seed)

            outcomes = run_policies(trial, policies, runs, on_end)
        comparison = summarise(trial, outcomes) | {"plot": str(folder.path / _PAGE)}
        traces = {name: each[0].trace for name, each in outcomes.items() if each[0].trace}
        keep_page(folder, _STEM, comparison, comparison_page(comparison, traces))
    if as_json:
        print(json_text(comparison))
    else:
        print_comparison(comparison, Console())
