"""A summary in words. The terminal and the page say the same, because both say this."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypeAlias

from wattkeep.model.messages.frames import Origin
from wattkeep.model.names import counted
from wattkeep.model.units import format_seconds, format_watts

Summary: TypeAlias = Mapping[str, Any]
Tone: TypeAlias = Literal["plain", "good", "warning", "critical"]

SEVERITY_RANK = {"info": 0, "warning": 1, "critical": 2}
PROVENANCE = {
    Origin.LIVE: "Live data.",
    Origin.SIMULATED: "Simulated data: every figure comes from a model of the site, not from "
    "hardware.",
    Origin.REPLAYED: "Replayed data, open loop: caps are what Dimmer would have decided, and the "
    "recorded power does not respond to them.",
}
_NAMES_SHOWN = 6
_DAY_S = 86_400
_CRITICAL_HEAT = 0.5


@dataclass(frozen=True)
class Verdict:
    text: str
    tone: Tone


@dataclass(frozen=True)
class Finding:
    label: str
    value: str
    detail: str = ""
    tone: Tone = "plain"


def figure(value: float | None, form: str) -> str:
    return "unknown" if value is None else form.format(value)


def clock_time(time: str, summary: Summary) -> str:
    """An RFC 3339 time as a page shows it: with its date only in a run of a day or more."""
    many_days = (summary.get("input") or {}).get("duration_s", 0) >= _DAY_S
    return f"{datetime.fromisoformat(time):{'%Y-%m-%d ' * many_days}%H:%M:%S}"


def capping_time(summary: Summary) -> str:
    """For how much of the run Dimmer held some device, if that is known."""
    if not (capping_s := summary["dimmer"].get("capping_s")):
        return ""
    whole_s = (summary.get("input") or {}).get("duration_s")
    whole = f" of {format_seconds(round(max(whole_s, capping_s)))}" if whole_s else ""
    return f" for {format_seconds(capping_s)}{whole}"


def culprit(episode: Mapping[str, Any]) -> str:
    """The job behind an oscillation and its share of the swing, or nothing if none is known."""
    job, share = episode["job"], episode.get("job_share")
    if not isinstance(job, str):
        return ""
    return f"from {job}" if share is None or math.isnan(share) else f"{share:.0%} from {job}"


def tiers_sentence(tiers: Mapping[str, Any]) -> str:
    """What strict priorities cost, for `compare` and `check`."""
    return (
        f"Strict priorities keep {tiers['work_by_tiers']:.1%} of the work, and the highest at "
        f"{tiers['top_speed_by_tiers']:.1%} of its speed. Weights in one priority keep "
        f"{tiers['work_by_weights']:.1%} and {tiers['top_speed_by_weights']:.1%}."
    )


def links_only(summary: Summary) -> bool:
    """Whether the run is of link counters alone, and so has nothing to say about power."""
    return not summary["site"].get("has_power", True)


def provenance(summary: Summary) -> str:
    if links_only(summary) and summary["origin"] == Origin.REPLAYED:
        return "Replayed link data, with no power: faults are reported, and nothing is rerouted."
    if summary.get("shadow"):
        return "Live data, in shadow: caps are what Dimmer decided, and none was applied."
    return PROVENANCE[summary["origin"]]


def fault_words(fault: Mapping[str, Any]) -> str:
    """An incident's kind and action, and its links and flaps where they add something."""
    parts = [fault["kind"], fault["action"]]
    if fault.get("links", 1) > 1:
        parts.append(counted(fault["links"], "link"))
    if fault.get("flaps", 0) > 0:
        parts.append(counted(fault["flaps"], "flap"))
    return "; ".join(parts)


def findings(summary: Summary) -> list[Finding]:
    """One figure for each subject on which the run has something to say."""
    if links_only(summary):
        return [finding for subject in (_links, _alerts) if (finding := subject(summary))]
    subjects = (
        *(peak_power, _dimmer, _breakers, _throughput),
        *(_oscillation, _smoother, _links, _sensors, _efficiency, _heat, _alerts),
    )
    return [finding for subject in subjects if (finding := subject(summary))]


