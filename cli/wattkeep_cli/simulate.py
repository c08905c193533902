"""`wattkeep simulate`."""

from typing import Annotated, Any

import typer

from wattkeep_cli import options


def simulate(
    scenario: options.ScenarioName = None,
    site: options.SiteName = None,
    duration: options.Duration = None,
    seed: options.Seed = 0,
    policy: Annotated[
        str, typer.Option(help="dimmer, or a baseline: none, static, per-rack, oracle.")
    ] = "dimmer",
    speed: options.Speed = None,
    notify: options.Notify = False,
    out: options.Out = None,
    config: options.Config = None,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
) -> None:
    """Run a simulated site in a closed loop, with no server.

    Example: wattkeep simulate surge --site hall --seed 7 --set dimmer.trigger=0.95
    """
    from wattkeep.model.deployment import load_deployment
    from wattkeep.model.frames import Origin
    from wattkeep.model.units import format_time
    from wattkeep_cli.choices import choose_trial
    from wattkeep_cli.embedded_run import run_and_report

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
        return {"input": given, "score": simulator.score()}

    run_and_report(
        site=trial.site,
        settings=trial.settings,
        source=simulator,
        origin=Origin.SIMULATED,
        title=trial.scenario.name,
        progress=lambda: simulator.elapsed_s / simulator.duration_s,
        describe=describe,
        deployment=deployment,
        speed=speed,
        notify=notify,
        out=out,
        as_json=as_json,
    )
