import numpy as np
import pandas as pd
import pytest

from tests.support import runs
from tests.support.runs import T0
from wattkeep.model.messages.results import Spectrum
from wattkeep.model.topology.site import SITE
from wattkeep_sinks.views.report.spectrogram import COLUMNS, ROWS, spectrogram_view

FREQUENCIES_HZ = np.geomspace(0.01, 0.49, 96).astype(np.float32)


def single_seconds(ticks):
    return pd.DataFrame({"tick": ticks, "span_s": 1})


def flat(second, amplitude_w, span_s=20, frequencies=96):
    amplitudes_w = np.full(frequencies, amplitude_w, np.float32)
    return Spectrum(T0 + second, SITE, span_s, FREQUENCIES_HZ[:frequencies], amplitudes_w)


def drawn(folder, results, seconds):
    measured = T0 + np.array(seconds)
    view = spectrogram_view(
        runs.make_run(folder, results), T0, int(measured[-1]) + 1, single_seconds(measured)
    )
    return view, np.array(view["amplitude_w"], float)


def test_a_spectrum_reaches_back_to_the_one_before_it_and_never_past_its_window(tmp_path):
    _, cells_w = drawn(tmp_path, [flat(29, 1), flat(39, 2), flat(79, 3)], range(90))
    expected_w = np.repeat([np.nan, 1, 2, np.nan, 3, np.nan], [10, 20, 10, 20, 20, 10])
    np.testing.assert_array_equal(cells_w, np.tile(expected_w, (ROWS, 1)))


def test_a_gap_inside_a_window_stays_a_gap(tmp_path):
    _, cells_w = drawn(tmp_path, [flat(19, 1)], [*range(5), *range(12, 20)])
    assert np.flatnonzero(np.isnan(cells_w).all(axis=0)).tolist() == list(range(5, 12))


def test_what_a_slower_meter_cannot_see_is_left_empty(tmp_path):
    results = [
        flat(19, 1),
        flat(39, 1, frequencies=48),
        runs.bands(19, (0.01, 0.5, 1), (1, np.nan)),
    ]
    view, cells_w = drawn(tmp_path, results, range(40))
    assert view["edges_hz"][-1] == 0.5
    unseen = np.array(view["edges_hz"][:-1]) > FREQUENCIES_HZ[47]
    assert np.isnan(cells_w[:, 30]).tolist() == unseen.tolist()
    assert not np.isnan(cells_w[:, 10]).any()


@pytest.mark.parametrize("bin_number", [0, 40, 95])
def test_a_long_run_is_bounded_and_keeps_a_lone_peak_in_its_place(tmp_path, bin_number):
    results = [flat(second, 1, span_s=100) for second in range(99, 86_400, 100)]
    results[500].amplitude_w[bin_number] = 777
    view, cells_w = drawn(tmp_path, results, range(86_400))
    assert cells_w.shape == (ROWS, COLUMNS)
    row, column = np.unravel_index(cells_w.argmax(), cells_w.shape)
    assert cells_w[row, column] == 777
    assert view["edges_s"][column] <= T0 + 50_000 < view["edges_s"][column + 1]
    assert view["edges_hz"][row] == pytest.approx(FREQUENCIES_HZ[bin_number], rel=0.07)


@pytest.mark.parametrize("results", [[], [flat(19, 0)]])
def test_with_no_spectrum_or_no_swing_at_all_there_is_nothing_to_draw(tmp_path, results):
    run = runs.make_run(tmp_path, results)
    assert spectrogram_view(run, T0, T0 + 20, single_seconds([T0])) is None
