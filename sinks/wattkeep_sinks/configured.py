"""The sinks that a deployment file asks for, in an embedded run and in a worker alike."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wattkeep.model.messages.frames import Origin
    from wattkeep.model.topology.site import Site
    from wattkeep.schema.deployment.loading import Deployment
    from wattkeep.schema.settings import Settings
    from wattkeep.schema.site_config import SiteConfig
    from wattkeep.services.interfaces import FedSink


def network_sinks(
    deployment: Deployment | None,
    site: Site,
    origin: Origin,
    run: str,
    notify: bool,
    settings: Settings | None = None,
) -> list[FedSink]:
    """InfluxDB, and the hooks if the data is live or `notify` is set. Raises InputError."""
    from wattkeep.schema.site_config import SiteConfig

    if deployment is None:
        return []
    return [
        *history_sinks(deployment, site, origin, run),
        *hooks(deployment, SiteConfig(site, settings or deployment.settings), origin, run, notify),
    ]


def history_sinks(deployment: Deployment, site: Site, origin: Origin, run: str) -> list[FedSink]:
    """The sinks that take every result, however old."""
    if deployment.influxdb is None:
        return []
    from wattkeep_sinks.influx.lines import LineWriter
    from wattkeep_sinks.influx.sink import InfluxSink

    lines = LineWriter(site.name, origin, run)
    return [InfluxSink(deployment.influxdb, deployment.influx_token(), lines)]


def hooks(
    deployment: Deployment,
    setup: SiteConfig,
    origin: Origin,
    run: str,
    notify: bool,
    checkpointed: bool = False,
) -> list[FedSink]:
    """The sinks that reach a person, or the site's own tooling."""
    from wattkeep.model.messages.frames import Origin
    from wattkeep.model.topology.places import Places

    if not deployment.receivers or not (notify or origin is Origin.LIVE):
        return []
    from wattkeep_sinks.paging.notices import NoticeSource
    from wattkeep_sinks.paging.notifier import Notifier
    from wattkeep_sinks.paging.routes import make_routes

    places, source = Places(setup.site), NoticeSource(site=setup.site.name, origin=origin, run=run)
    advice = {rule.name: rule.advice for rule in setup.settings.alerts.thresholds}
    routes = make_routes(deployment, places, advice)
    return [Notifier(routes, deployment.paging, places, source, advice, checkpointed)]
