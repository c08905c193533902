"""`wattkeep worker`."""

import sys
from collections.abc import Collection

from wattkeep_cli.options import Config, Notify, Overrides, SiteName


def worker(
    config: Config = None,
    site: SiteName = None,
    notify: Notify = False,
    overrides: Overrides = None,
) -> None:
    """Process telemetry from Kafka, and publish commands and results, until stopped.

    Example: wattkeep worker --config deployment.yaml
    """
    from wattkeep.model.deployment import load_deployment
    from wattkeep_cli.choices import choose_site
    from wattkeep_cli.keys import worker_signer
    from wattkeep_cli.outputs import history_sinks, hooks
    from wattkeep_cli.signals import run_until_signal

    deployment = load_deployment(config)
    settings = deployment.settings.with_overrides(overrides or ())
    chosen = choose_site(deployment, site)
    signer = worker_signer(deployment)
    # The same after a restart, so that a repeated point overwrites itself.
    run = deployment.kafka.prefix

    from wattkeep.runtime.worker import run_worker

    run_until_signal(
        run_worker(
            deployment.kafka,
            chosen,
            settings,
            history=lambda origin: history_sinks(deployment, chosen, origin, run),
            hooks=lambda origin: hooks(deployment, chosen, origin, run, notify),
            on_assigned=_announce,
            signer=signer,
        )
    )


def _announce(places: Collection[tuple[str, int]]) -> None:
    held = ", ".join(f"{topic}/{partition}" for topic, partition in places)
    print(f"Working on {held or 'nothing: other workers hold every partition'}", file=sys.stderr)
