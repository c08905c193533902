"""`wattkeep worker`."""

from enum import StrEnum
from typing import Annotated

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli import options


class Role(StrEnum):
    ALL = "all"
    CONTROL = "control"
    SINKS = "sinks"


def worker(
    config: options.Config = None,
    site: options.SiteName = None,
    role: Annotated[
        Role, typer.Option(help="Only decide, or only feed InfluxDB and the hooks, or both.")
    ] = Role.ALL,
    notify: options.Notify = False,
    listen: options.Listen = None,
    log_format: options.LogFormat = options.LogStyle.TEXT,
    overrides: options.Overrides = None,
) -> None:
    """Process telemetry from Kafka, and publish commands and results, until stopped.

    Workers with the same --config share the work, and take over from each other.

    Example: wattkeep worker --config deployment.yaml --listen 9464
    """
    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep.schema.site_config import SiteConfig
    from wattkeep.services.keyring import operator_keys, worker_signer
    from wattkeep_cli.choices import choose_site
    from wattkeep_cli.output.logs import log_as
    from wattkeep_cli.signals import run_until_signal
    from wattkeep_sinks.configured import history_sinks, hooks

    log_as(log_format)
    address = options.address(listen)
    deployment = load_deployment(config)
    settings = deployment.settings.with_overrides(overrides or ())
    chosen, kafka, controls = choose_site(deployment, site), deployment.kafka, role != Role.SINKS
    if not (controls or deployment.influxdb or deployment.receivers):
        raise InputError("--role sinks: there is no sink; give --config influxdb or receivers")
    signer = worker_signer(deployment) if controls else None
    operators = operator_keys(deployment) if controls else None

    from wattkeep.bus.kafka.bus import KafkaBus
    from wattkeep.bus.topics import Topics
    from wattkeep.services.metrics import ServiceMetrics
    from wattkeep.services.monitor import monitored
    from wattkeep.services.worker.partition_state import WorkerContext
    from wattkeep.services.worker.service import Worker
    from wattkeep.services.worker.service_alerts import ServiceAlerts
    from wattkeep.services.worker.sink_dispatch import SinksFor

    # The same after a restart, so that a repeated point overwrites itself.
    run = kafka.prefix
    sinks: dict[str, SinksFor] = {
        "history": lambda origin: history_sinks(deployment, chosen, origin, run),
        "hooks": lambda origin: hooks(deployment, context.setup, origin, run, notify, True),
    }
    context = WorkerContext(
        Topics(kafka, chosen), SiteConfig(chosen, settings), operators, kafka.grace_s
    )

    async def work() -> None:
        metrics = ServiceMetrics()
        async with monitored(metrics, address):
            process = Worker(KafkaBus(kafka), context, signer, metrics)
            alerts = ServiceAlerts(
                lambda origin: hooks(deployment, context.setup, origin, run, notify)
            )
            await process.run(controls, {} if role is Role.CONTROL else sinks, alerts)

    run_until_signal(work())
