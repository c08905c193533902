"""Makes one reading of the several series that a device may have. Arrival order decides nothing.

1. Parts add up, but only while all of them report. Unless a rule gives their number, they are
   those that have been seen, and each must have reported twice, so that none is still to come.
2. A total is never added to its parts. Of several totals the highest stands, unless some parts of
   an unfinished sum already make more.
3. Two series for one part of a sensor are a conflict, and the sensor is then absent. They may be
   two halves with a tag that we do not know, and either alone would pass for headroom.
4. The series of a GPU are copies, as from two collectors or from MIG slices. The highest stands.
"""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from wattkeep.ingest.mapping.channels import Channels, Rows
from wattkeep.ingest.mapping.power_series import CHANNEL_BITS, SERIES_SHIFT, PowerSeries
from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.frames import TICK_MS
from wattkeep.model.names import first_few

# A slow series is a rival for as long as it may speak again.
_MISSED_INTERVALS = 2.5
_LONGEST_RIVAL_MS = 300_000
_ALERTS_PER_DOMAIN = 8
_NAMES_SHOWN = 3


class _Layout:
    """`PowerSeries` as arrays."""

    def __init__(self, series: PowerSeries) -> None:
        self.slot, self.part = np.array(series.rows, np.int64).reshape(-1, 2).T
        self.part_total = np.array(series.part_total, np.int64)
        self.total = self.part_total[self.part]
        """For each series."""
        columns = [(at, *total[1:], total.kind is not None) for at, total in series.totals]
        channel, self.least, exact, spare, divided = np.array(columns, np.int64).reshape(-1, 5).T
        self.is_exact, self.is_spare, self.is_divided = exact > 0, spare > 0, divided > 0
        self.channels, self.total_device = np.unique(channel, return_inverse=True)
        self.device = self.total_device[self.total]
        """For each series, its position in `channels`."""
        self.parts = np.bincount(self.part_total, minlength=len(channel))


