"""`wattkeep generate`."""

import logging
import time
from dataclasses import asdict
from typing import Annotated, Any

import typer

from wattkeep.model.errors import InputError, RunError
from wattkeep_cli.options import (
    Config,
    Duration,
    Json,
    Overrides,
    ScenarioName,
    Seed,
    SiteName,
    Speed,
)
from wattkeep_cli.output.as_json import json_line

log = logging.getLogger(__name__)


def generate(
    scenario: ScenarioName = None,
    config: Config = None,
    site: SiteName = None,
    duration: Duration = None,
    seed: Seed = 0,
    speed: Speed = 1.0,
    samples: Annotated[
        bool,
        typer.Option("--samples", help="Write a message for each reading, for `wattkeep gateway`."),
    ] = False,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Write a simulated site's telemetry to Kafka in real time, and obey the workers' commands.

    Example: wattkeep generate demo --config deployment.yaml
    """
    from wattkeep.bus.kafka.bus import KafkaBus
    from wattkeep.bus.topics import Topics
    from wattkeep.model.messages.frames import Origin
    from wattkeep.model.units import format_time
    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep.services.keyring import order_signer, trusted_keys
    from wattkeep.services.source_publisher import SourcePublisher, first_free_tick
    from wattkeep_cli.choices import choose_trial
    from wattkeep_cli.output.terminal import progress_bar
    from wattkeep_cli.signals import run_until_signal
    from wattkeep_generators.samples import SampleWriter

    if speed and not speed >= 1:
        raise InputError(
            f"--speed {speed:g}: ticks behind the clock count as a backlog; use 1 or more"
        )
    deployment = load_deployment(config)
    trusted = trusted_keys(deployment)
    trial = choose_trial(deployment, scenario, site, duration, seed, overrides)
    chosen, timeline = trial.site, trial.scenario
    # The private key is read only if there is something to sign.
    signer = order_signer(deployment) if timeline.gives_orders else None
    topics = Topics(deployment.kafka, chosen)
    summary: dict[str, Any] = {}

    async def run() -> None:
        bus = KafkaBus(deployment.kafka)
        await bus.ensure_topics([*topics.all, *(topics.samples.values() if samples else ())])
        start = await first_free_tick(bus, topics)
        if start > time.time() + 1:
            log.warning("an earlier run was ahead of the clock; starting at %s", format_time(start))
        simulator = trial.simulator(start)
        to_samples = SampleWriter(chosen).of if samples else None
        control = SourcePublisher(
            bus, topics, simulator, Origin.SIMULATED, to_samples, trusted, signer
        )
        length_s = simulator.duration_s
        try:
            with progress_bar(timeline.name, lambda: control.traffic.ticks / length_s) as on_tick:
                await control.run(speed, on_tick)
        finally:
            # A run that a signal ends has a score too.
            summary.update(
                start=format_time(start), **asdict(control.traffic), score=simulator.score()
            )

    run_until_signal(run())
    if not summary:
        raise RunError("stopped before the first tick")
    if not summary["commands"] and not summary["refused"]:
        needed = "`wattkeep worker`" + " and `wattkeep gateway`" * samples
        log.warning("no command came back; run %s with the same --config and site", needed)
    summary = {"scenario": timeline.name, "site": chosen.name, "seed": seed, **summary}
    print(json_line(summary) if as_json else _describe(summary))


def _describe(summary: dict[str, Any]) -> str:
    sent = "{samples:,} simulated samples" if summary["samples"] else "{frames:,} simulated frames"
    head = "Sent " + sent + " over {ticks:,} s, and obeyed {commands:,} commands."
    if summary["refused"]:
        head += " Refused {refused:,} that did not verify or could not be read."
    score = (
        f"  {name:<20}{'n/a' if value is None else f'{value:.4g}'}"
        for name, value in summary["score"].items()
        if isinstance(value, int | float | None)
    )
    return "\n".join([head.format(**summary), *score])
