"""The first screen: are we safe, and what is it costing?"""

from typing import Any

from wattkeep.model.messages.frames import Origin
from wattkeep.model.names import counted
from wattkeep.model.topology.site import SITE
from wattkeep.model.units import format_watts
from wattkeep_sinks.views.dashboard.alerts import alert_cards, severity_badge
from wattkeep_sinks.views.dashboard.heat_map import power_chart, rollup_age, tile
from wattkeep_sinks.views.dashboard.jobs import capped_listing
from wattkeep_sinks.views.dashboard.moment import Moment, gpus_lost
from wattkeep_sinks.views.findings import Finding, Tone

DEVICES_LISTED = 6
DARK_LISTED = 2
ALERTS_LISTED = 4
DOMAINS_DRAWN = 4


def overview(moment: Moment, _name: str) -> dict[str, Any]:
    return {
        "findings": [each(moment) for each in (_power, _tightest, _capped, _lost, _alerts)],
        "power": power_chart(moment, SITE),
        "tightest": [
            moment.device(name)
            for name in [*moment.dark[:DARK_LISTED], *moment.tightest][:DEVICES_LISTED]
        ],
        "domains": _domains(moment),
        "capped": capped_listing(moment),
        "alerts": alert_cards(moment, moment.alerts, ALERTS_LISTED),
    }


def _domains(moment: Moment) -> dict[str, Any]:
    """The MSBs that are not fully measured, and then those with the tightest device under them."""
    tree = moment.tree
    blind = [msb for msb in tree.msbs if not moment.readings[msb].whole]
    blind += [tree.msb_of[name] for name in moment.dark]
    tight = [tree.msb_of[name] for name in moment.tightest if name in tree.msb_of]
    chosen = list(dict.fromkeys([*blind, *tight]))[:DOMAINS_DRAWN]
    return {
        "total": len(tree.msbs),
        "bare": tree.is_bare,
        "tiles": [tile(moment, msb) for msb in tree.msbs if msb in chosen],
        "rollups": rollup_age(moment, (name for msb in chosen for name in tree.under(msb))),
        "trigger": moment.settings.dimmer.trigger_share,
    }


def _power(moment: Moment) -> Finding:
    site = moment.readings[SITE]
    if site.power_w is None:
        return Finding("Site power", "unknown", "no readings", "warning")
    detail = "no limit is set"
    if limit_w := site.limit_w or moment.ratings_w:
        what = "limit" if site.limit_w or moment.tree.is_bare else "that its MSBs are rated for"
        detail = f"{site.power_w / limit_w:.1%} of the {format_watts(limit_w)} {what}"
    if not site.whole:
        value = f"≥ {format_watts(site.power_w)}"
        return Finding("Site power", value, f"partly measured; {detail}", "warning")
    tone = site._replace(limit_w=limit_w).tone(moment.settings.dimmer.trigger_share)
    return Finding("Site power", format_watts(site.power_w), detail, _quiet(tone))


def _tightest(moment: Moment) -> Finding:
    if not moment.tightest:
        return Finding("Tightest device", "unknown", "none has both a reading and a limit")
    device = moment.device(moment.tightest[0])
    detail = f"{device['name']}: {device['power']} of {device['limit']}"
    return Finding("Tightest device", f"{device['share']:.1%}", detail, _quiet(device["tone"]))


def _capped(moment: Moment) -> Finding:
    caps = moment.caps.values()
    label = "Would be capped" if moment.run.origin is Origin.REPLAYED else "Capped"
    if not caps:
        return Finding(label, "no job", "" if moment.settings.dimmer.enabled else "Dimmer is off")
    gpus, lowest_w = sum(cap["gpus"] for cap in caps), min(cap["cap_w"] for cap in caps)
    detail = f"{counted(gpus, moment.unit)}; lowest cap {format_watts(lowest_w)}"
    return Finding(label, counted(len(caps), "job"), detail)


def _lost(moment: Moment) -> Finding:
    lost = [gpus_lost(cap) for cap in moment.caps.values()]
    gpus = moment.run.metadata["site"]["gpus"]
    if not lost:
        return Finding("Throughput lost", "none", "to caps")
    if None in lost or not gpus:
        return Finding("Throughput lost", "unknown", "the hardware's speed curve is not known")
    total = sum(each or 0 for each in lost)
    detail = f"the work of {total:,.0f} of {counted(gpus, 'GPU')}; modelled"
    return Finding("Throughput lost", f"{total / gpus:.1%}", detail)


def _alerts(moment: Moment) -> Finding:
    severities = [alert["severity"] for alert in moment.alerts]
    if not severities:
        return Finding("Open alerts", "none")
    detail = ", ".join(f"{severities.count(each):,} {each}" for each in dict.fromkeys(severities))
    tone = severity_badge(moment.alerts[0]).tone
    return Finding("Open alerts", f"{len(severities):,}", detail, tone)


def _quiet(tone: Tone) -> Tone:
    """Colour on the first screen means that something is wrong."""
    return "plain" if tone == "good" else tone