class SeriesMerge:
    def __init__(self, channels: Channels, stale_s: float) -> None:
        self._channels, self._series, self._stale_ms = channels, channels.series, stale_s * TICK_MS
        self._layout = _Layout(self._series)
        self._time_ms, self._gap_ms, self._power_w = np.zeros((3, 0))
        self._short_since: dict[int, int] = {}
        self.absent: I64 = np.zeros(0, np.int64)
        """The channels that have no reading in this tick, whatever they last held."""
        self.conditions: list[tuple[int, Condition]] = []
        """Each beside its domain."""

    def hear_late(self, rows: Rows) -> None:
        """A series that is always late is a part or a rival all the same."""
        self._hear(self._by_slot(rows))

    def merge(self, tick: int, rows: Rows) -> Rows:
        """From all of a tick's rows to those of the held channels, in order."""
        if not self._series.is_used:
            return rows.within(self._channels.held)
        by_slot = self._by_slot(rows)
        self._hear(by_slot)
        if not self._series.rows:
            return by_slot
        if len(self._layout.slot) != len(self._series.rows):
            self._layout = _Layout(self._series)
        layout, slots = self._layout, self._series.slots
        heard = np.bincount(by_slot.channel, minlength=slots)
        mean_w = np.bincount(by_slot.channel, by_slot.value, slots) / np.maximum(heard, 1)
        power_w = np.where(heard > 0, mean_w, self._power_w)[layout.slot]
        is_merged, merged_w = self._combine(tick, power_w)

        self.absent = layout.channels[is_merged & np.isnan(merged_w)]
        has_news = np.bincount(layout.device, heard[layout.slot], len(is_merged)) > 0
        new = is_merged & has_news & ~np.isnan(merged_w)
        merged = Rows(np.full(new.sum(), tick * TICK_MS), layout.channels[new], merged_w[new])
        # A device whose series is its only one for now keeps that series' own times.
        channel_of = np.arange(slots)
        channel_of[layout.slot] = np.where(is_merged, -1, layout.channels)[layout.device]
        single = by_slot._replace(channel=channel_of[by_slot.channel])
        return Rows.joined([single.where(single.channel >= 0), merged]).in_order()

    def _by_slot(self, rows: Rows) -> Rows:
        """In order. Of two powers that one series gives for one moment, the higher stands."""
        held, watts = self._channels.held, self._channels.watts
        if self._series.rows:
            number = rows.channel >> SERIES_SHIFT
            slot = np.where(number > 0, len(held) + number - 1, rows.channel)
            rows = rows._replace(channel=slot).where((rows.channel & CHANNEL_BITS) < len(held))
        else:
            rows = rows.within(held)
        if len((ordered := rows.in_order()).channel) == len(rows.channel):
            return ordered
        is_power = (rows.channel >= len(held)) | watts[np.minimum(rows.channel, len(held) - 1)]
        return rows.where(np.argsort(rows.value * is_power, kind="stable")).in_order()

    def _hear(self, by_slot: Rows) -> None:
        if more := self._series.slots - len(self._time_ms):
            self._time_ms = np.append(self._time_ms, np.full(more, -np.inf))
            self._gap_ms = np.append(self._gap_ms, np.full(more, np.inf))
            self._power_w = np.append(self._power_w, np.zeros(more))
        gap_ms = by_slot.time_ms - by_slot.before(by_slot.time_ms, self._time_ms)
        newest = by_slot.lasts & (by_slot.time_ms > self._time_ms[by_slot.channel])
        time_ms, slot, power_w = by_slot.where(newest)
        self._time_ms[slot], self._gap_ms[slot], self._power_w[slot] = (
            time_ms,
            gap_ms[newest],
            power_w,
        )

    def _combine(self, tick: int, power_w: F64) -> tuple[Bools, F64]:
        """For each shared channel: whether it needs merging now, and its power or else NaN."""
        layout = self._layout
        devices, totals = len(layout.channels), len(layout.parts)
        age_ms, gap_ms = tick * TICK_MS - self._time_ms[layout.slot], self._gap_ms[layout.slot]
        fresh = age_ms < self._stale_ms
        patience_ms = np.minimum(
            _MISSED_INTERVALS * np.nan_to_num(gap_ms, posinf=0), _LONGEST_RIVAL_MS
        )
        of_sensor = layout.channels < self._channels.gpu_power.start
        live = fresh | ((age_ms < patience_ms) & of_sensor[layout.device])

        # Rule 3.
        rival = live & (np.bincount(layout.part, live)[layout.part] > 1)
        too_many = layout.is_exact & (np.bincount(layout.total, live, totals) > layout.least)
        rival |= live & too_many[layout.total]
        in_conflict = np.bincount(layout.device, rival, devices) > 0

        # Rule 1.
        is_sum = layout.is_divided & of_sensor[layout.total_device]
        is_learnt = is_sum & ~layout.is_exact
        counts = fresh & (np.isfinite(gap_ms) | ~is_learnt[layout.total])
        needed = np.where(is_learnt, np.maximum(layout.parts, layout.least), layout.least)
        is_whole = np.bincount(layout.total, counts, totals) == needed
        total_w = np.bincount(layout.total, power_w * counts, totals)

        # Rules 2 and 4.
        best_w = np.full((2, devices), np.nan)
        at = layout.is_spare[is_whole].astype(np.int64), layout.total_device[is_whole]
        np.fmax.at(best_w, at, total_w[is_whole])
        merged_w = np.where(np.isnan(best_w[0]), best_w[1], best_w[0])
        so_far_w = np.bincount(layout.total, power_w * fresh, totals)
        outdone = is_sum & (so_far_w > merged_w[layout.total_device])
        merged_w[in_conflict | (np.bincount(layout.total_device, outdone, devices) > 0)] = np.nan

        has_parts = np.bincount(layout.device, live & is_sum[layout.total], devices) > 0
        is_short = has_parts & np.isnan(merged_w) & ~in_conflict
        self.conditions = [
            *self._by_domain(self._conflicts(rival)),
            *self._by_domain(self._shortfalls(tick, is_short, counts, is_sum)),
        ]
        return has_parts | (np.bincount(layout.device, live, devices) > 1), merged_w

    def _conflicts(self, rival: Bools) -> Iterator[tuple[int, Condition]]:
        for channel, labels in self._labels(rival).items():
            name = self._channels.names[channel]
            summary = (
                f"Several series give the power of {name}, so none is trusted: "
                f"{first_few([f'`{each}`' for each in labels], _NAMES_SHOWN)}. If they are parts "
                "of it, give them a rule with `parts`; else pass over all but one with a rule."
            )
            yield channel, Condition("series-conflict", name, Severity.WARNING, summary)

    def _shortfalls(
        self, tick: int, is_short: Bools, counts: Bools, is_sum: Bools
    ) -> Iterator[tuple[int, Condition]]:
        layout, before = self._layout, self._short_since
        self._short_since = {at: before.get(at, tick) for at in layout.channels[is_short].tolist()}
        of_short = is_short[layout.device] & is_sum[layout.total]
        part_counts = np.bincount(layout.part, counts)[layout.part] > 0
        heard, silent = self._labels(of_short & counts), self._labels(of_short & ~part_counts)
        for channel, since in self._short_since.items():
            if (tick - since) * TICK_MS < self._stale_ms:
                continue
            name, count = self._channels.names[channel], len(heard.get(channel, ()))
            cause = "If it has no more, say so with `parts` in a rule."
            if channel in silent:
                cause = f"Silent: {first_few([f'`{x}`' for x in silent[channel]], _NAMES_SHOWN)}."
            summary = (
                f"Only {count} of the parts of {name} report, so their sum is not used. {cause}"
            )
            yield channel, Condition("parts-missing", name, Severity.WARNING, summary)

    def _labels(self, struck: Bools) -> dict[int, list[str]]:
        layout, found = self._layout, dict[int, list[str]]()
        channels = layout.channels[layout.device[struck]].tolist()
        for channel, slot in sorted(zip(channels, layout.slot[struck].tolist(), strict=True)):
            found.setdefault(channel, []).append(self._series.labels[slot])
        return found

    def _by_domain(
        self, conditions: Iterator[tuple[int, Condition]]
    ) -> Iterator[tuple[int, Condition]]:
        """One cause often strikes every rack, and a few of them tell it."""
        for domain, group in groupby(conditions, lambda each: self._channels.domain.item(each[0])):
            yield from ((domain, condition) for _, condition in [*group][:_ALERTS_PER_DOMAIN])
