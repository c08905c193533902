import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattkeep.core.grid.oscillation.history import Octave


@given(st.lists(st.integers(0, 40), min_size=1, max_size=12))
def test_halving_in_any_blocks_equals_filtering_the_whole_series(sizes):
    series_w = np.random.default_rng(0).normal(size=sum(sizes) + 1)
    octave = Octave(subjects=1, length=16, meter_hz=1, depth=0, start=0)
    halved_w = [octave.extend(block[None])[0] for block in np.split(series_w, np.cumsum(sizes))]
    expected_w = np.convolve(series_w, [1, 4, 6, 4, 1])[: len(series_w) : 2] / 16
    assert np.concatenate(halved_w) == pytest.approx(expected_w)


def test_a_deep_octave_knows_the_time_and_the_gain_of_its_samples():
    block_w = np.sin(2 * np.pi * 0.2 * (np.arange(1003) + 0.5) / 10)[None]
    for depth in range(4):
        octave = Octave(subjects=1, length=32, meter_hz=10, depth=depth, start=500)
        block_w = octave.extend(block_w)
    time_s = np.array([octave.time_at(position) for position in range(32)]) - 500
    expected_w = octave.gain(np.array(0.2)) * np.sin(2 * np.pi * 0.2 * time_s)
    assert octave.samples_w[0] == pytest.approx(expected_w, abs=1e-9)
