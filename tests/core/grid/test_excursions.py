import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.grid.loads import sine, square, times
from wattkeep.core.grid.excursions import in_band_w, ramps_w, swings_w

BAND_HZ = (0.1, 5.0)
MEAN_W = 1e8


@pytest.mark.parametrize("frequency_hz", [0.1, 0.13, 0.5, 2.1, 4.9])
@pytest.mark.parametrize("phase", [0, 0.1, 0.25, 0.6])
def test_a_sine_in_the_band_swings_by_twice_its_amplitude(frequency_hz, phase):
    power_w = MEAN_W + 1e6 * sine(frequency_hz * times(200, 60) + phase)

    assert swings_w(power_w, 60, BAND_HZ, 10).max() == pytest.approx(2e6, rel=0.005)


@pytest.mark.parametrize("frequency_hz", [0.02, 0.06, 7, 25])
def test_a_sine_outside_the_band_is_removed(frequency_hz):
    power_w = MEAN_W + 1e6 * sine(frequency_hz * times(300, 60))

    assert swings_w(power_w, 60, BAND_HZ, 10)[80 * 60 : -80 * 60].max() < 0.005 * 2e6


def test_the_filter_does_not_delay_what_it_passes():
    cycle_w = 1e6 * sine(0.3 * times(300, 20))
    passed_w = in_band_w(MEAN_W + cycle_w + 3e6 * sine(0.01 * times(300, 20)), 20, BAND_HZ)

    assert np.abs(passed_w - cycle_w)[1400:-1400].max() < 1e4


def test_a_span_shorter_than_half_a_cycle_sees_only_part_of_the_swing():
    power_w = MEAN_W + 1e6 * sine(0.125 * times(300, 20))

    assert swings_w(power_w, 20, BAND_HZ, 2).max() == pytest.approx(2**0.5 * 1e6, rel=0.005)


def test_a_square_wave_keeps_its_height():
    power_w = MEAN_W + 1e6 * square(0.5 * times(200, 120), duty=0.7)

    assert swings_w(power_w, 120, (0.1, 55), 5).max() == pytest.approx(2e6, rel=0.01)


def test_ends_and_gaps_in_a_steep_ramp_make_no_swing():
    power_w = MEAN_W + 5e5 * times(200, 10)
    power_w[700:900] = np.nan

    swing_w = swings_w(power_w, 10, BAND_HZ, 5)

    assert np.array_equal(np.isnan(swing_w), np.isnan(power_w))
    assert np.nanmax(swing_w) < 1


@given(st.lists(st.floats(0, 1e9) | st.just(np.nan), min_size=1, max_size=60), st.integers(1, 70))
def test_ramps_match_a_rolling_range(means_w, span_s):
    means = pd.Series(means_w)
    rolling = means.rolling(span_s + 1, min_periods=1)
    expected_w = (rolling.max() - rolling.min()).where(means.notna())

    np.testing.assert_allclose(ramps_w(means.to_numpy(), span_s), expected_w)
