"""The live check of what the gateway polls: each is asked once, and its readings are judged."""

import asyncio
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.mapping.cooling import COOLING_METRIC
from wattkeep.ingest.mapping.plain_forms import unlisted_warning
from wattkeep.ingest.sources.live.intake import Intake, parse_sound_lines
from wattkeep.ingest.sources.pollers.devices import DevicePoller
from wattkeep.ingest.sources.pollers.protocol import Poller
from wattkeep.model.errors import DeviceError
from wattkeep.model.messages.frames import Origin
from wattkeep.model.names import printable
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_seconds
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.schema.settings import Settings
from wattkeep.services.gateway.polling import close_all, poll_once
from wattkeep.services.gateway.sources import GatewaySources
from wattkeep.services.preflight.frames import WINDOW_S
from wattkeep.services.preflight.report import Report

_AT_ONCE = 32


async def check_pollers(deployment: Deployment, site: Site, settings: Settings) -> Report:
    """Its figure `polls` has an entry for each poller. Raises InputError."""
    report, room = Report(), asyncio.Semaphore(_AT_ONCE)
    pollers = GatewaySources.of(deployment, site).pollers
    intake = Intake(site, deployment.gateway, settings.sensors)

    async def ask(poller: Poller) -> dict[str, Any]:
        async with room:
            return await _ask(report, poller, site, intake)

    try:
        report.figures["polls"] = await asyncio.gather(*map(ask, pollers))
    finally:
        await close_all(pollers)
    for key, entries in deployment.gateway.polled.items():
        for i, entry in enumerate(entries):
            if entry.interval_s > WINDOW_S and key != "infiniband":
                report.warn(
                    deployment.document.place(("gateway", key, i)),
                    f"polled every {format_seconds(entry.interval_s)}, which is too slow for a "
                    f"{WINDOW_S} s window; set interval_s to 1s under gateway.{key}",
                )
    for label, device in intake.mapper.unlisted.items():
        report.warn("samples", unlisted_warning(label, device))
    return report


async def _ask(report: Report, poller: Poller, site: Site, intake: Intake) -> dict[str, Any]:
    is_device = isinstance(poller, DevicePoller)
    # One exporter of many is often down, and `check` may run where only the gateway can reach them.
    fail = report.error if is_device else report.warn
    figures: dict[str, Any] = {"name": poller.name, "answered": False, "readings": 0, "values": []}
    try:
        poll = await poll_once(poller)
    except DeviceError as error:
        fail(poller.name, printable(str(error)))
        return figures
    metrics, reasons = (
        parse_sound_lines(poll.text, len(poll.text)) if poll.text else (poll.metrics, [])
    )
    before = intake.counts.readings
    reasons += intake.take_metrics(
        metrics, Origin.LIVE, int(time.time() * 1000), time.time(), poll.instance
    )
    figures.update(answered=True, readings=intake.counts.readings - before)
    for doubt in poll.doubts:
        report.warn(poller.name, f"a reading is left out. {doubt}")
    if reasons:
        fail(poller.name, f"the gateway would reject {len(reasons):,} of its metrics: {reasons[0]}")
    elif not figures["readings"]:
        report.warn(poller.name, "it holds no reading; check gateway.rules")
    if is_device:
        figures["values"] = values = list(_beside_ratings(metrics, site))
        for each in values:
            if each["value"] > each["rating"]:
                report.warn(each["subject"], "it reads over its rating; check both")
    return figures


def _beside_ratings(metrics: Sequence[Metric], site: Site) -> Iterator[dict[str, Any]]:
    """A rating is what may be used without end, and infinite where there is none."""
    tree = site.tree
    for metric in metrics:
        ((field, value),), tags = metric.fields.items(), metric.tags
        if metric.name == COOLING_METRIC:
            subject, rating = tags["device"], math.inf
        elif "psu" in tags:
            subject = f"{tags['rack']}/{tags['psu']}"
            rating = tree.devices[tree.index[tags["rack"]]].psu_rating_w
        else:
            device = tree.devices[tree.index[tags["device"]]]
            subject = "/".join(filter(None, (device.name, tags.get("phase"))))
            rating = device.rating_w / (1 if field == "power_w" else device.w_per_a * device.phases)
        yield {"subject": subject, "field": field, "value": value, "rating": rating}
