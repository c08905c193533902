"""Whether the site is safe at one second. It is called safe only when all of it was measured."""

from collections.abc import Sequence
from typing import NamedTuple

from wattkeep.model.messages.frames import Origin
from wattkeep.model.names import counted
from wattkeep.model.topology.site import SITE
from wattkeep_sinks.views.dashboard.moment import Moment
from wattkeep_sinks.views.findings import Tone


class SafetyVerdict(NamedTuple):
    text: str
    tone: Tone
    detail: str = ""


def verdict(moment: Moment) -> SafetyVerdict:
    return _danger(moment) or _doubt(moment) or _safety(moment)


def _danger(moment: Moment) -> SafetyVerdict | None:
    readings, tree = moment.readings, moment.tree
    if dark := [alert for alert in moment.alerts if alert["rule"] == "power-lost"]:
        return SafetyVerdict(
            f"Power lost: {dark[0]['subject']} is dark", "critical", dark[0]["summary"]
        )
    if lost := [alert for alert in moment.alerts if alert["rule"] == "feed-lost"]:
        return SafetyVerdict(
            f"Feed lost: {lost[0]['subject']} is dark", "critical", lost[0]["summary"]
        )
    if over := [name for name in _over(moment) if tree.is_kept_each_second(name)]:
        text = f"Overload: {over[0]} is at {readings[over[0]].share:.1%} of its limit"
        return SafetyVerdict(text, "critical", f"{_others(over)}{_response(moment)}")
    if tree.msbs and readings[SITE].power_w is None:
        detail = "No domain reports. Caps hold, and then drop to their fallback."
        return SafetyVerdict("Unknown: no readings are coming in", "critical", detail)
    if critical := [alert for alert in moment.alerts if alert["severity"] == "critical"]:
        first, more = critical[0], len(critical) - 1
        text = f"Needs attention: {first['rule']} on {first['subject']}"
        return SafetyVerdict(
            text + (f", and {more:,} more" if more else ""), "critical", first["summary"]
        )
    return None


def _doubt(moment: Moment) -> SafetyVerdict | None:
    readings, msbs = moment.readings, moment.tree.msbs
    if not msbs:
        return SafetyVerdict("No power data: this run has link counters alone", "plain")
    if blind := [name for name in msbs if not readings[name].whole]:
        more = f" and {counted(len(blind) - 1, 'other MSB')}" if blind[1:] else ""
        detail = "What is not measured counts at its worst case, and raises no cap."
        return SafetyVerdict(
            f"Not sure: readings are missing under {blind[0]}{more}", "warning", detail
        )
    if over := _over(moment):
        reading = readings[over[0]]
        text = f"{over[0]} peaked at {reading.share:.1%} of its limit"
        detail = f"That is the {reading.when}. {_others(over)}{_response(moment)}"
        return SafetyVerdict(text, "warning", detail)
    if not moment.tightest:
        return SafetyVerdict("No limit is set, so safety is not assessed", "plain")
    return None


def _safety(moment: Moment) -> SafetyVerdict:
    name = moment.tightest[0]
    reading = moment.readings[name]
    detail = f"The tightest device is {name}, at {reading.share:.1%} of its limit."
    if warnings := sum(alert["severity"] == "warning" for alert in moment.alerts):
        detail += f" {counted(warnings, 'warning')} {'is' if warnings == 1 else 'are'} open."
    if (reading.share or 0) > moment.settings.dimmer.trigger_share:
        return SafetyVerdict(
            f"Close to a limit at {name}", "warning", f"{detail} {_response(moment)}"
        )
    rolled_up = [r for each, r in moment.readings.items() if each in moment.tree.msb_of]
    if unseen := sum(not reading.whole for reading in rolled_up):
        text = f"Within limits where measured; no full reading of {counted(unseen, 'device')}"
        if moment.ongoing and len(moment.ticks) <= _rollup_s(moment):
            text = "The MSBs are within their limits; the first rollup under them is to come"
        return SafetyVerdict(text, "plain", detail)
    if moment.caps and moment.run.origin is not Origin.REPLAYED:
        return SafetyVerdict(
            f"Within every limit, by capping {counted(len(moment.caps), 'job')}", "good", detail
        )
    return SafetyVerdict(
        "Within every limit" + ("" if moment.caps else ", with nothing capped"), "good", detail
    )


def _rollup_s(moment: Moment) -> int:
    return moment.settings.results.rollup_for(len(moment.tree.msb_of))


def _over(moment: Moment) -> list[str]:
    return [name for name in moment.tightest if (moment.readings[name].share or 0) > 1]


def _others(over: Sequence[str]) -> str:
    more = len(over) - 1
    return f"{counted(more, 'other device')} went over too. " if more else ""


def _response(moment: Moment) -> str:
    if not moment.settings.dimmer.enabled:
        return "Dimmer is off."
    if not moment.caps:
        return "No job is capped."
    verb = "would be" if moment.run.origin is Origin.REPLAYED else "is"
    return f"Dimmer {verb} capping {counted(len(moment.caps), 'job')}."
