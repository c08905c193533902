"""Running sums from which a summary is made, each in bounded memory."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wattkeep.model.messages.results import (
    Bands,
    DimmerEpisode,
)
from wattkeep.model.units import format_time

FULL_COVERAGE = 1 - 1e-6
"""Coverage is a sum of float32 shares, so all devices together may fall just short of 1."""

_WINDOW_S = 7


class PowerSpan:
    """The time-weighted mean and highest 7 s mean of the ticks that it is given."""

    def __init__(self) -> None:
        self.span_s = 0.0
        self._energy_j = self._coverage_s = 0.0
        self._peak_w, self._peak_tick = -math.inf, 0
        self._next_tick: int | None = None
        self._recent_j: deque[float] = deque(maxlen=_WINDOW_S)
        self._recent_s: deque[float] = deque(maxlen=_WINDOW_S)

    def add(
        self, tick: int, span_s: int, power_w: float, covered_s: float, coverage: float
    ) -> None:
        recent_j, recent_s = self._recent_j, self._recent_s
        if tick != self._next_tick:
            recent_j.clear()
            recent_s.clear()
        self._next_tick = tick + span_s
        self.span_s += covered_s
        self._energy_j += power_w * covered_s
        self._coverage_s += coverage * covered_s
        for second in range(tick, tick + min(span_s, _WINDOW_S)):
            recent_j.append(power_w * covered_s / span_s)
            recent_s.append(covered_s / span_s)
            if (
                len(recent_s) == _WINDOW_S
                and (mean_w := sum(recent_j) / sum(recent_s)) > self._peak_w
            ):
                self._peak_w, self._peak_tick = mean_w, second

    def figures(self) -> dict[str, Any]:
        if not self.span_s:
            return dict.fromkeys(("mean_w", "peak_7s_w", "peak_7s_at")) | {
                "span_s": 0.0,
                "coverage": 0.0,
            }
        mean_w = self._energy_j / self.span_s
        return {
            "mean_w": mean_w,
            "peak_7s_w": self._peak_w if math.isfinite(self._peak_w) else mean_w,
            "peak_7s_at": format_time(self._peak_tick) if math.isfinite(self._peak_w) else None,
            "span_s": self.span_s,
            "coverage": self._coverage_s / self.span_s,
        }


@dataclass
class CalibrationSums:
    """Sums over the minutes in which a meter and the sensors under it both had readings."""

    minutes: int = 0
    reference_w: float = 0.0
    sensor_w: float = 0.0
    p70_error: float = 0.0
    max_error: float = 0.0
    corrected_error: float = 0.0

    def add(
        self, reference_w: float, mean_w: float, p70_w: float, max_w: float, corrected_w: float
    ) -> None:
        self.minutes += 1
        self.reference_w += reference_w
        self.sensor_w += mean_w
        self.p70_error += abs(p70_w / reference_w - 1)
        self.max_error += abs(max_w / reference_w - 1)
        self.corrected_error += abs(corrected_w / reference_w - 1)

    def figures(self) -> dict[str, Any]:
        return {
            "gain": self.reference_w / self.sensor_w if self.sensor_w else None,
            "p70_error": self.p70_error / self.minutes,
            "max_error": self.max_error / self.minutes,
            "corrected_error": self.corrected_error / self.minutes,
            "minutes": self.minutes,
        }


class BandPeaks:
    """The highest RMS of each band. The one that holds the sampling's limit is cut in two there,
    and that limit may move, so the edges given are those of the best view that the run had."""

    def __init__(self) -> None:
        self._highest_w: dict[float, float] = {}
        self._edges_hz: list[tuple[float, float]] = []
        self._best_view = (False, -math.inf)

    def add(self, bands: Bands) -> None:
        lows_hz, assessed = bands.low_hz.tolist(), np.isfinite(bands.rms_w)
        for row in np.flatnonzero(assessed):
            so_far_w = self._highest_w.get(lows_hz[row], 0.0)
            self._highest_w[lows_hz[row]] = max(so_far_w, bands.rms_w.item(row))
        if (view := (bool(assessed.any()), bands.visible_hz)) >= self._best_view:
            self._best_view = view
            self._edges_hz = list(zip(lows_hz, bands.high_hz.tolist(), strict=True))

    def figures(self) -> list[dict[str, Any]]:
        return [
            {
                # Single precision would show 0.15 as 0.15000000596.
                "low_hz": float(f"{low_hz:.6g}"),
                "high_hz": float(f"{high_hz:.6g}"),
                "rms_w": self._highest_w.get(low_hz),
                "assessed": low_hz in self._highest_w,
            }
            for low_hz, high_hz in self._edges_hz
        ]


class EpisodeTally:
    """How many Dimmer had, and for how long any was open."""

    def __init__(self) -> None:
        self.count = 0
        self._latest: dict[str, int] = {}
        self._open: set[str] = set()
        self._since = self._until = self._earlier_s = 0

    def add(self, episode: DimmerEpisode) -> None:
        if episode.start > self._latest.get(episode.device, -math.inf):
            self._latest[episode.device] = episode.start
            self.count += 1
            if not self._open and episode.start > self._until:
                self._earlier_s += self._until - self._since
                self._since = self._until = episode.start
            self._open.add(episode.device)
        if episode.end is not None:
            self._open.discard(episode.device)
            self._until = max(self._until, episode.end)

    def open_s(self, now: int) -> int:
        return self._earlier_s + max(self._until, now * bool(self._open)) - self._since


@dataclass
class Forgotten:
    """What is left of the jobs that `trim` has dropped."""

    capped: int = 0
    floored: int = 0
    caps_w: Sequence[int] = ()
    floors_w: Sequence[int] = ()
    """The lowest and the highest, if there were any."""
