"""Queries about what the grid sees: oscillations, spectra, bands and curtailments."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict

import msgspec

from wattkeep.model.messages.results import Curtailment
from wattkeep.model.topology.site import SITE
from wattkeep.store.queries.select import (
    first,
    select,
    value,
)
from wattkeep.store.reading import Run

if TYPE_CHECKING:
    import pandas as pd


_SWINGS = """
SELECT * FROM oscillation WHERE start <= ?1 AND (ongoing OR "end" >= ?1)
ORDER BY subject != ?2, amplitude_w DESC LIMIT ?3
"""
_BANDS = """
SELECT low_hz, high_hz, rms_w, rms_w IS NOT NULL AS assessed FROM band
WHERE tick = (SELECT max(tick) FROM band WHERE tick BETWEEN ? AND ?) ORDER BY low_hz
"""
# Without an episode every distance is zero, and the last of the longest windows wins.
_NEAREST = """
SELECT tick, span_s FROM spectrum WHERE subject = ?1
ORDER BY coalesce(max(0, ?2 - (tick + 1 - span_s)) + max(0, tick + 1 - ?3), 0), span_s DESC,
         tick DESC
LIMIT 1
"""
_SPECTRA = """
SELECT tick, span_s, frequency_hz, amplitude_w FROM spectrum
WHERE subject = ? AND frequency_hz > 0 AND amplitude_w IS NOT NULL ORDER BY tick, frequency_hz
"""


class SwingRow(TypedDict):
    subject: str
    start: float
    end: float
    frequency_hz: float
    amplitude_w: float
    job: str | None
    job_share: float | None


class SpectrumSpan(TypedDict):
    """A spectrum is of the `span_s` that end with `tick`."""

    tick: int
    span_s: float


class BandRow(TypedDict):
    low_hz: float
    high_hz: float
    rms_w: float | None
    assessed: int


def swings_at(run: Run, tick: int, count: int) -> list[SwingRow]:
    """Those of the site come first, and then the largest."""
    return select(run, SwingRow, _SWINGS, tick, SITE, count)


def largest_swings(run: Run, count: int) -> list[SwingRow]:
    """Of the site's total."""
    sql = "SELECT * FROM oscillation WHERE subject = ? ORDER BY amplitude_w DESC, start LIMIT ?"
    return select(run, SwingRow, sql, SITE, count)


def swinging_job(
    run: Run, start: float, end: float, band_hz: tuple[float, float], least_w: float
) -> str | None:
    """Of an episode that swings by `least_w`, from peak to peak.

    An episode below the band may reach into it with its harmonics. One above it cannot.
    """
    sql = (
        'SELECT job FROM oscillation WHERE job IS NOT NULL AND start <= ? AND "end" >= ? '
        "AND frequency_hz <= ? AND 2 * amplitude_w >= ? "
        "ORDER BY subject = ? DESC, frequency_hz >= ? DESC, amplitude_w DESC, id LIMIT 1"
    )
    return value(run, str, sql, end, start, band_hz[1], least_w, SITE, band_hz[0])


def curtailments(run: Run, ticks: range) -> list[Curtailment]:
    """Those that were in force at any of the ticks, in time order."""
    sql = 'SELECT * FROM curtailment WHERE start < "end" AND start < ? AND "end" > ? ORDER BY start'
    return msgspec.convert(select(run, dict, sql, ticks.stop, ticks.start), list[Curtailment])


def power_was_lost(run: Run, start: float, end: float) -> bool:
    """Whether a board was found dark in that time."""
    sql = "SELECT 1 FROM alert WHERE rule = 'power-lost' AND start BETWEEN ? AND ? LIMIT 1"
    return value(run, int, sql, start, end) is not None


def last_spectrum(run: Run, ticks: range) -> SpectrumSpan | None:
    sql = (
        "SELECT max(tick) AS tick, span_s FROM spectrum "
        "WHERE subject = ? AND tick >= ? AND tick < ? GROUP BY subject"
    )
    return first(run, SpectrumSpan, sql, SITE, ticks.start, ticks.stop)


def spectrum_nearest(run: Run, swing: SwingRow | None) -> SpectrumSpan | None:
    """The one whose window best fits a swing, or else the last."""
    start, end = (swing["start"], swing["end"]) if swing else (None, None)
    return first(run, SpectrumSpan, _NEAREST, SITE, start, end)


def spectra(run: Run) -> pd.DataFrame:
    """All those of the site's total: tick, span_s, frequency_hz and amplitude_w."""
    return run.query(_SPECTRA, [SITE])


def last_bands(run: Run, ticks: range) -> list[BandRow]:
    return select(run, BandRow, _BANDS, ticks.start, ticks.stop - 1)


def highest_assessed_hz(run: Run) -> float | None:
    return value(run, float, "SELECT max(high_hz) FROM band WHERE rms_w IS NOT NULL")


def lowest_visible_hz(run: Run) -> float | None:
    """The highest frequency that the sampling could show when it was slowest."""
    return value(run, float, "SELECT min(visible_hz) FROM band WHERE visible_hz > 0")


def visible_series(run: Run, ticks: range) -> pd.DataFrame:
    """The highest frequency that the sampling could show: tick and visible_hz."""
    sql = (
        "SELECT tick, visible_hz FROM band WHERE low_hz = (SELECT min(low_hz) FROM band) "
        "AND visible_hz > 0 AND tick >= ? AND tick < ? ORDER BY tick"
    )
    return run.query(sql, [ticks.start, ticks.stop])
