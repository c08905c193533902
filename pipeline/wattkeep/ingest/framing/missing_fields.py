"""Notices a power field that has stopped while its device's other fields go on.

A sample without its power field is a *sign of life*. The field is missing once such a sign comes
later than its last reading by more than the stale time, and by more than 2.5 of its own intervals.
At the end of a recording no more evidence can come, so 1.5 intervals are enough there.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from wattkeep.ingest.framing.cadence import Cadence
from wattkeep.ingest.mapping.channels import Channels, Rows
from wattkeep.model.arrays import I64, U32, Bools
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.frames import TICK_MS
from wattkeep.model.names import first_few
from wattkeep.model.topology.site import Site

_MISSED_INTERVALS, _MISSED_AT_END = 2.5, 1.5
REMEMBERED_MS = 300_000
_REMEDY = "Check the driver and the collector's list of fields."


class MissingFields:
    def __init__(self, site: Site, channels: Channels, stale_s: float, by_device: bool) -> None:
        """Unless `by_device`, the devices that lack one field under one MSB share a condition."""
        self._site, self._channels, self._stale_ms = site, channels, stale_s * TICK_MS
        self._by_device, count = by_device, len(channels.held)
        self._cadence = Cadence(count)
        self._first_alive_ms = np.full(count, np.inf)
        self._alive_ms = np.full(count, -np.inf)
        self._newest_alive_ms = -np.inf

    def hear(self, ticks: Sequence[int], first_channel: int, age_ms: I64 | U32) -> None:
        """Take the ages of a run of channels at the end of each tick, a row for each."""
        row, fresh = np.nonzero((age_ms > 0) & (age_ms <= TICK_MS))
        if len(fresh):
            time_ms = (np.asarray(ticks)[row] + 1) * TICK_MS - age_ms[row, fresh]
            self._cadence.hear(Rows(time_ms, fresh + first_channel, np.zeros(len(fresh))))

    def may_change(self, ticks: I64, coming: Rows) -> Bools:
        """Whether each tick follows a sign of life so soon that its conditions may be new.

        `coming` are the signs that it has not heard yet, in time order.
        """
        signs_ms = np.concatenate([[self._newest_alive_ms], coming.time_ms])
        latest_ms = signs_ms[signs_ms[1:].searchsorted((ticks + 1) * TICK_MS)]
        return np.asarray(latest_ms + REMEMBERED_MS > (ticks - 1) * TICK_MS)

    def hear_alive(self, alive: Rows) -> None:
        if len(alive.channel):
            np.maximum.at(self._alive_ms, alive.channel, alive.time_ms)
            np.minimum.at(self._first_alive_ms, alive.channel, alive.time_ms)
            self._newest_alive_ms = max(self._newest_alive_ms, alive.time_ms.max())

    def conditions(self, tick: int, is_last: bool) -> Iterator[tuple[int, Condition]]:
        """Each beside its domain."""
        if self._newest_alive_ms <= (forgotten_ms := tick * TICK_MS - REMEMBERED_MS):
            return
        heard_ms = self._cadence.newest_ms
        since_ms = np.where(np.isfinite(heard_ms), heard_ms, self._first_alive_ms)
        interval_ms = np.where(
            self._cadence.interval_ms < np.inf, self._cadence.interval_ms, TICK_MS
        )
        patience_ms = np.maximum(self._stale_ms, _MISSED_INTERVALS * interval_ms)
        if is_last:
            patience_ms = _MISSED_AT_END * np.maximum(interval_ms, TICK_MS)
        gone = self._alive_ms > np.maximum(since_ms + patience_ms, forgotten_ms)
        channels, struck = self._channels, defaultdict(list)
        for channel in np.flatnonzero(gone).tolist():
            name = channels.names[channel]
            struck[channels.domain.item(channel), channels.fields[channel]].append(name)
        for (domain, field), names in struck.items():
            for subject, summary in self._words(domain, field, names):
                yield domain, Condition("field-missing", subject, Severity.WARNING, summary)

    def _words(self, domain: int, field: str, names: list[str]) -> Iterator[tuple[str, str]]:
        if self._by_device:
            for name in names:
                cause = f'{name} no longer reports "{field}", though its other fields go on.'
                yield name, f"{cause} Its power is unknown. {_REMEDY}"
        else:
            msb = self._site.tree.names[self._site.tree.heads[domain]]
            cause = f"{field} is missing from {first_few(names)} under {msb}"
            yield f"{msb}: {field}", f"{cause}, while other fields go on. {_REMEDY}"
