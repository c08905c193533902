"""The job behind an interval, from the episodes and the job rows of a run."""

from wattkeep.model.topology.site import SITE
from wattkeep.schema.grid_profile import SwingLimit
from wattkeep.store.reading import Run
from wattkeep_sinks.views.compliance.survey import Limit, Worst

MIN_SHARE = 0.25
"""A job whose own change is less than this share of the site's is not named."""


def job_behind(run: Run, limit: Limit, worst: Worst) -> str | None:
    """A swing outside any episode is a lone step, so it is traced as a ramp is."""
    swinging = _swinging(run, limit, worst) if isinstance(limit, SwingLimit) else None
    return swinging or _changed_most(run, worst)


def _swinging(run: Run, limit: SwingLimit, worst: Worst) -> str | None:
    """An episode below the band may reach into it with its harmonics. One above it cannot."""
    low_hz, high_hz = limit.band_hz
    episodes = run.rows(
        'SELECT job FROM oscillation WHERE job IS NOT NULL AND start <= ? AND "end" >= ? '
        "AND frequency_hz <= ? "
        "ORDER BY subject = ? DESC, frequency_hz >= ? DESC, amplitude_w DESC, id LIMIT 1",
        *(worst.end, worst.start, high_hz, SITE, low_hz),
    )
    return str(episodes[0]["job"]) if episodes else None


def _changed_most(run: Run, worst: Worst) -> str | None:
    """Compares the rollups from just before the interval to just after it."""
    rollups = run.rows("SELECT span_s FROM job LIMIT 1")
    if not rollups:
        return None
    span_s = rollups[0]["span_s"]
    first = (int(worst.start) // span_s - 1) * span_s
    stop = (int(worst.end) // span_s + 2) * span_s
    (heard,) = run.rows(
        "SELECT count(DISTINCT tick / ?) AS rollups FROM power "
        "WHERE device = ? AND power_w IS NOT NULL AND tick >= ? AND tick < ?",
        *(span_s, SITE, first, stop),
    )
    # A job that is missing from a rollup had not started, or had stopped.
    jobs = run.rows(
        "SELECT job, max(gpus * draw_w) - (count(*) >= ?) * min(gpus * draw_w) AS change_w "
        "FROM job WHERE tick >= ? AND tick < ? GROUP BY job HAVING change_w > ? "
        "ORDER BY change_w DESC, job LIMIT 1",
        *(heard["rollups"], first, stop, MIN_SHARE * worst.value_w),
    )
    return str(jobs[0]["job"]) if jobs else None
