"""`compliance-<profile>.html` and its CSV: what is sent to a utility."""

import re
import sys
import unicodedata
from pathlib import Path
from typing import Any

from wattkeep.model.errors import InputError, os_cause
from wattkeep.model.units import format_seconds, format_time
from wattkeep_sinks.views.compliance import wording
from wattkeep_sinks.views.compliance.figures import csv_text
from wattkeep_sinks.views.compliance.plots import worst_view
from wattkeep_sinks.views.compliance.survey import Limit
from wattkeep_sinks.views.compliance.verdicts import Assessment, Judgement, LimitVerdict, Part
from wattkeep_sinks.views.document import offline_page

_LONGEST_NAME = 56


def write_files(assessment: Assessment, folder: Path) -> tuple[Path, Path]:
    """The page and the CSV. Raises InputError."""
    name = _file_name(assessment.profile.name)
    page, table = folder / f"compliance-{name}.html", folder / f"compliance-{name}.csv"
    title = f"{assessment.run.title}: {assessment.profile.name} compliance"
    html = offline_page(title, views(assessment), "compliance.js")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        page.write_text(html, encoding="utf-8", errors="replace")
        table.write_text(csv_text(assessment), encoding="utf-8", errors="replace", newline="")
    except OSError as error:
        raise InputError(
            f"{error.filename or folder}: {os_cause(error)}; give --out a folder that you may write"
        ) from None
    return page, table


def views(assessment: Assessment) -> dict[str, Any]:
    run = assessment.run
    method = wording.sampling(assessment), wording.RULES, wording.smoothing(assessment)
    return {
        "title": f"Grid compliance of {run.title}",
        "origin": run.origin.value,
        "provenance": wording.PROVENANCE[run.origin],
        "scope": wording.scope(assessment),
        "verdict": _badge(assessment.verdict) | {"text": wording.headline(assessment)},
        "notes": wording.notes(assessment),
        "overview": {
            "title": "Limits",
            "columns": ["Limit", "Worst ÷ limit", "Verdict"],
            "figures": [1],
            "rows": [_overview_row(each) for each in assessment.judgements],
        },
        "limits": [_limit_view(assessment, each) for each in assessment.judgements],
        "basis": list(filter(None, method)),
        "written_by": run.metadata.get("written_by"),
    }


def _file_name(name: str) -> str:
    """Only what a file's name may hold here, and so no way out of the folder."""
    encoding = sys.getfilesystemencoding()
    name = unicodedata.normalize("NFC", name).encode(encoding, "replace").decode(encoding)
    return re.sub(r"[^\w.-]+", "-", name)[:_LONGEST_NAME]


def _badge(verdict: LimitVerdict) -> dict[str, str]:
    return {"text": verdict.value, "tone": wording.TONES[verdict]}


def _overview_row(judgement: Judgement) -> list[Any]:
    seen, *unseen = judgement.parts
    used = f"{seen.worst.used:.1%}" if seen.worst else ""
    if unseen and seen.band_hz:
        used += f", up to {seen.band_hz[1]:g} Hz"
    return [wording.limit_text(judgement.limit), used, _badge(judgement.verdict)]


def _limit_view(assessment: Assessment, judgement: Judgement) -> dict[str, Any]:
    limit, worst = judgement.limit, judgement.parts[0].worst
    return {
        "title": wording.limit_text(limit),
        "verdict": _badge(judgement.verdict),
        "facts": [fact for part in judgement.parts for fact in _facts(limit, part)],
        "plot": worst and worst_view(assessment.record, limit, worst),
        "method": wording.method(limit),
    }


def _facts(limit: Limit, part: Part) -> list[tuple[str, dict[str, str] | None, str]]:
    label = wording.band_text(part.band_hz) if part.band_hz else "Verdict"
    facts: list[tuple[str, dict[str, str] | None, str]] = [
        (label, _badge(part.verdict), part.reason or "")
    ]
    if worst := part.worst:
        facts += [
            ("Worst value", None, wording.worst_text(limit, worst)),
            ("Worst interval", None, f"{format_time(worst.start)} to {format_time(worst.end)}"),
            ("Job behind it", None, part.job or "none identified"),
            ("Time over the limit", None, format_seconds(part.over_s or 0)),
            ("Coverage", None, wording.coverage_text(part)),
        ]
    return facts
