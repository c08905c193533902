"""Every spectrum of the total, on one grid of bounded size: even in time, logarithmic in frequency.

A cell holds the highest amplitude that falls in it, so that a long run loses no peak. It is None
where nothing was assessed: in a gap, or at a frequency that the sampling could not then show.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from wattkeep.model.arrays import F64
from wattkeep.store.queries import grid as queries
from wattkeep.store.reading import Run
from wattkeep_sinks.views.findings import culprit

COLUMNS = 240
ROWS = 64
EPISODES_MARKED = 20


def spectrogram_view(
    run: Run, start: int, end: int, measured: pd.DataFrame
) -> dict[str, Any] | None:
    """`measured` holds the tick and span of each row in which the total was known."""
    spectra = queries.spectra(run)
    if spectra["frequency_hz"].nunique() < 2:
        return None
    edges_hz = np.geomspace(spectra["frequency_hz"].min(), _visible_hz(run, spectra), ROWS + 1)
    column_s = math.ceil((end - start) / COLUMNS)
    edges_s = np.array([*range(start, end, column_s), end])
    cells_w = np.full((ROWS, len(edges_s) - 1), np.nan)

    ticks, spans_s, frequency_hz, amplitude_w = spectra.to_numpy(np.float64).T
    drawn_to = float(start)
    for first, stop in pairwise([0, *(np.flatnonzero(np.diff(ticks)) + 1), len(ticks)]):
        # Windows overlap, so each stands only for the time since the one before it.
        since, drawn_to = max(drawn_to, ticks[first] + 1 - spans_s[first]), ticks[first] + 1
        columns = slice(int(since - start) // column_s, math.ceil((drawn_to - start) / column_s))
        rows_w = _on_rows(frequency_hz[first:stop], amplitude_w[first:stop], edges_hz)
        cells_w[:, columns] = np.fmax(cells_w[:, columns], rows_w[:, None])
    begun = np.searchsorted(measured["tick"], edges_s[1:])
    ended = np.searchsorted(measured["tick"] + measured["span_s"], edges_s[:-1], "right")
    cells_w[:, begun == ended] = np.nan
    if not (cells_w > 0).any():
        return None
    return {
        "edges_s": edges_s.tolist(),
        "edges_hz": [float(f"{edge:.5g}") for edge in edges_hz],
        "amplitude_w": [
            [None if math.isnan(cell) else float(f"{cell:.3g}") for cell in row]
            for row in cells_w.tolist()
        ],
        "episodes": [
            {key: row[key] for key in ("start", "end", "frequency_hz")} | {"source": culprit(row)}
            for row in queries.largest_swings(run, EPISODES_MARKED)
        ],
    }


def _visible_hz(run: Run, spectra: pd.DataFrame) -> float:
    """A spectrum's last frequency lies a little under the limit of the sampling."""
    return max(float(spectra["frequency_hz"].max()), queries.highest_assessed_hz(run) or 0)


def _on_rows(frequency_hz: F64, amplitude_w: F64, edges_hz: F64) -> F64:
    rows = np.clip(np.searchsorted(edges_hz, frequency_hz, "right") - 1, 0, ROWS - 1)
    highest_w = np.full(ROWS, np.nan)
    np.fmax.at(highest_w, rows, amplitude_w)
    # Where rows are finer than the spectrum, one between two frequencies was assessed too.
    known = np.unique(rows)
    filled_w: F64 = np.interp(np.arange(ROWS), known, highest_w[known], left=np.nan, right=np.nan)
    return filled_w
