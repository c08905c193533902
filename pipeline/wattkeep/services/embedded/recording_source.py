"""A recording as a source of ticks. Whatever its frames once were, they are now replayed."""

from collections.abc import AsyncIterator, Callable
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec.structs import replace

from wattkeep.ingest.sources.files.stats import describe_gaps
from wattkeep.model.messages.commands import Command, Curtail, Maintenance, Order, Reload, Silence
from wattkeep.model.messages.frames import TICK_MS, Frame, Origin, PowerFrame
from wattkeep.model.messages.reports import Late, Miss, Skipped
from wattkeep.model.units import format_time
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.interfaces import TickInput
from wattkeep.store.recording import Kind, Recording
from wattkeep.wire.site_config import decode_setup


class RecordingSource:
    def __init__(
        self,
        recording: Recording,
        jump_s: int,
        start: int | None = None,
        what_if: Callable[[SiteConfig], SiteConfig] = lambda setup: setup,
    ) -> None:
        """With `start`, ticks are numbered from it, and jumped gaps close up.

        `what_if` changes each set-up that the deployment was reloaded with.
        """
        self._recording, self._start, self._what_if = recording, start, what_if
        ticks, counts = np.unique(recording.tick[recording.kind == Kind.POWER], return_counts=True)
        # Recording starts and stops in the middle of a tick, which would look like lost domains.
        if len(ticks) > 2:
            ticks = ticks[int(counts[0] < counts[1]) : len(ticks) - int(counts[-1] < counts[-2])]
        jumps = np.flatnonzero(np.diff(ticks) > jump_s)
        firsts, lasts = ticks[np.append(0, jumps + 1)], ticks[np.append(jumps, -1)]
        self._stretches = [range(a, b + 1) for a, b in zip(firsts, lasts, strict=True)]
        self._given = self._readings = 0
        self._origins: set[Origin] = set()

    def progress(self) -> float:
        return self._given / sum(map(len, self._stretches))

    async def ticks(self) -> AsyncIterator[TickInput]:
        recording, entry = self._recording, 0
        for tick in (tick for stretch in self._stretches for tick in stretch):
            played = tick if self._start is None else self._start + self._given
            frames: list[Frame] = []
            orders: list[Order] = []
            misses: list[Miss] = []
            setup = None
            first, entry = entry, int(np.searchsorted(recording.tick, tick, "right"))
            for message in map(recording.message, range(first, entry)):
                if isinstance(message, Order):
                    orders.append(_shifted(message, played - tick))
                elif isinstance(message, Reload):
                    setup = self._what_if(decode_setup(message.setup))
                elif isinstance(message, Skipped):
                    misses.append(Skipped(played, message.last + played - tick))
                elif isinstance(message, Late) and message.tick == tick:
                    misses.append(Late(played, message.domain))
                elif isinstance(message, Frame) and message.tick == tick:
                    self._count(message)
                    frames.append(replace(message, tick=played, origin=Origin.REPLAYED))
            self._given += 1
            yield TickInput(played, frames, orders, misses, setup)

    def obey(self, command: Command) -> None:
        """Recorded load does not react, so a replay is open loop."""

    def describe(self) -> dict[str, Any]:
        """The `input` and `notes` of a run's summary."""
        stretches, layout = self._stretches, self._recording.heading.site.sensors
        gaps_ms = [(a.stop * TICK_MS, b.start * TICK_MS) for a, b in pairwise(stretches)]
        notes = []
        if Origin.SIMULATED in self._origins:
            notes.append("This was recorded from a simulated site, not from hardware.")
        if lost_bytes := self._recording.lost_bytes:
            notes.append(
                f"The file is cut short or damaged: its last {lost_bytes:,} bytes are left out."
            )
        if gaps_ms:
            notes.append(f"Gaps in the recording were jumped: {len(gaps_ms):,}.")
        described = {
            "readings": self._readings,
            "skipped": 0,
            "devices": len(layout.metered) + len(layout.psu_rack),
            "start": format_time(stretches[0].start),
            "duration_s": stretches[-1].stop - stretches[0].start,
            "assumed": {"format": "wattkeep recording"},
            "recorded_origins": sorted(self._origins),
            "gaps": describe_gaps(gaps_ms),
        }
        return {"input": described, "notes": notes}

    def _count(self, frame: Frame) -> None:
        self._origins.add(frame.origin)
        if isinstance(frame, PowerFrame):
            self._readings += int(np.count_nonzero(frame.sensors.covered_ms))


def _shifted(order: Order, by_s: int) -> Order:
    if isinstance(order, Curtail | Maintenance | Silence):
        order = replace(order, start=order.start + by_s, end=order.end + by_s)
    return replace(order, tick=order.tick + by_s)
