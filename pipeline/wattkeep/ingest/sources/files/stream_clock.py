"""The time of a stream, by its own timestamps.

It is never compared with the wall clock, so a stream in local time, or an old one, is not stale.
The wall only says how long it has been since the newest reading.

1. A reading moves the clock if it follows closely on the clock, or on a reading that does.
2. One from further ahead moves it only when most devices agree, for several moments.
3. When all that comes is late for some seconds, the stream's clock was set back.
"""

import numpy as np

from wattkeep.ingest.sources.files.spool import Records

# As in a file, up to three lone moments are strays.
_MOMENTS_TO_AGREE = 4
SET_BACK_AFTER_S = 5.0


class PipeClock:
    """Times are monotonic where they are called `now_s`."""

    def __init__(self, first_ms: int, step_ms: int, now_s: float) -> None:
        """`step_ms` is the longest step that needs no confirmation."""
        self.newest_ms = first_ms
        self._step_ms, self._heard_s = step_ms, now_s
        self._late_since_s: float | None = None

    def present_ms(self, now_s: float) -> int:
        return self.newest_ms + round((now_s - self._heard_s) * 1000)

    def advance(self, records: Records, devices: int, now_s: float) -> list[list[int]]:
        """Take timely records, in order. Those after `newest_ms` are not believed yet.

        Returns the steps that needed confirmation, each from and to.
        """
        self._late_since_s = None
        time_ms, present_ms = records["time_ms"], self.present_ms(now_s)
        moments = np.unique(time_ms[time_ms > self.newest_ms])
        before = np.maximum(np.concatenate([[present_ms], moments[:-1]]), present_ms)
        believed, leaps = len(moments), []
        for leap in np.flatnonzero(moments - before > self._step_ms).tolist():
            agreeing = np.unique(records["device"][np.searchsorted(time_ms, moments[leap]) :])
            if len(moments) - leap < _MOMENTS_TO_AGREE or 2 * len(agreeing) <= devices:
                believed = leap
                break
            leaps.append([int(before[leap]), int(moments[leap])])
        if believed:
            self.newest_ms, self._heard_s = int(moments[believed - 1]), now_s
        return leaps

    def is_set_back(self, now_s: float) -> bool:
        """Call this when all that came was late."""
        if self._late_since_s is None:
            self._late_since_s = now_s
        return now_s - self._late_since_s >= SET_BACK_AFTER_S
