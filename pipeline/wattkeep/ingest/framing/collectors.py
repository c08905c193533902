"""What is wrong with the collectors themselves, which no stage could tell from a frame."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from wattkeep.ingest.framing.cadence import Cadence
from wattkeep.ingest.mapping.channels import Channels, Rows
from wattkeep.model.arrays import I64, Bools
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.frames import TICK_MS
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_seconds

_WINDOW_MS = 7000
# One missed sample is bridged, and two are not.
_MISSED_INTERVALS = 2.5
_REMEMBERED_MS = 300_000
_LATE_MS = 30_000
_NAMES_SHOWN = 3
_FASTER = (
    'Set interval = "1s" and flush_interval = "1s" in Telegraf, '
    "or --collect-interval 1000 in dcgm-exporter."
)


class Collectors:
    def __init__(self, site: Site, channels: Channels, stale_s: float) -> None:
        self._site, self._channels, self._stale_ms = site, channels, stale_s * TICK_MS
        count = len(channels.held)
        self.cadence = Cadence(count)
        self._changes = Cadence(count)
        self._value = np.full(count, np.nan)
        self._first_alive_ms = np.full(count, np.inf)
        self._alive_ms = np.full(count, -np.inf)
        self._late_ms = np.full(count, -np.inf)

    def hear_late(self, rows: Rows, tick: int) -> None:
        self._late_ms[rows.within(self._channels.held).channel] = tick * TICK_MS

    def conditions(self, tick: int, held: Rows, alive: Rows) -> dict[int, list[Condition]]:
        """Take a tick's held rows, in order, and its signs of life. Gives each domain's faults."""
        self.cadence.hear(held)
        self._changes.hear(held.where(held.value != held.before(held.value, self._value)))
        self._value[held.channel] = held.value
        self._alive_ms[alive.channel] = alive.time_ms
        np.minimum.at(self._first_alive_ms, alive.channel, alive.time_ms)
        found = defaultdict(list)
        now_ms = tick * TICK_MS
        for domain, condition in (*self._missing(now_ms), *self._slow(now_ms), *self._late(now_ms)):
            found[domain].append(condition)
        return dict(found)

    def _missing(self, now_ms: int) -> Iterator[tuple[int, Condition]]:
        if self._alive_ms.max(initial=-np.inf) <= now_ms - _REMEMBERED_MS:
            return
        heard_ms = self.cadence.newest_ms
        since_ms = np.where(np.isfinite(heard_ms), heard_ms, self._first_alive_ms)
        interval_ms = np.nan_to_num(self.cadence.interval_ms, posinf=0)
        patience_ms = np.maximum(self._stale_ms, _MISSED_INTERVALS * interval_ms)
        gone = self._alive_ms > np.maximum(since_ms + patience_ms, now_ms - _REMEMBERED_MS)
        for domain, msb, channels in self._by_domain(gone):
            by_field = defaultdict(list)
            for channel in channels.tolist():
                by_field[self._channels.fields[channel]].append(channel)
            for field, struck in by_field.items():
                summary = (
                    f"{field} is missing from {self._some(np.array(struck))} under {msb}, while "
                    "other fields go on. Check the driver and the collector's list of fields."
                )
                yield (
                    domain,
                    Condition("field-missing", f"{msb}: {field}", Severity.WARNING, summary),
                )

    def _slow(self, now_ms: int) -> Iterator[tuple[int, Condition]]:
        interval_ms = self.cadence.interval_ms
        # dcgm-exporter serves its last collection to every scrape, so only a change is news.
        # One quiet GPU proves nothing; most of a domain's do.
        cached = self._channels.cached & np.isfinite(self._changes.interval_ms)
        if (stuck := cached & (self._changes.interval_ms > _WINDOW_MS)).any():
            domain = self._channels.domain
            counts = [np.bincount(domain, each, self._site.domains) for each in (stuck, cached)]
            stuck &= (2 * counts[0] > counts[1])[domain]
            interval_ms = np.where(stuck, self._changes.interval_ms, interval_ms)
        slow = np.isfinite(interval_ms) & (interval_ms > _WINDOW_MS) & self._channels.watts
        slow &= self.cadence.newest_ms + _MISSED_INTERVALS * interval_ms.clip(max=1e9) > now_ms
        for number, msb, channels in self._by_domain(slow):
            every = format_seconds(round(float(np.median(interval_ms[channels])) / TICK_MS))
            summary = (
                f"Readings of {self._some(channels)} under {msb} come every {every}, which is too "
                f"slow for a 7 s window. {_FASTER}"
            )
            yield number, Condition("collector-slow", msb, Severity.WARNING, summary)

    def _late(self, now_ms: int) -> Iterator[tuple[int, Condition]]:
        unheard = self.cadence.newest_ms + self._stale_ms < self._late_ms
        late = unheard & (self._late_ms > now_ms - _LATE_MS) & self._channels.watts
        for domain, msb, channels in self._by_domain(late):
            summary = (
                f"Readings of {self._some(channels)} under {msb} arrive after their tick is "
                'sealed. Set flush_interval = "1s" in Telegraf, check the clocks, or raise '
                "gateway.grace_s."
            )
            yield domain, Condition("collector-late", msb, Severity.WARNING, summary)

    def _by_domain(self, struck: Bools) -> Iterator[tuple[int, str, I64]]:
        tree, channels = self._site.tree, np.flatnonzero(struck)
        domains = self._channels.domain[channels]
        for domain in np.unique(domains).tolist():
            yield domain, tree.names[tree.msbs[domain]], channels[domains == domain]

    def _some(self, channels: I64) -> str:
        shown = ", ".join(self._channels.names[each] for each in channels[:_NAMES_SHOWN].tolist())
        more = len(channels) - _NAMES_SHOWN
        return f"{shown} and {more:,} more" if more > 0 else shown
