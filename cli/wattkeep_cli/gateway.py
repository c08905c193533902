"""`wattkeep gateway`."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict

from wattkeep_cli.options import Config, Json, Overrides, SiteName

_SUMMARY = (
    "Sealed {ticks:,} ticks from {readings:,} readings in {messages:,} messages. Late: {late:,}; "
    "rejected: {rejected:,}; no value: {no_value:,}; metrics that no rule reads: {ignored:,}."
)


def gateway(
    config: Config = None,
    site: SiteName = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Seal collectors' metrics, from Kafka topics and scrapes, into frames, until stopped.

    Example: wattkeep gateway --config deployment.yaml
    """
    from wattkeep.ingest.live.intake import Intake
    from wattkeep.model.deployment import load_deployment
    from wattkeep.runtime.gateway import run_gateway
    from wattkeep.runtime.gateway_jobs import JobSource
    from wattkeep.transport.topics import Topics
    from wattkeep_cli.choices import choose_site
    from wattkeep_cli.signals import run_until_signal

    deployment = load_deployment(config)
    settings = deployment.settings.with_overrides(overrides or ())
    chosen, own = choose_site(deployment, site), deployment.gateway
    intake = Intake(chosen, own, settings.sensors)
    deployment.document.refuse(intake.mapper.problems())
    listed = own.jobs.scheduler or own.jobs.command or own.jobs.file
    jobs = JobSource(deployment) if listed else None
    endpoints = sum(len(each.urls) for each in own.scrape)

    def announce(topics: Sequence[str]) -> None:
        scraped = [f"{endpoints:,} endpoint{'s' * (endpoints > 1)}"] if endpoints else []
        sources = ", ".join([*topics, *scraped])
        print(f"Reading {sources}. Frames begin with the first reading.", file=sys.stderr)

    kafka = deployment.kafka
    run_until_signal(run_gateway(kafka, own, Topics(kafka, chosen), intake, jobs, announce))
    counts = asdict(intake.counts)
    print(json.dumps(counts) if as_json else _SUMMARY.format(**counts))
