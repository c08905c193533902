"""An assessment in words, the same on the page, in the CSV and in the terminal."""

import math

from wattkeep.core.grid.excursions import ATTENUATION_DB, EDGE, reach_s
from wattkeep.model.messages.frames import Origin
from wattkeep.model.units import format_seconds, format_time, format_watts
from wattkeep.schema.grid_profile import SwingLimit
from wattkeep_sinks.views.compliance.survey import MEAN_S, Limit, Worst, shortest_s, span_s
from wattkeep_sinks.views.compliance.verdicts import MIN_COVERAGE, Assessment, LimitVerdict, Part

TONES = {
    LimitVerdict.PASS: "good",
    LimitVerdict.NOT_ASSESSED: "warning",
    LimitVerdict.FAIL: "critical",
}
PROVENANCE = {
    Origin.LIVE: "Measured: the power comes from the site's own telemetry.",
    Origin.SIMULATED: "Simulated: the power comes from a model of the site, not from meters.",
    Origin.REPLAYED: "Replayed: the power comes from a recording, and no control acted on it.",
}
RULES = (
    "An excess that was seen is a fail. A pass needs sampling that can show the band, and "
    f"{MIN_COVERAGE:.0%} coverage: the share of the site that was measured, averaged over the run. "
    "A meter that comes or goes adds nothing to a ramp or a swing."
)


def headline(assessment: Assessment) -> str:
    name, verdicts = assessment.profile.name, [each.verdict for each in assessment.judgements]
    if assessment.verdict is LimitVerdict.PASS:
        return f"Passes the {name} profile"
    count = f"{verdicts.count(LimitVerdict.FAIL)} of {len(verdicts)} limits"
    if assessment.verdict is LimitVerdict.FAIL:
        return f"Fails the {name} profile" + (f" on {count}" if len(verdicts) > 1 else "")
    return f"No excess seen, but the {name} profile is not fully assessed"


def scope(assessment: Assessment) -> str:
    ticks, body = assessment.record.ticks, assessment.profile.body
    parts = (
        f"Limits of {body}" if body else None,
        f"site {assessment.run.metadata['site']['name']}",
        f"{format_seconds(len(ticks))} from {format_time(ticks.start)}",
    )
    return " · ".join(filter(None, parts))


def notes(assessment: Assessment) -> list[str]:
    summary, found = assessment.run.summary, []
    if assessment.profile.example:
        found.append(
            f"The {assessment.profile.name} profile is an example, read second-hand. Check it "
            "against your own agreement before you rely on this verdict."
        )
    if not summary or summary.get("interrupted"):
        found.append(
            "This is a stretch of history, or a run that did not reach its end. Only what it holds "
            "is judged."
        )
    return found


def smoothing(assessment: Assessment) -> str | None:
    score = assessment.run.summary.get("score") or {}
    if not (extra_kwh := score.get("smoothing_kwh")):
        return None
    share = score.get("smoothing_energy")
    of_all = f", {share:.2%} of the site's energy" if share else ""
    return f"The power smoother used an extra {extra_kwh:,.1f} kWh{of_all} (simulated)."


def limit_text(limit: Limit) -> str:
    if not isinstance(limit, SwingLimit):
        return f"Ramp: {format_watts(limit.change)} in {format_seconds(limit.within)}"
    size = format_watts(limit.peak_to_peak or limit.zero_to_peak or 0)
    if limit.share:
        size = f"the lesser of {size} and {limit.share * 100:g}% of the load,"
    sense = "peak to peak" if limit.peak_to_peak else "zero to peak"
    return f"Swing: {size} {sense} in {format_seconds(limit.span_s)}, {band_text(limit.band_hz)}"


def band_text(band_hz: tuple[float, float]) -> str:
    return f"{band_hz[0]:g} to {band_hz[1]:g} Hz"


def worst_text(limit: Limit, worst: Worst) -> str:
    sense = " peak to peak" if isinstance(limit, SwingLimit) else ""
    return f"{format_watts(worst.value_w)}{sense}, against {format_watts(worst.limit_w)}"


def coverage_text(part: Part) -> str:
    """Rounded down, so that too little never reads as enough."""
    return f"{math.floor(round(part.coverage * 1000, 2)) / 10:g}%"


def method(limit: Limit) -> str:
    span = format_seconds(span_s(limit))
    needs = f"A pass needs a record of {format_seconds(shortest_s(limit))}"
    if not isinstance(limit, SwingLimit):
        return (
            f"The largest rise or fall between one-second means at most {span} apart. "
            f"{needs}, and two readings in each span or one each second."
        )
    sentences = (
        f"The largest peak to peak in any {span} of the site's power, after a zero-phase filter "
        f"with a gain of 1 from {band_text(limit.band_hz)} and {ATTENUATION_DB} dB less from "
        f"{EDGE:.0%} beyond each edge.",
        f"Within {format_seconds(reach_s(limit.band_hz))} of a gap or an end, the least of the "
        "unfiltered swing and of two mirrored continuations counts.",
        limit.zero_to_peak and "The limit is doubled, to be peak to peak.",
        limit.share and f"The load is the mean of the {MEAN_S} s before.",
        f"{needs} without a gap.",
    )
    return " ".join(each for each in sentences if each)


def sampling(assessment: Assessment) -> str:
    rate_hz = assessment.record.rate_hz
    if rate_hz > 1:
        return f"Swings are read from {rate_hz} samples a second of the site's total."
    return (
        "The record has one value a second of the site's total. A cycle too fast for the "
        "sampling is missed, or shows at a lower frequency."
    )
