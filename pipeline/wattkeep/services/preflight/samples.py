"""Judges the collectors while no gateway runs, by taking their newest samples in as it would."""

import time
from collections.abc import Mapping

from wattkeep.bus.kafka.survey import ClusterSurvey
from wattkeep.bus.topics import TopicPartition
from wattkeep.ingest.mapping.plain_forms import unlisted_warning
from wattkeep.ingest.sources.live.intake import Intake
from wattkeep.model.messages.frames import Origin, PowerFrame
from wattkeep.model.units import format_seconds
from wattkeep.services.preflight.frames import SERIES_RULES, tell_conditions
from wattkeep.services.preflight.report import Report

# Three changes of a dcgm-exporter that is left at its default of 30 s.
_LOOK_BACK_S = 100
_MAX_MESSAGES = 200_000


async def check_samples(
    report: Report,
    survey: ClusterSurvey,
    spans: Mapping[TopicPartition, range],
    intake: Intake,
    grace_s: float,
) -> None:
    now_s = time.time()
    recent = await survey.since(spans, now_s - _LOOK_BACK_S)
    share = _MAX_MESSAGES // max(1, len(recent))
    records = await survey.read({tp: span[-share:] for tp, span in recent.items()})
    reasons = [
        (record.tp.topic, reason)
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
