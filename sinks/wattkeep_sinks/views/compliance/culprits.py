"""The job behind an interval, from the episodes and the job rows of a run."""

from wattkeep.schema.grid_profile import SwingLimit
from wattkeep.store.queries.grid import power_was_lost, swinging_job
from wattkeep.store.queries.jobs import job_that_changed_most, rollup_length_s
from wattkeep.store.queries.power import measured_spans
from wattkeep.store.reading import Run
from wattkeep_sinks.views.compliance.survey import Limit, Worst

MIN_SHARE = 0.5
"""A job whose own change is less than this share of the site's is not named."""
_FOUND_WITHIN_S = 60


def job_behind(run: Run, limit: Limit, worst: Worst) -> str | None:
    """A swing outside any episode is a lone step, so it is traced as a ramp is.

    Jobs that lose their power do fall, but are not the cause.
    """
    if power_was_lost(run, worst.start - _FOUND_WITHIN_S, worst.end + _FOUND_WITHIN_S):
        return None
    swinging = isinstance(limit, SwingLimit) and swinging_job(
        run, worst.start, worst.end, limit.band_hz, MIN_SHARE * worst.value_w
    )
    return swinging or _changed_most(run, worst)


def _changed_most(run: Run, worst: Worst) -> str | None:
    """Compares the rollups from just before the interval to just after it."""
    if (span_s := rollup_length_s(run)) is None:
        return None
    ticks = range(
        (int(worst.start) // span_s - 1) * span_s, (int(worst.end) // span_s + 2) * span_s
    )
    spans = measured_spans(run, ticks, span_s)
    return job_that_changed_most(run, ticks, spans, MIN_SHARE * worst.value_w)
