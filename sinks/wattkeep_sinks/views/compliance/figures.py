"""An assessment for programs and spreadsheets: one JSON object, and one CSV row for each part."""

import csv
import io
from typing import Any

from wattkeep.model.units import format_time
from wattkeep.schema.grid_profile import SwingLimit
from wattkeep_sinks.views.compliance import wording
from wattkeep_sinks.views.compliance.survey import span_s
from wattkeep_sinks.views.compliance.verdicts import Assessment, Judgement, Part

VERSION = 1
_FORMULA_STARTS = ("=", "+", "-", "@")


def figures(assessment: Assessment) -> dict[str, Any]:
    run, ticks = assessment.run, assessment.record.ticks
    score = run.summary.get("score") or {}
    return {
        "version": VERSION,
        "run": str(run.path),
        "title": run.title,
        "origin": run.origin.value,
        "start": format_time(ticks.start),
        "end": format_time(ticks.stop),
        "profile": assessment.profile.name,
        "example": assessment.profile.example,
        "verdict": assessment.verdict.value,
        "limits": [
            _limit(each) | {"verdict": each.verdict.value, "parts": list(map(_part, each.parts))}
            for each in assessment.judgements
        ],
        "smoothing_kwh": score.get("smoothing_kwh"),
        "smoothing_energy": score.get("smoothing_energy"),
        "notes": wording.notes(assessment),
    }


def csv_text(assessment: Assessment) -> str:
    whole = figures(assessment)
    shared = {key: whole[key] for key in ("profile", "example", "title", "origin", "version")}
    rows = []
    for each in assessment.judgements:
        limit = _limit(each)
        method = {"method": limit.pop("method")}
        rows += [limit | _part(part) | method | shared for part in each.parts]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(rows[0])
    writer.writerows(map(_inert, row.values()) for row in rows)
    return text.getvalue()


def _limit(judgement: Judgement) -> dict[str, Any]:
    limit = judgement.limit
    return {
        "kind": "swing" if isinstance(limit, SwingLimit) else "ramp",
        "limit": wording.limit_text(limit),
        "span_s": span_s(limit),
        "method": wording.method(limit),
    }


def _part(part: Part) -> dict[str, Any]:
    low_hz, high_hz = part.band_hz or (None, None)
    worst = part.worst
    return {
        "low_hz": low_hz,
        "high_hz": high_hz,
        "verdict": part.verdict.value,
        "reason": part.reason,
        "worst_w": worst and round(worst.value_w, 1),
        "limit_w": worst and round(worst.limit_w, 1),
        "worst_start": worst and format_time(worst.start),
        "worst_end": worst and format_time(worst.end),
        "over_s": part.over_s,
        "job": part.job,
        "coverage": round(part.coverage, 4),
    }


def _inert(cell: object) -> object:
    """A spreadsheet would run a name such as `=cmd()`. After an apostrophe it is text."""
    if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell
