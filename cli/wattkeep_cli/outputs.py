"""The sinks that a deployment file asks for, the same in both runtimes."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wattkeep.model.deployment import Deployment
    from wattkeep.model.frames import Origin
    from wattkeep.model.site import Site
    from wattkeep.runtime.ports import FedSink


def network_sinks(
    deployment: Deployment | None, site: Site, origin: Origin, run: str, notify: bool
) -> list[FedSink]:
    """InfluxDB, and the hooks if the data is live or `notify` is set. Raises InputError."""
    if deployment is None:
        return []
    return [
        *history_sinks(deployment, site, origin, run),
        *hooks(deployment, site, origin, run, notify),
    ]


def history_sinks(deployment: Deployment, site: Site, origin: Origin, run: str) -> list[FedSink]:
    """The sinks that take every result, however old."""
    if deployment.influxdb is None:
        return []
    from wattkeep_sinks.influx import InfluxSink
    from wattkeep_sinks.influx_lines import LineWriter

    lines = LineWriter(site.name, origin, run)
    return [InfluxSink(deployment.influxdb, deployment.influx_token(), lines)]


def hooks(
    deployment: Deployment, site: Site, origin: Origin, run: str, notify: bool
) -> list[FedSink]:
    """The sinks that reach a person, or the site's own tooling."""
    from wattkeep.model.frames import Origin

    if not deployment.webhooks or not (notify or origin is Origin.LIVE):
        return []
    from wattkeep_sinks.webhook import WebhookSink

    entries = zip(deployment.webhooks, deployment.webhook_urls(), strict=True)
    return [
        WebhookSink(f"webhook {number}", url, site.name, origin, run, events=hook.events)
        for number, (hook, url) in enumerate(entries, 1)
    ]
