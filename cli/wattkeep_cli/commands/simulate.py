"""`wattkeep simulate`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli import options

WATCHABLE_SPEED = 5.0


def simulate(
    scenario: options.ScenarioName = None,
    site: options.SiteName = None,
    duration: options.Duration = None,
    seed: options.Seed = 0,
    policy: Annotated[
        str,
        typer.Option(
            metavar="POLICY", help="dimmer, or a baseline: none, static, per-rack, oracle."
        ),
    ] = "dimmer",
    speed: options.Speed = None,
    dashboard: Annotated[
        bool,
        typer.Option("--dashboard", help="Show the run on the live page, by default at --speed 5."),
    ] = False,
    listen: options.PageAddress = None,
    stay: Annotated[
        bool | None,
        typer.Option(
            help="Keep the page up after the run, until Ctrl-C. By default, unless --json.",
            show_default=False,
        ),
    ] = None,
    notify: options.Notify = False,
    out: options.Out = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
) -> None:
    """Run a simulated site in a closed loop, with no server.

    Example: wattkeep simulate surge --site hall --seed 7 --set dimmer.trigger=0.95
    """
    from wattkeep.model.messages.frames import Origin
    from wattkeep.model.units import format_time
    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep_cli.choices import choose_trial
    from wattkeep_cli.embedded_run import run_and_report
    from wattkeep_sinks.kept_run import RunInput

    if not dashboard and (listen is not None or stay is not None):
        raise InputError("--listen and --stay are for the live page; add --dashboard")
    address = options.page_address(listen)
    deployment = load_deployment(config)
    trial = choose_trial(deployment, scenario, site, duration, seed, overrides).under(policy)
    simulator = trial.simulator()

    def describe() -> dict[str, Any]:
        assumed = {
            "scenario": trial.scenario.name,
            "seed": seed,
            "policy": policy,
            "actuation_s": simulator.plant.delay_s,
            "polling_s": simulator.telemetry.poll_s,
        }
        given = {
            "readings": simulator.telemetry.readings,
            "skipped": 0,
            "devices": len(trial.site.tree),
            "start": format_time(simulator.start),
            "duration_s": simulator.elapsed_s,
            "assumed": assumed,
        }
        tripped = [
            {"device": device, "time": format_time(simulator.start + after_s)}
            for device, after_s in simulator.scorer.tripped_s.items()
        ]
        return {"input": given, "score": simulator.score(), "tripped": tripped}

    title = trial.scenario.name
    run = partial(
        run_and_report,
        RunInput(trial.site, trial.settings, simulator, Origin.SIMULATED, title, describe),
        progress=lambda: simulator.elapsed_s / simulator.duration_s,
        deployment=deployment,
        notify=notify,
        out=out,
        as_json=as_json,
    )
    if not dashboard:
        run(speed=speed)
        return

    from wattkeep.schema.site_config import SiteConfig
    from wattkeep_cli.watched_run import ShownRun, open_page

    with open_page(address) as page:
        setup = SiteConfig(trial.site, trial.settings)
        shown = ShownRun(page.board, setup, Origin.SIMULATED, title)
        speed = WATCHABLE_SPEED if speed is None else speed
        summary = run(speed=speed, watchers=[shown], runner=page.runner)
        if (not as_json if stay is None else stay) and not summary["interrupted"]:
            page.stay(Path(summary["run"]))
