"""Pass, fail or not assessed, for each limit of a profile.

The rule: an excess that was seen is a fail, however little else was seen. A pass needs the whole
band, nearly the whole site for nearly the whole run, and a record that is long enough.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from wattkeep.model.units import format_seconds
from wattkeep.schema.grid_profile import GridProfile, SwingLimit
from wattkeep.store.reading import Run
from wattkeep_sinks.views.compliance.culprits import job_behind
from wattkeep_sinks.views.compliance.record import PowerRecord
from wattkeep_sinks.views.compliance.survey import (
    Limit,
    LimitSurvey,
    Worst,
    needed_hz,
    shortest_s,
    survey,
)

MIN_COVERAGE = 0.95


class LimitVerdict(StrEnum):
    """The gravest is first."""

    FAIL = "fail"
    NOT_ASSESSED = "not assessed"
    PASS = "pass"


@dataclass(frozen=True)
class Part:
    """A ramp limit, or the part of a swing limit's band on one side of the visible frequency."""

    verdict: LimitVerdict
    band_hz: tuple[float, float] | None
    reason: str | None = None
    """Why it was not assessed."""
    coverage: float = 0.0
    worst: Worst | None = None
    over_s: int | None = None
    job: str | None = None


@dataclass(frozen=True)
class Judgement:
    limit: Limit
    parts: tuple[Part, ...]
    """The visible part, if there is one, is first."""

    @property
    def verdict(self) -> LimitVerdict:
        return _gravest(part.verdict for part in self.parts)


@dataclass(frozen=True)
class Assessment:
    run: Run
    record: PowerRecord
    profile: GridProfile
    judgements: tuple[Judgement, ...]

    @property
    def verdict(self) -> LimitVerdict:
        return _gravest(each.verdict for each in self.judgements)


def assess(run: Run, profile: GridProfile) -> Assessment:
    record = PowerRecord(run)
    judgements = (_judge(run, len(record.ticks), each) for each in survey(record, profile))
    return Assessment(run, record, profile, tuple(judgements))


def _gravest(verdicts: Iterable[LimitVerdict]) -> LimitVerdict:
    return min(verdicts, key=list(LimitVerdict).index)


def _judge(run: Run, duration_s: int, found: LimitSurvey) -> Judgement:
    limit, worst = found.limit, found.worst
    band_hz = limit.band_hz if isinstance(limit, SwingLimit) else None
    if worst is None:
        reason = _unseen(max(found.covered_s)) if found.covered_s else "nothing could be measured"
        return Judgement(limit, (Part(LimitVerdict.NOT_ASSESSED, band_hz, reason),))

    coverages = {
        visible_hz: sum(s for hz, s in found.covered_s.items() if hz >= visible_hz) / duration_s
        for visible_hz in found.covered_s
        if visible_hz >= needed_hz(limit)
    }
    enough = [visible_hz for visible_hz, share in coverages.items() if share >= MIN_COVERAGE]
    visible_hz = max(enough, default=min(coverages))
    verdict, why = LimitVerdict.NOT_ASSESSED, None
    if found.over_s:
        verdict, visible_hz = LimitVerdict.FAIL, max(visible_hz, worst.visible_hz)
    elif duration_s < shortest_s(limit):
        why = (
            f"the record lasts {format_seconds(duration_s)}, and this limit needs "
            f"{format_seconds(shortest_s(limit))}"
        )
    elif not enough:
        why = f"coverage is under the {MIN_COVERAGE:.0%} that a pass needs"
    else:
        verdict = LimitVerdict.PASS

    seen_hz = band_hz and (band_hz[0], min(band_hz[1], visible_hz))
    job = job_behind(run, limit, worst)
    seen = Part(verdict, seen_hz, why, coverages[visible_hz], worst, found.over_s, job)
    if band_hz is None or band_hz[1] <= visible_hz:
        return Judgement(limit, (seen,))
    unseen = Part(LimitVerdict.NOT_ASSESSED, (visible_hz, band_hz[1]), _unseen(visible_hz))
    return Judgement(limit, (seen, unseen))


def _unseen(visible_hz: float) -> str:
    if not visible_hz:
        return "the run does not say how often it was sampled"
    return f"the sampling shows nothing above {visible_hz:g} Hz"
