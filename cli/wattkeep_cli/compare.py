"""`wattkeep compare`."""

from typing import Annotated

import typer

from wattkeep.model.errors import InputError, RunError, unknown
from wattkeep_cli import options

PAGE, FIGURES = "compare.html", "compare.json"


def compare(
    scenario: options.ScenarioName = None,
    site: options.SiteName = None,
    seed: Annotated[int, typer.Option(min=0, help="The first run's seed.")] = 0,
    runs: Annotated[
        int, typer.Option(min=1, max=10_000, help="Runs of each policy, with seeds counting up.")
    ] = 3,
    duration: options.Duration = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(help="none, static, per-rack, dimmer or oracle. Repeat it; by default, all."),
    ] = None,
    out: options.PlotFolder = None,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
) -> None:
    """Run control policies side by side on the same simulated jobs and faults.

    Example: wattkeep compare surge --site hall --runs 10
    """
    import json

    from rich.console import Console

    from wattkeep.model.deployment import load_deployment
    from wattkeep.store.folder import new_run_folder
    from wattkeep_cli.choices import choose_trial
    from wattkeep_cli.comparison import print_comparison, summarise
    from wattkeep_cli.policy_runs import run_policies
    from wattkeep_generators.policies import POLICIES
    from wattkeep_sinks.report.comparison import comparison_page

    for name in policy or ():
        if name not in POLICIES:
            raise InputError(f"--policy: {unknown('policy', name, POLICIES)}")
    if out is not None and out.suffix == ".html":
        raise InputError(f"--out: {out} names a page; give a folder, which will hold {PAGE}")
    policies = [name for name in POLICIES if not policy or name in policy]
    trial = choose_trial(load_deployment(None), scenario, site, duration, seed, overrides)

    with new_run_folder(out, f"compare {trial.scenario.name}") as folder:
        outcomes = run_policies(trial, policies, runs)
        comparison = summarise(trial, outcomes) | {"plot": str(folder.path / PAGE)}
        figures = json.dumps(comparison, indent=2, allow_nan=False)
        traces = {name: each[0].trace for name, each in outcomes.items() if each[0].trace}
        try:
            (folder.draft / FIGURES).write_text(figures + "\n", "utf-8")
            (folder.draft / PAGE).write_text(
                comparison_page(comparison, traces), "utf-8", "replace"
            )
        except OSError as error:
            raise RunError(
                f"{folder.path}: {error.strerror}; free some space, or choose another --out"
            ) from None
    if as_json:
        print(figures)
    else:
        print_comparison(comparison, Console())
