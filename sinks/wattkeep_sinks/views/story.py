"""What a reader needs first of a finished run: what happened, what was at risk, what began it, and
what to do next. The report and the live page both open with this.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from wattkeep.model.messages.reports import Cause
from wattkeep.model.names import counted, first_few
from wattkeep.model.units import format_time, format_watts
from wattkeep.schema.alert_rules import RULES
from wattkeep.store.queries.jobs import job_that_changed_most, rollup_length_s
from wattkeep.store.queries.power import first_episode, power_ticks
from wattkeep.store.reading import Run
from wattkeep_sinks.views.findings import Summary, capping_time, clock_time, culprit, links_only
from wattkeep_sinks.views.link_effects import LinkEffects
from wattkeep_sinks.views.listings import TimeLink, time_link
from wattkeep_sinks.views.report.devices import TightDevice
from wattkeep_sinks.views.run_verdict import LOSSES, alert_rank

_NAMED, _FAULTS_TRIED = 3, 150
_FOUND_WITHIN_S = 30
"""A dark board is told from a silent one only some seconds after its load has moved."""
_A_STEP = 0.01
"""Of the site's peak. A job that changed by less began nothing."""
_ORIGINS = (*LOSSES, "capacity-lost", "drain-rack", "coolant-lost", "overheating")
"""Alerts that tell of a cause, and not of what followed from it."""


@dataclass(frozen=True)
class StoryLine:
    label: str
    text: str
    when: TimeLink | None = None


def story(run: Run, tightest: Sequence[TightDevice]) -> list[StoryLine]:
    summary = run.summary
    happened = (
        " ".join([*_events(summary), *islice(_stalls(run), _NAMED)])
        or "Nothing that called for action."
    )
    lines = [
        StoryLine("What happened", happened),
        None if links_only(summary) else _risk(summary, tightest),
        _beginning(run),
        StoryLine("What to do", _next_step(summary)),
    ]
    return [line for line in lines if line]


def _events(summary: Summary) -> Iterator[str]:
    def at(time: str) -> str:
        return clock_time(time, summary)

    if tripped := summary.get("tripped"):
        names = [f"{each['device']} at {at(each['time'])}" for each in tripped]
        yield f"Tripped: {first_few(names, _NAMED)}."
    elif lost := [each for each in summary["alerts"] if each["rule"] in LOSSES]:
        names = [f"{each['subject']} at {at(each['start'])}" for each in lost]
        yield f"Found dark: {first_few(names, _NAMED)}."
    if (dimmer := summary["dimmer"])["min_cap_w"] is not None:
        verb = "would have capped" if _is_open_loop(summary) else "capped"
        yield (
            f"Dimmer {verb} {counted(dimmer['jobs_capped'], 'job')}{capping_time(summary)}, down "
            f"to {format_watts(dimmer['min_cap_w'])}."
        )
    if swings := summary["oscillations"]:
        largest = max(swings, key=lambda each: each["amplitude_w"])
        source = f", {culprit(largest)}" if culprit(largest) else ""
        yield f"Power swung by ±{format_watts(largest['amplitude_w'])}{source}."
    if faults := summary["link_faults"]:
        still = sum(each["end"] is None for each in faults)
        yield (
            f"{counted(len(faults), 'link fault')} in all"
            + f", {still:,} still open" * (still > 0)
            + "."
        )


def _stalls(run: Run) -> Iterator[str]:
    effects, summary = LinkEffects(run), run.summary
    for each in summary["link_faults"][-_FAULTS_TRIED:]:
        began = time_link(each["start"], summary)
        if stall := effects.stall(each.get("network", ""), each["link"], began.at):
            yield f"{each['link']} failed at {began.text}: {stall.words}."


def _is_open_loop(summary: Summary) -> bool:
    return summary["origin"] == "replayed" or bool(summary.get("shadow"))


def _risk(summary: Summary, tightest: Sequence[TightDevice]) -> StoryLine:
    if not tightest or (worst := tightest[0]).share is None or worst.limit_w is None:
        return StoryLine("At risk", "Unknown: no device has both a reading and a limit.")
    text = (
        f"{worst.device} reached {worst.share:.1%} of its limit: {format_watts(worst.peak_7s_w)} "
        f"of {format_watts(worst.limit_w)}."
    )
    if hottest := summary.get("hottest_breaker"):
        text += (
            f" The breaker of {hottest['device']} got to {hottest['heat']:.0%} of a trip's heat."
        )
    return StoryLine("At risk", text, time_link(format_time(worst.tick), summary))


def _beginning(run: Run) -> StoryLine | None:
    summary = run.summary
    alerts = [each for each in summary["alerts"] if each["severity"] != "info"]

    def line(text: str, time: str) -> StoryLine:
        return StoryLine("What began it", text, time_link(time, summary))

    episode = first_episode(run)
    overloads = [each for each in alerts if each["rule"] == "overload"]
    starts = [time_link(each["start"], summary).at for each in overloads]
    if not (starts := [*starts, *([episode.start] if episode else [])]):
        return line(alerts[0]["summary"], alerts[0]["start"]) if alerts else None
    began = min(starts)
    for each in alerts:
        after_s = time_link(each["start"], summary).at - began
        if each["rule"] in _ORIGINS and abs(after_s) <= _FOUND_WITHIN_S:
            return line(each["summary"], each["start"])
    if episode and episode.start == began and episode.cause is Cause.CURTAILMENT:
        return line("The line of a curtailment came down to the load.", format_time(began))
    return line(_rise(run, began), format_time(began))


def _rise(run: Run, began: int) -> str:
    """Why the load was too high at a tick."""
    span_s = rollup_length_s(run) or 1
    first = (began - _FOUND_WITHIN_S) // span_s * span_s - span_s
    if began - _FOUND_WITHIN_S < (start := power_ticks(run).start):
        return "The load was already too high when the record began."
    ticks = range(max(first, start // span_s * span_s), began + span_s)
    least_w = _A_STEP * (run.summary["power"]["peak_7s_w"] or 0)
    if job := job_that_changed_most(run, ticks, len(ticks[::span_s]), least_w):
        return f"The load rose, and the job whose power changed most was {job}."
    return "The load rose, and no one job accounts for that."


def _next_step(summary: Summary) -> str:
    for alert in sorted(summary["alerts"], key=alert_rank):
        if rule := RULES.get(alert["rule"]):
            return f"For the {alert['rule']} at {alert['subject']}: {rule.next}"
    if links_only(summary):
        return "Nothing."
    if not summary["site"]["has_limits"]:
        return "Give `--limit` or `--site`, to learn what Dimmer would do."
    return "Nothing. `wattkeep plan headroom` says what else fits."
