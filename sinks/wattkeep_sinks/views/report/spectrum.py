"""The one spectrum of the total that tells most about a run."""

from typing import Any

from wattkeep.model.topology.site import SITE
from wattkeep.store.reading import Run

# Without an episode every distance is zero, and the last of the longest windows wins.
_NEAREST = """
SELECT tick, span_s FROM spectrum WHERE subject = ?1
ORDER BY coalesce(max(0, ?2 - (tick + 1 - span_s)) + max(0, tick + 1 - ?3), 0), span_s DESC,
         tick DESC
LIMIT 1
"""


def spectrum_view(run: Run) -> dict[str, Any] | None:
    """From the window that best fits the largest oscillation, or else the last one."""
    episodes = run.table("oscillation", device=SITE).nlargest(1, "amplitude_w")
    largest = episodes.to_dict("records")[0] if len(episodes) else {}
    windows = run.query(_NEAREST, [SITE, largest.get("start"), largest.get("end")])
    if windows.empty:
        return None
    tick, span_s = int(windows["tick"].iloc[0]), float(windows["span_s"].iloc[0])
    return spectrum_at(run, tick, span_s, largest.get("frequency_hz"))


def spectrum_at(
    run: Run, tick: int, span_s: float, fundamental_hz: float | None
) -> dict[str, Any] | None:
    """The one whose window ends with `tick`."""
    bins = run.table("spectrum", device=SITE, start=tick, end=tick + 1).dropna()
    bins = bins[bins["frequency_hz"] > 0]
    if bins.empty:
        return None
    return {
        "start": tick + 1 - span_s,
        "end": tick + 1,
        "frequency_hz": bins["frequency_hz"].round(6).tolist(),
        "amplitude_w": bins["amplitude_w"].round(3).tolist(),
        "fundamental_hz": fundamental_hz,
    }
