"""A whole run's verdict. The summary, the terminal, the report and the live page all give this one.

It follows from the summary alone, so a run of an earlier release has one too.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from wattkeep.model.messages.frames import Origin
from wattkeep.model.names import counted
from wattkeep.model.units import format_seconds, format_watts
from wattkeep_sinks.views.findings import (
    SEVERITY_RANK,
    Summary,
    Verdict,
    capping_time,
    links_only,
    peak_share,
)

_LEVELS = {"good": "ok", "plain": "ok", "warning": "watch", "critical": "critical"}
LOSSES = "power-lost", "feed-lost"


def verdict(summary: Summary) -> Verdict:
    """The one sentence to read first. It gives the worst state of the run, even one that passed."""
    if trips := (summary.get("score") or {}).get("breaker_trips"):
        text = f"{counted(trips, 'breaker')} tripped"
        for first in (summary.get("tripped") or ())[:1]:
            text += f"{', first' if trips > 1 else ':'} {first['device']} at {first['time']}"
        return Verdict(text, "critical")
    critical = [each for each in summary["alerts"] if each["severity"] == "critical"]
    if not critical:
        found = _outcome(summary)
        is_unsure = found.tone == "good" and not _is_assessed(summary)
        return Verdict(found.text, "plain") if is_unsure else found
    worst = min(critical, key=alert_rank)
    rule, subject = worst["rule"], worst["subject"]
    state = "still open" if worst["end"] is None else f"until {worst['end']}"
    if rule in LOSSES:
        state = "and is still dark" if worst["end"] is None else state
        return Verdict(f"{subject} was found dark at {worst['start']}, {state}", "critical")
    state = "is still open" if worst["end"] is None else "has ended"
    text = f"{_outcome(summary).text}; a critical {rule} at {subject} {state}"
    return Verdict(text, "critical")


def alert_rank(alert: Mapping[str, Any]) -> tuple[int, bool, bool, str]:
    """The alert that matters most sorts first."""
    gravity = -SEVERITY_RANK[alert["severity"]]
    return gravity, alert["rule"] not in LOSSES, alert["end"] is not None, alert["start"]


def verdict_figures(summary: Summary) -> dict[str, str]:
    """The summary's key `verdict`. A run is `ok` only if it was measured against a limit."""
    found = verdict(summary)
    level = _LEVELS[found.tone]
    has_nothing = summary["power"]["mean_w"] is None and not links_only(summary)
    if (level == "ok" and not _is_assessed(summary)) or (level == "watch" and has_nothing):
        level = "unknown"
    return {"level": level, "text": found.text}


def _is_assessed(summary: Summary) -> bool:
    return links_only(summary) or (
        summary["site"]["has_limits"] and summary["power"]["all_reporting"]
    )


def _outcome(summary: Summary) -> Verdict:
    """What control made of the run."""
    power, score = summary["power"], summary.get("score") or {}
    episodes = summary["dimmer"]["episodes"]
    if links_only(summary):
        return _link_verdict(summary["link_faults"])
    cooling = summary.get("efficiency") or {}
    if power["mean_w"] is None and (heat_w := cooling.get("heat_w")) is not None:
        return Verdict(f"Coolant removed {format_watts(heat_w)}; no power was measured", "plain")
    if power["mean_w"] is None:
        return Verdict("No power was measured", "warning")
    if hot := cooling.get("racks_capped"):
        return Verdict(f"{counted(hot, 'rack')} needed a cap to stay cool", "warning")
    if episodes and (summary["origin"] == Origin.REPLAYED or summary.get("shadow")):
        times = "once" if episodes == 1 else counted(episodes, "time")
        return Verdict(f"Dimmer would have acted {times}{capping_time(summary)}", "warning")
    if episodes and summary["dimmer"]["min_cap_w"] is not None:
        outcome = ", and no breaker tripped" if score else ""
        return Verdict(f"Dimmer capped the load{outcome}", "good" if score else "warning")
    if over_s := score.get("over_limit_s"):
        return Verdict(f"Over a limit for {format_seconds(over_s)}, with no trip", "warning")
    if not summary["site"]["has_limits"]:
        return Verdict(
            f"Power peaked at {format_watts(power['peak_7s_w'])}, with no limit set", "plain"
        )
    if (peak_share(summary) or 0) > 1:
        return Verdict("Power went over the limit, and nothing was capped", "critical")
    if floored := (summary.get("smoother") or {}).get("jobs"):
        return Verdict(f"The smoother gave {counted(floored, 'job')} a floor", "plain")
    if summary["link_faults"]:
        return _link_verdict(summary["link_faults"])
    return Verdict("Dimmer did not act", "good" if power["all_reporting"] else "plain")


def _link_verdict(faults: Sequence[Mapping[str, Any]]) -> Verdict:
    if not faults:
        return Verdict("No link fault was found", "good")
    places = {fault["link"] for fault in faults}
    text = counted(len(faults), "link fault")
    if len(places) == 1:
        text += f" on {faults[0]['link']}"
    elif len(places) < len(faults):
        text += f" in {len(places):,} places"
    if rerouted := sum(fault["action"] == "rerouted" for fault in faults):
        text += f", {rerouted:,} routed around"
    return Verdict(text, "warning")
