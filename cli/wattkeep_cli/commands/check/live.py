"""Runs the parts of the live check, and puts their figures in words."""

import asyncio
import logging
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from itertools import groupby
from typing import Any

from wattkeep.model.json_values import strict_json
from wattkeep.model.names import counted
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_seconds, format_watts
from wattkeep.planning.breaker_safety import FindingSeverity
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.schema.settings import Settings
from wattkeep.services.preflight.jobs import check_job_sources
from wattkeep.services.preflight.kafka import check_kafka
from wattkeep.services.preflight.pollers import check_pollers
from wattkeep.services.preflight.report import Report
from wattkeep.services.preflight.signing import check_signing
from wattkeep_sinks.influx.preflight import check_influx

_SPELLINGS = {
    "current_a": "{:.1f} A",
    "flow": "{:g} L/min",
    "supply": "{:g} °C",
    "return": "{:g} °C",
}


def live_verdict(
    deployment: Deployment, site: Site, settings: Settings, with_kafka: bool
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The figures of each part, or None for one that does not apply, and the findings."""
    # The client logs every retry. We report what comes of them.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    reports: dict[str, Report] = {}
    if with_kafka:
        reports["kafka"] = asyncio.run(check_kafka(deployment, site, settings))
        reports["signing"] = check_signing(deployment)
    if deployment.influxdb:
        reports["influxdb"] = asyncio.run(check_influx(deployment, deployment.influxdb))
    if deployment.gateway.polled or deployment.gateway.listen:
        reports["pollers"] = asyncio.run(check_pollers(deployment, site, settings))
    if deployment.gateway.jobs.has_source:
        reports["jobs"] = asyncio.run(check_job_sources(deployment, site, settings))
    figures = dict.fromkeys(("kafka", "signing", "influxdb", "pollers", "jobs"))
    figures.update({name: report.figures for name, report in reports.items()})
    findings = [each for report in reports.values() for each in report.findings]
    findings.sort(key=lambda each: each.severity is not FindingSeverity.ERROR)
    return strict_json(figures), [asdict(each) for each in findings]


def describe_live(live: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """A label and a line for each thing that could be seen."""
    if (kafka := live["kafka"]) and kafka["brokers"]:
        yield from _describe_kafka(kafka)
    if (influx := live["influxdb"]) and (influx["version"] or influx["writable"]):
        takes = "takes" if influx["writable"] else "does not take"
        version, clock = influx["version"] or "unknown", _clock(influx["clock_ahead_s"])
        yield "InfluxDB", f'version {version}; "{influx["bucket"]}" {takes} writes; {clock}'
    if (signing := live["signing"]) and signing["trusted"]:
        own = f"key {signing['key_id']}" if signing["key_id"] else "no private key"
        yield "signing", f"{own}; {counted(len(signing['trusted']), 'trusted key')}"
    if live["jobs"] and (listed := live["jobs"]["listed"]) is not None:
        yield "jobs", f"{listed:,} listed"
    for poll in live["pollers"]["polls"] if live["pollers"] else ():
        if poll["answered"] and not poll["values"]:
            yield "scraped", f"{poll['name']}: {counted(poll['readings'], 'reading')}"
        for device, values in groupby(poll["values"], lambda each: each["subject"].split("/")[0]):
            yield "polled", f"{device}: {'; '.join(map(_beside_rating, values))}"


def _beside_rating(reading: Mapping[str, Any]) -> str:
    field, value, rating = reading["field"], reading["value"], reading["rating"]
    spell = format_watts if field in ("power_w", "pump") else _SPELLINGS[field].format
    part = reading["subject"].partition("/")[2] or field * (field not in ("power_w", "current_a"))
    share = f" of {spell(rating)} ({value / rating:.0%})" if rating else ""
    return f"{part} {spell(value)}{share}".strip()


def _describe_kafka(kafka: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    clock = _clock(kafka["clocks"] and kafka["clocks"]["broker_ahead_s"])
    yield "Kafka", f"{counted(kafka['brokers'], 'broker')} over {kafka['protocol']}; {clock}"
    if kafka["topics"]:
        yield "topics", "{present} of {needed} present".format(**kafka["topics"])
    if ages_s := [each["age_s"] for each in kafka["frames"] or () if each["age_s"] is not None]:
        filled = f"in {len(ages_s)} of {counted(len(kafka['frames']), 'partition')}"
        yield "frames", f"{filled}; the stalest had one {format_seconds(max(ages_s))} ago"
    if kafka["samples"] and kafka["samples"]["messages"]:
        words = "{readings:,} readings in {messages:,} messages, over {span_s:,} s"
        yield "samples", words.format(**kafka["samples"])
    for group in kafka["groups"] or ():
        if group["state"]:
            lag = "" if group["lag"] is None else f"; {counted(group['lag'], 'record')} behind"
            yield "group", f"{group['name']}: {counted(group['members'], 'member')}{lag}"
    if kafka["dead_letters"]:
        yield "dead letters", f"{kafka['dead_letters']['count']:,}"


def _clock(ahead_s: list[Any] | None) -> str:
    if ahead_s is None or None in ahead_s:
        return "clock not measured"
    return "clock {:+.2f} to {:+.2f} s from ours".format(*ahead_s)
