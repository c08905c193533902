"""`wattkeep gateway`."""

from dataclasses import asdict

from wattkeep_cli.options import (
    Config,
    Json,
    Listen,
    LogFormat,
    LogStyle,
    Overrides,
    SiteName,
    address,
)
from wattkeep_cli.output.as_json import json_line

_SUMMARY = (
    "Sealed {ticks:,} ticks from {readings:,} readings in {messages:,} messages. Late: {late:,}; "
    "rejected: {rejected:,}; no value: {no_value:,}; metrics that no rule reads: {ignored:,}."
)


def gateway(
    config: Config = None,
    site: SiteName = None,
    listen: Listen = None,
    log_format: LogFormat = LogStyle.TEXT,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Seal collectors' metrics, from Kafka topics and pollers, into frames, until stopped.

    Example: wattkeep gateway --config deployment.yaml
    """
    from wattkeep.bus.kafka.bus import KafkaBus
    from wattkeep.schema.deployment.loading import load_deployment
    from wattkeep.schema.site_config import SiteConfig
    from wattkeep.services.gateway.intake import GatewayIntake
    from wattkeep.services.gateway.service import Gateway
    from wattkeep.services.gateway.sources import GatewaySources
    from wattkeep.services.keyring import operator_keys
    from wattkeep.services.metrics import ServiceMetrics
    from wattkeep.services.monitor import monitored
    from wattkeep_cli.choices import choose_site
    from wattkeep_cli.output.logs import log_as
    from wattkeep_cli.signals import run_until_signal

    log_as(log_format)
    listening = address(listen)
    deployment = load_deployment(config)
    settings = deployment.settings.with_overrides(overrides or ())
    own, metrics = deployment.gateway, ServiceMetrics()
    intake = GatewayIntake(SiteConfig(choose_site(deployment, site), settings), own)
    deployment.document.refuse(intake.mapper.problems())
    sources = GatewaySources.of(deployment, intake.setup.site)
    process = Gateway(KafkaBus(deployment.kafka), own, intake, operator_keys(deployment), metrics)

    async def work() -> None:
        async with monitored(metrics, listening):
            await process.run(sources)

    run_until_signal(work())
    counts = asdict(intake.counts)
    print(json_line(counts) if as_json else _SUMMARY.format(**counts))
