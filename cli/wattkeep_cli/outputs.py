"""The sinks that a deployment file asks for, the same in both runtimes."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wattkeep.model.deployment import Deployment
    from wattkeep.model.frames import Origin
    from wattkeep.model.settings import Settings
    from wattkeep.model.setup import Setup
    from wattkeep.model.site import Site
    from wattkeep.runtime.ports import FedSink


def network_sinks(
    deployment: Deployment | None,
    site: Site,
    origin: Origin,
    run: str,
    notify: bool,
    settings: Settings | None = None,
) -> list[FedSink]:
    """InfluxDB, and the hooks if the data is live or `notify` is set. Raises InputError."""
    from wattkeep.model.setup import Setup

    if deployment is None:
        return []
    return [
        *history_sinks(deployment, site, origin, run),
        *hooks(deployment, Setup(site, settings or deployment.settings), origin, run, notify),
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
    deployment: Deployment,
    setup: Setup,
    origin: Origin,
    run: str,
    notify: bool,
    checkpointed: bool = False,
) -> list[FedSink]:
    """The sinks that reach a person, or the site's own tooling."""
    from wattkeep.model.frames import Origin
    from wattkeep.model.places import Places

    if not deployment.receivers or not (notify or origin is Origin.LIVE):
        return []
    from wattkeep_sinks.paging.notices import Source
    from wattkeep_sinks.paging.notifier import Notifier
    from wattkeep_sinks.paging.routes import make_routes

    places, source = Places(setup.site), Source(site=setup.site.name, origin=origin, run=run)
    advice = {rule.name: rule.advice for rule in setup.settings.alerts.thresholds}
    routes = make_routes(deployment, places, advice)
    return [Notifier(routes, deployment.paging, places, source, advice, checkpointed)]
