"""The latest spectrum of the total, the swings that go on, and the energy in each band."""

from typing import Any

from wattkeep.model.topology.site import SITE
from wattkeep.model.units import format_seconds, format_watts
from wattkeep.store.queries.grid import SwingRow, last_bands, last_spectrum, swings_at
from wattkeep_sinks.views.dashboard.moment import Moment
from wattkeep_sinks.views.findings import culprit
from wattkeep_sinks.views.listings import ROWS_LISTED, Cell, Hyperlink, Listing, band_listing
from wattkeep_sinks.views.report.spectrum import spectrum_at

# A spectrum comes every 16 s or more. One older than this says nothing of the present.
_OLDEST_S = 300


def spectrum_view(moment: Moment, _name: str) -> dict[str, Any]:
    run, lately = moment.run, range(moment.tick - _OLDEST_S, moment.tick + 1)
    swings = swings_at(run, moment.tick, ROWS_LISTED)
    fundamental_hz = next(
        (each["frequency_hz"] for each in swings if each["subject"] == SITE), None
    )
    last = last_spectrum(run, lately)
    bands = band_listing(last_bands(run, lately))
    caption = "The swing of the total in each band. Steps and ramps count too."
    return {
        "spectrum": last and spectrum_at(run, last["tick"], last["span_s"], fundamental_hz),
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


def _swing(moment: Moment, swing: SwingRow) -> tuple[Cell, ...]:
    return (
        Hyperlink(swing["subject"], "tree", swing["subject"]),
        f"{swing['frequency_hz']:.3g} Hz",
        f"{1 / swing['frequency_hz']:.3g} s",
        f"±{format_watts(swing['amplitude_w'])}",
        format_seconds(round(moment.tick + 1 - swing["start"])),
        Hyperlink(culprit(swing), "job", swing["job"]) if swing["job"] else "–",
    )
