"""The site's periodograms, condensed: a spectrum to draw, and the energy in four bands."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from wattkeep.core.grid.oscillation.periodogram import Periodogram
from wattkeep.model.arrays import F64, I64
from wattkeep.model.messages.results import Spectrum
from wattkeep.model.state import Stored, stored, stored_as
from wattkeep.model.topology.site import SITE

FREQUENCIES = 96
BAND_EDGES_HZ = (0.01, 0.15, 1.0, 5.0, 60.0)
_CYCLES = 12
"""Each frequency is read from the shortest window that holds this many cycles, if one does."""
_HANN_BINS = 1.5
"""The taper's noise bandwidth."""


@dataclass(frozen=True)
class Band:
    low_hz: float
    high_hz: float
    rms_w: float | None
    """None is "not assessed": the sampling cannot show this band, or has not run long enough."""


@stored_as("spectrum_layout")
@dataclass(frozen=True)
class _Layout:
    """Where each frequency's cell lies in the site's periodograms, laid end to end."""

    columns: I64
    starts: I64
    frequency_hz: F64
    weight: F64
    """Turns a column's squared amplitude into its part of the mean square."""
    column_hz: F64
    span_s: float


class SiteSpectrum(Stored, tag="site_spectrum"):
    """Reads the latest periodograms on one logarithmic scale, which is fixed for the run."""

    _periodograms: Sequence[Periodogram] = stored("periodograms")
    _edges_hz: F64 = stored("edges_hz")
    _layouts: dict[int, _Layout] = stored("layouts")

    def __init__(self, periodograms: Sequence[Periodogram], lowest_hz: float) -> None:
        self._periodograms = periodograms
        highest_hz = periodograms[0].octave.rate_hz / 2
        self._edges_hz = np.geomspace(lowest_hz, highest_hz, FREQUENCIES + 1)
        self._layouts = {}

    def spectrum(self, tick: int, visible_hz: float) -> Spectrum | None:
        """The highest amplitude around each frequency, so that no tone falls between two."""
        if not self._periodograms[0].filled:
            return None
        layout, amplitude_w = self._read()
        amplitude_w[layout.column_hz > visible_hz] = 0
        visible = layout.frequency_hz <= visible_hz
        if not visible.any():
            return None
        return Spectrum(
            tick=tick,
            subject=SITE,
            span_s=layout.span_s,
            frequency_hz=layout.frequency_hz[visible].astype(np.float32),
            amplitude_w=np.maximum.reduceat(amplitude_w, layout.starts)[visible].astype(np.float32),
        )

    def bands(self, visible_hz: float) -> list[Band]:
        """The standard bands, with the one that holds `visible_hz` cut in two there."""
        cut_hz = min(max(visible_hz, BAND_EDGES_HZ[0]), BAND_EDGES_HZ[-1])
        return [
            Band(low_hz, high_hz, self._rms_w(low_hz, high_hz) if high_hz <= visible_hz else None)
            for low_hz, high_hz in pairwise(sorted({*BAND_EDGES_HZ, cut_hz}))
        ]

    def _rms_w(self, low_hz: float, high_hz: float) -> float | None:
        if not self._periodograms[0].filled:
            return None
        layout, amplitude_w = self._read()
        inside = (layout.column_hz >= low_hz) & (layout.column_hz < high_hz)
        if not inside.any():
            return None
        return float(np.sqrt((layout.weight * amplitude_w**2)[inside].sum()))

    def _read(self) -> tuple[_Layout, F64]:
        rows = [each.amplitude_w[0, : each.filled] for each in self._periodograms if each.filled]
        filled = sum(map(len, rows))
        if filled not in self._layouts:
            self._layouts = {filled: self._lay_out()}
        layout = self._layouts[filled]
        return layout, np.concatenate([row.ravel() for row in rows])[layout.columns]

    def _lay_out(self) -> _Layout:
        windows = [
            (window.span_s, each.frequency_hz)
            for each in self._periodograms
            for window in each.windows[: each.filled]
        ]
        spans_s = np.array([span_s for span_s, _ in windows])
        offsets = np.cumsum([0, *(len(axis_hz) for _, axis_hz in windows)])
        cells = []
        for low_hz, high_hz in pairwise(self._edges_hz[self._edges_hz * spans_s[-1] >= 2]):
            row = min(int(np.searchsorted(spans_s, _CYCLES / low_hz)), len(windows) - 1)
            span_s, axis_hz = windows[row]
            centre_hz = np.sqrt(low_hz * high_hz)
            columns = np.flatnonzero((axis_hz >= low_hz) & (axis_hz < high_hz))
            if not len(columns):
                columns = np.array([np.abs(axis_hz - centre_hz).argmin()])
            weight = (high_hz - low_hz) * span_s / len(columns) / (2 * _HANN_BINS)
            weights = np.full(len(columns), weight)
            cells.append((offsets[row] + columns, weights, axis_hz[columns], centre_hz, span_s))
        places, all_weights, column_hz, centres_hz, spans = zip(*cells, strict=True)
        return _Layout(
            columns=np.concatenate(places),
            starts=np.cumsum([0, *map(len, places[:-1])]),
            frequency_hz=np.array(centres_hz),
            weight=np.concatenate(all_weights),
            column_hz=np.concatenate(column_hz),
            span_s=max(spans),
        )
