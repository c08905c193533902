import numpy as np
import pytest

from tests.core.grid.loads import MEAN_W, START, reports, run, sine, times, white
from wattkeep.core.grid.oscillation.watch import OscillationWatch
from wattkeep.model.messages.results import Bands, Spectrum
from wattkeep.schema.settings.grid import OscillationSettings


def bands(domain):
    watch = OscillationWatch(["msb"], OscillationSettings())
    for each in domain:
        watch.step(each.tick, [each])
    return {(band.low_hz, band.high_hz): band.rms_w for band in watch.bands}


@pytest.mark.parametrize(("frequency_hz", "rate_hz"), [(0.03, 1), (0.21, 1), (0.3, 120), (41, 120)])
def test_the_last_spectrum_peaks_at_a_tone_with_its_amplitude(frequency_hz, rate_hz):
    duration_s = 600 if rate_hz == 1 else 90
    power_w = MEAN_W + 5000 * sine(frequency_hz * times(duration_s, rate_hz))
    spectrum = run(reports(power_w, rate_hz))[-1]
    assert spectrum.tick == START + duration_s - 1
    assert len(spectrum.frequency_hz) <= 100
    peak = spectrum.amplitude_w.argmax()
    assert spectrum.frequency_hz[peak] == pytest.approx(frequency_hz, rel=0.06)
    assert spectrum.amplitude_w[peak] == pytest.approx(5000, rel=0.05)


@pytest.mark.parametrize(("interval_ms", "least", "most"), [(1000, 150, 250), (15_000, 20, 35)])
def test_an_hour_has_few_spectra_and_fewer_from_a_slow_meter(interval_ms, least, most):
    results = run(reports(np.full(3600, MEAN_W), interval_ms=interval_ms))
    assert least <= sum(isinstance(each, Spectrum) for each in results) <= most


def test_each_band_holds_the_energy_of_its_tones():
    time_s = times(200, 40)
    found = bands(reports(MEAN_W + 8000 * sine(0.4 * time_s) + 2000 * sine(11 * time_s), 40))
    assert found[0.15, 1] == pytest.approx(8000 / np.sqrt(2), rel=0.1)
    assert found[5, 20] == pytest.approx(2000 / np.sqrt(2), rel=0.1)
    assert found[1, 5] < 100


def test_white_noise_fills_a_band_in_proportion_to_its_width():
    noise_w = MEAN_W * white(np.random.default_rng(0), 120 * 30, share=0.01)
    found = bands(reports(MEAN_W + noise_w, 120))
    assert found[5, 60] == pytest.approx(0.01 * MEAN_W * np.sqrt(55 / 60), rel=0.1)


def test_bands_that_the_sampling_cannot_show_are_not_assessed():
    found = bands(reports(np.full(300, MEAN_W), interval_ms=2000))
    assert [band for band, rms_w in found.items() if rms_w is None] == [(0.25, 1), (1, 5), (5, 60)]
    assert found[0.15, 0.25] == 0


def test_every_spectrum_comes_with_the_bands():
    results = run(reports(MEAN_W + 8000 * sine(0.1 * times(300)), interval_ms=2000))
    sent = [each for each in results if isinstance(each, Bands)]
    assert [each.tick for each in sent] == [e.tick for e in results if isinstance(e, Spectrum)]
    assert sent[-1].rms_w[0] == pytest.approx(8000 / np.sqrt(2), rel=0.1)
    assert np.isnan(sent[-1].rms_w).tolist() == (sent[-1].low_hz >= 0.25).tolist()


def test_a_run_too_short_for_a_spectrum_says_that_no_band_was_assessed():
    (sent,) = run(reports(np.full(5, MEAN_W), coverage=0.5))
    assert np.isnan(sent.rms_w).all()
    assert (sent.visible_hz, sent.coverage) == (0.5, 0.5)