def scope(summary: Summary) -> str:
    """How much data the run had, in one line."""
    given = summary.get("input") or {}
    parts = [
        counted(given[key], noun)
        for key, noun in (("devices", "device"), ("readings", "reading"))
        if key in given
    ]
    if isinstance(given.get("skipped"), int) and given["skipped"]:
        parts.append(f"{given['skipped']:,} skipped")
    if given.get("start"):
        parts.append(f"{format_seconds(given['duration_s'])} from {given['start']}")
    return " · ".join(parts)


def assumptions(summary: Summary) -> list[tuple[str, str]]:
    assumed = (summary.get("input") or {}).get("assumed") or {}
    return [
        (name.replace("_", " "), _spelt(value))
        for name, value in assumed.items()
        if value not in (None, "", [], {})
    ]


def makeup(summary: Summary) -> list[tuple[str, str]]:
    """What a replay's total is made of, and what power in its input is no part of it."""
    given, found = summary.get("input") or {}, []
    for key in (each for each in ("added_up", "left_out") if each in given):
        names, count = given[key]["first"][:_NAMES_SHOWN], given[key]["count"]
        more = f" and {count - len(names):,} more" * (count > len(names))
        found.append((key.replace("_", " "), ", ".join(names) + more or "nothing"))
    return found


def notes(summary: Summary) -> list[str]:
    """What a reader must know before trusting the figures."""
    found = list(summary.get("notes") or ())
    if summary["interrupted"]:
        found.append("The run was stopped early. The figures cover the part that ran.")
    power = summary["power"]
    if power["mean_w"] is not None and not power["all_reporting"]:
        found.append(
            "For most of the run some devices were not reporting, so the power figures cover "
            f"only those that were: {power['coverage']:.1%} of the load on average."
        )
    return found


def _spelt(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name}: {_spelt(each)}" for name, each in value.items())
    return ", ".join(map(_spelt, value)) if isinstance(value, list) else str(value)


def peak_share(summary: Summary) -> float | None:
    """The highest 7 s mean of the total, as a share of the limit that was then in force."""
    power = summary["power"]
    if power["peak_7s_w"] is None or not power["limit_w"]:
        return None
    share: float = power.get("peak_7s_share") or power["peak_7s_w"] / power["limit_w"]
    return share


def peak_power(summary: Summary) -> Finding:
    power = summary["power"]
    if power["mean_w"] is None:
        return Finding("Peak power", "unknown", "no readings", "warning")
    peak_w, limit_w = power["peak_7s_w"], power["limit_w"]
    when = f" to {clock_time(at, summary)}" if (at := power.get("peak_7s_at")) else ""
    detail = f"over 7 s{when}; mean {format_watts(power['mean_w'])}"
    if (share := peak_share(summary)) and summary["power"].get("peak_7s_share"):
        detail += f"; at most {share:.1%} of the limit then in force"
    elif share is not None:
        detail += f"; {share:.1%} of the {format_watts(limit_w)} limit"
    tone: Tone = "warning" if (share or 0) > 1 else "plain"
    return Finding("Peak power", format_watts(peak_w), detail, tone)


def _dimmer(summary: Summary) -> Finding:
    dimmer = summary["dimmer"]
    if dimmer["min_cap_w"] is not None:
        jobs = counted(dimmer["jobs_capped"], "job")
        detail = (
            f"{jobs} capped{capping_time(summary)}; lowest cap {format_watts(dimmer['min_cap_w'])}"
        )
    else:
        detail = "nothing capped" if summary["site"]["has_limits"] else "no limit to keep"
    return Finding("Dimmer", counted(dimmer["episodes"], "episode"), detail)


def _breakers(summary: Summary) -> Finding | None:
    if not (score := summary.get("score")):
        if not (hottest := summary.get("hottest_breaker")):
            return None
        detail = f"of a trip, at {hottest['device']}; worked out from its trip curve"
        tone: Tone = "critical" if hottest["heat"] >= _CRITICAL_HEAT else "warning"
        return Finding("Breaker heat", f"{hottest['heat']:.0%}", detail, tone)
    trips = score["breaker_trips"]
    detail = (
        f"hottest at {score['peak_breaker_heat']:.0%} of a trip; "
        f"{format_seconds(score['over_limit_s'])} over a limit"
    )
    return Finding("Breakers", counted(trips, "trip"), detail, "critical" if trips else "good")


