"""The one spectrum of the total that tells most about a run."""

from typing import Any

from wattkeep.model.topology.site import SITE
from wattkeep.store.queries.grid import largest_swings, spectrum_nearest
from wattkeep.store.queries.power import power_ticks
from wattkeep.store.reading import Run


def spectrum_view(run: Run) -> dict[str, Any] | None:
    """From the window that best fits the largest oscillation, or else the last one."""
    largest = next(iter(largest_swings(run, 1)), None)
    if (span := spectrum_nearest(run, largest)) is None:
        return None
    return spectrum_at(run, span["tick"], span["span_s"], largest and largest["frequency_hz"])


def spectrum_at(
    run: Run, tick: int, span_s: float, fundamental_hz: float | None
) -> dict[str, Any] | None:
    """The one whose window ends with `tick`."""
    bins = run.table("spectrum", device=SITE, start=tick, end=tick + 1).dropna()
    bins = bins[bins["frequency_hz"] > 0]
    if bins.empty:
        return None
    return {
        "start": max(tick + 1 - span_s, power_ticks(run).start),
        "end": tick + 1,
        "frequency_hz": bins["frequency_hz"].round(6).tolist(),
        "amplitude_w": bins["amplitude_w"].round(3).tolist(),
        "fundamental_hz": fundamental_hz,
    }
