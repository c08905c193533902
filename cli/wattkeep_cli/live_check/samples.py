"""Judges the collectors while no gateway runs, by taking their newest samples in as it would."""

import time
from collections.abc import Mapping

from wattkeep.ingest.live.intake import Intake
from wattkeep.ingest.live.known_fields import unlisted_warning
from wattkeep.model.frames import Origin, PowerFrame
from wattkeep.model.units import format_seconds
from wattkeep.transport.survey import Survey
from wattkeep.transport.topics import Place
from wattkeep_cli.live_check.frames import SERIES_RULES, tell_conditions
from wattkeep_cli.live_check.report import Report

# Three changes of a dcgm-exporter that is left at its default of 30 s.
_LOOK_BACK_S = 100
_MAX_MESSAGES = 200_000


async def check_samples(
    report: Report, survey: Survey, spans: Mapping[Place, range], intake: Intake, grace_s: float
) -> None:
    now_s = time.time()
    recent = await survey.since(spans, now_s - _LOOK_BACK_S)
    share = _MAX_MESSAGES // max(1, len(recent))
    records = await survey.read({place: span[-share:] for place, span in recent.items()})
    reasons = [
        (record.place.topic, reason)
        for record in records
        # As a replay, they are sealed by their own times. So lateness cannot be judged here.
        for reason in intake.take(record.value, Origin.REPLAYED, int(record.time_s * 1000), now_s)
    ]
    newest = {
        frame.domain: frame
        for wall_s in (now_s, now_s + grace_s + 1)
        for frames in intake.seal(wall_s)
        for frame in frames
        if isinstance(frame, PowerFrame)
    }
    counts = intake.counts
    report.figures["samples"] = {
        "messages": counts.messages,
        "readings": counts.readings,
        "rejected": counts.rejected,
        "span_s": counts.ticks,
    }
    tell_conditions(report, newest.values(), ("collector-slow", "field-missing", *SERIES_RULES))
    for label, device in intake.mapper.unlisted.items():
        report.warn("samples", unlisted_warning(label, device))
    if reasons:
        topic, reason = reasons[-1]
        report.warn(topic, f"the gateway would reject {len(reasons):,} of the samples: {reason}")
    elif records and not counts.readings:
        report.warn(
            "samples",
            f"none in the last {format_seconds(_LOOK_BACK_S)} holds a reading; check gateway.rules",
        )