def _throughput(summary: Summary) -> Finding | None:
    throughput = (summary.get("score") or {}).get("throughput")
    if throughput is None:
        return None
    return Finding("Throughput", f"{throughput:.1%}", "of the same jobs uncapped")


def _oscillation(summary: Summary) -> Finding:
    episodes = summary["oscillations"]
    bands = summary.get("bands")
    if not episodes and bands and not any(band["assessed"] for band in bands):
        return Finding("Oscillation", "not assessed", "the readings are too few or too slow")
    if not episodes:
        return Finding("Oscillation", "none found", "in the band that the sampling can show")
    largest = max(episodes, key=lambda episode: episode["amplitude_w"])
    detail = f"±{format_watts(largest['amplitude_w'])} every {1 / largest['frequency_hz']:.3g} s"
    if source := culprit(largest):
        detail += f", {source}"
    if len(episodes) > 1:
        detail += f"; the largest of {len(episodes)}"
    return Finding("Oscillation", f"{largest['frequency_hz']:.3g} Hz", detail, "warning")


def _smoother(summary: Summary) -> Finding | None:
    smoother, score = summary.get("smoother") or {}, summary.get("score") or {}
    if not smoother.get("jobs"):
        return None
    parts = [f"highest floor {format_watts(smoother['max_floor_w'])}"]
    if (extra_kwh := score.get("smoothing_kwh")) is not None:
        energy = f"{extra_kwh:,.{0 if extra_kwh >= 100 else 2}f} kWh extra"
        if (share := score.get("smoothing_energy")) is not None:
            energy += f", {share:.1%} of the site's energy"
        parts.append(energy)
    if (slowdown := score.get("smoothing_slowdown")) is not None:
        parts.append(f"{slowdown:.1%} of speed lost (assumed)")
    return Finding("Smoother", counted(smoother["jobs"], "job"), "; ".join(parts))


def _links(summary: Summary) -> Finding | None:
    faults = summary["link_faults"]
    if not faults and not summary["site"]["networks"]:
        return None
    parts = [_tally([fault[key] for fault in faults]) for key in ("kind", "action")]
    if still_open := sum(fault["end"] is None for fault in faults):
        parts.append(f"{still_open:,} still open")
    return Finding("Links", counted(len(faults), "fault"), "; ".join(filter(None, parts)))


def _sensors(summary: Summary) -> Finding | None:
    meters = summary["calibration"]
    if not meters:
        return None
    p70, corrected = (
        sum(meter[key] for meter in meters) / len(meters)
        for key in ("p70_error", "corrected_error")
    )
    detail = f"once corrected; P70 is off by {p70:.1%}; against {counted(len(meters), 'meter')}"
    return Finding("Sensor error", f"{corrected:.1%}", detail)


def _efficiency(summary: Summary) -> Finding | None:
    if not (found := summary.get("efficiency") or {}).get("cooling"):
        return None
    detail = f"WUE {figure(found['wue_l_per_kwh'], '{:.2f} L/kWh')}"
    tone: Tone = "warning" if found["advice"] else "plain"
    return Finding("Interim PUE", figure(found["pue"], "{:.3f}"), detail, tone)


def _heat(summary: Summary) -> Finding | None:
    if not (found := summary.get("efficiency") or {}).get("cooling"):
        return None
    heat = "unknown" if found["heat_w"] is None else format_watts(found["heat_w"])
    die = figure(found["peak_die_c"], "{:.0f} °C")
    return Finding("Heat removed", heat, f"COP {figure(found['cop'], '{:.1f}')}; hottest die {die}")


def _alerts(summary: Summary) -> Finding:
    alerts = summary["alerts"]
    if not alerts:
        return Finding("Alerts", "none")
    firing = [alert["severity"] for alert in alerts if alert["end"] is None]
    state = f"{len(firing):,} still firing" if firing else "all resolved"
    tone: Tone = "critical" if "critical" in firing else "warning" if firing else "plain"
    severities = _tally([alert["severity"] for alert in alerts])
    return Finding("Alerts", f"{len(alerts):,}", f"{severities}; {state}", tone)


def _tally(names: list[str]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in Counter(names).most_common())
