"""The latest spectrum of the total, the swings that go on, and the energy in each band."""

from typing import Any

from wattkeep.model.topology.site import SITE
from wattkeep.model.units import format_seconds, format_watts
from wattkeep_sinks.views.dashboard.moment import Moment
from wattkeep_sinks.views.explain.stretches import Facts
from wattkeep_sinks.views.findings import culprit
from wattkeep_sinks.views.listings import ROWS_LISTED, Cell, Hyperlink, Listing, band_listing
from wattkeep_sinks.views.report.spectrum import spectrum_at

# A spectrum comes every 16 s or more. One older than this says nothing of the present.
_OLDEST_S = 300

_SPECTRUM = (
    "SELECT max(tick) AS tick, span_s FROM spectrum WHERE subject = ? AND tick BETWEEN ? AND ?"
)
_SWINGS = """
SELECT * FROM oscillation WHERE start <= ?1 AND (ongoing OR "end" >= ?1)
ORDER BY subject != ?2, amplitude_w DESC LIMIT ?3
"""
_BANDS = """
SELECT low_hz, high_hz, rms_w, rms_w IS NOT NULL AS assessed FROM band
WHERE tick = (SELECT max(tick) FROM band WHERE tick BETWEEN ? AND ?) ORDER BY low_hz
"""


def spectrum_view(moment: Moment, _name: str) -> dict[str, Any]:
    run, lately = moment.run, (moment.tick - _OLDEST_S, moment.tick)
    swings = run.rows(_SWINGS, moment.tick, SITE, ROWS_LISTED)
    fundamental_hz = next(
        (each["frequency_hz"] for each in swings if each["subject"] == SITE), None
    )
    (last,) = run.rows(_SPECTRUM, SITE, *lately)
    bands = band_listing(run.rows(_BANDS, *lately) if run.has_table("band") else [])
    caption = "The swing of the total in each band. Steps and ramps count too."
    return {
        "spectrum": last["tick"] and spectrum_at(run, last["tick"], last["span_s"], fundamental_hz),
        "listings": [
            Listing(
                "Sustained swings",
                "" if swings else "None was found in the band that the sampling can show.",
                ("Where", "Frequency", "Period", "Amplitude", "Lasting", "Source"),
                [_swing(moment, each) for each in swings],
                (1, 2, 3, 4, 5),
            ),
            Listing(bands.title, caption, ("Band", "RMS"), bands.rows, bands.figures),
        ],
    }


def _swing(moment: Moment, swing: Facts) -> tuple[Cell, ...]:
    return (
        Hyperlink(swing["subject"], "tree", swing["subject"]),
        f"{swing['frequency_hz']:.3g} Hz",
        f"{1 / swing['frequency_hz']:.3g} s",
        f"±{format_watts(swing['amplitude_w'])}",
        format_seconds(round(moment.tick + 1 - swing["start"])),
        Hyperlink(culprit(swing), "job", swing["job"]) if swing["job"] else "–",
    )
