"""The ticks of a recording at which a frame can differ from the one before it."""

from collections.abc import Sequence

import numpy as np

from wattkeep.ingest.framing.missing_fields import REMEMBERED_MS
from wattkeep.ingest.framing.sensor_row import stable_order
from wattkeep.ingest.inventory.jobs.record import JobRecord
from wattkeep.ingest.mapping.channels import NO_ROWS, Rows
from wattkeep.model.arrays import I64
from wattkeep.model.messages.frames import TICK_MS


class Changes:
    """A frame changes when a reading comes or goes stale, and when a job starts or ends."""

    def __init__(self, stale_s: float, alive: range, jobs: Sequence[JobRecord]) -> None:
        self._stale_ms, self._alive = round(min(stale_s, 1e9) * 1000), alive
        jobs_s = np.array([at for job in jobs for at in (job.start, job.end)], np.float64)
        self._known_ms = np.ceil(jobs_s[np.isfinite(jobs_s)]).astype(np.int64) * TICK_MS
        """Moments to come that earlier rows, or the jobs, have made known."""
        self._held = NO_ROWS

    def bounds(self, ticks: range, rows: Rows, end_ms: int | None) -> I64:
        """Those of the ticks, which include the first, and then `ticks.stop`.

        `rows` are all the readings of these ticks, with each channel's in time order.
        """
        both = Rows.joined([self._held, rows])
        both = both.where(stable_order(both.channel, int(both.channel.max(initial=0)) + 1))
        lasts = both.lasts
        self._held = both.where(lasts)
        goes_stale = lasts | (np.diff(both.time_ms, append=0) > self._stale_ms)
        forgotten_ms = rows.within(self._alive).time_ms + REMEMBERED_MS
        known_ms = np.union1d(self._known_ms, forgotten_ms)
        self._known_ms = known_ms[known_ms > (ticks.stop - 1) * TICK_MS]

        read_ms = rows.time_ms[np.diff(rows.time_ms, prepend=-1) != 0]
        ends_ms = [] if end_ms is None else [end_ms, (ticks.stop - 1) * TICK_MS]
        parts = read_ms, both.time_ms[goes_stale] + self._stale_ms, known_ms, ends_ms
        moments_ms = np.concatenate(parts).astype(np.int64)
        # A change within a second shows in part in that tick, and whole in the next.
        changes = np.concatenate([moments_ms // TICK_MS, -(-moments_ms // TICK_MS)])
        return np.union1d(changes.clip(ticks.start, ticks.stop), [ticks.start, ticks.stop])
