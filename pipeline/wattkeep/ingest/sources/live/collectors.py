"""Learns how often live collectors report, and tells when they are too slow or too late."""

from collections.abc import Iterable, Iterator

import numpy as np

from wattkeep.ingest.framing.cadence import Cadence
from wattkeep.ingest.framing.sampling import MAX_FAST_STEPS, Sampling
from wattkeep.ingest.mapping.channels import Channels, Rows
from wattkeep.model.arrays import I64, Bools
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.frames import TICK_MS
from wattkeep.model.names import first_few
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_seconds

_WINDOW_MS = 7000
# One missed sample is bridged, and two are not.
_MISSED_INTERVALS = 2.5
_LATE_MS = 30_000
_FASTER = (
    'Set interval = "1s" and flush_interval = "1s" in Telegraf, '
    "or --collect-interval 1000 in dcgm-exporter."
)


class Collectors(Sampling):
    def __init__(self, site: Site, channels: Channels, stale_s: float) -> None:
        layout = site.sensors
        meters = dict(zip(layout.metered.tolist(), layout.meter.tolist(), strict=True))
        self._msb_meter = [meters.get(msb) for msb in site.tree.heads.tolist()]
        total = np.isin(np.arange(len(layout)), [at for at in self._msb_meter if at is not None])
        super().__init__(site, TICK_MS, total)
        self._site, self._channels, self._stale_ms = site, channels, stale_s * TICK_MS
        count = len(channels.held)
        self.cadence = Cadence(count)
        self._changes = Cadence(count)
        self._value = np.full(count, np.nan)
        self._late_ms = np.full(count, -np.inf)

    def hear_late(self, rows: Rows, tick: int) -> None:
        self._late_ms[rows.within(self._channels.held).channel] = tick * TICK_MS

    def follow(self, tick: int, held: Rows) -> Iterable[tuple[int, Condition]]:
        self.cadence.hear(held)
        self._changes.hear(held.where(held.value != held.before(held.value, self._value)))
        self._value[held.channel] = held.value
        self.intervals_ms = list(self._intervals_ms())
        return *self._slow(tick * TICK_MS), *self._late(tick * TICK_MS)

    def _intervals_ms(self) -> Iterator[int]:
        """Of each MSB's meter, or else of its typical sensor. Rounded, so jitter is no news."""
        measured_ms, bounds = self.cadence.interval_ms, self._site.sensors.domain_bounds
        for domain, meter in enumerate(self._msb_meter):
            if meter is not None and np.isfinite(gap_ms := measured_ms.item(meter)):
                steps = min(MAX_FAST_STEPS, round(TICK_MS / gap_ms))
                if steps > 2:
                    yield TICK_MS // steps
                    continue
            else:
                known_ms = measured_ms[bounds[domain] : bounds[domain + 1]]
                known_ms = known_ms[np.isfinite(known_ms)]
                gap_ms = float(np.median(known_ms)) if len(known_ms) else TICK_MS
            yield TICK_MS * min(3600, max(1, round(gap_ms / TICK_MS)))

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
            yield domain, tree.names[tree.heads[domain]], channels[domains == domain]

    def _some(self, channels: I64) -> str:
        return first_few([self._channels.names[each] for each in channels.tolist()])
