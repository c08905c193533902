from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattkeep.ingest.formats.batch import Sieve, Skip
from wattkeep.ingest.formats.energy import EnergyCounters


def new_counters():
    return EnergyCounters("power.csv", "energy", is_flagged=False, is_named=False)


def convert(counters, rows):
    """Rows of (second, device, joules) as such rows of watts, and the reasons for the rest."""
    second, device, joules = np.array(rows, float).reshape(-1, 3).T
    sieve = Sieve(np.arange(len(rows)))
    watts = counters.to_watts("ab", device.astype(np.int32), second * 1000, joules, sieve)
    kept = zip(second[sieve.kept], device[sieve.kept], watts[sieve.kept], strict=True)
    return list(kept), {reason: lines.tolist() for reason, lines in sieve.skipped.items()}


def test_a_wrap_gives_no_power_and_counting_goes_on():
    rows = [(0, 0, 3_999_999_300), (1, 0, 4_000_000_000), (2, 0, 10_000), (4, 0, 11_000)]
    power, skipped = convert(new_counters(), rows)
    assert power == [(1, 0, 700), (4, 0, 500)]
    assert skipped == {Skip.COUNTER_START: [0], Skip.COUNTER_RESET: [2]}


def test_a_single_zero_gives_no_spike_even_across_calls():
    counters = new_counters()
    joules = [1e9, 1e9 + 700, 0, 1e9 + 2100, 1e9 + 2800]
    power = [convert(counters, [(i, 0, j)])[0] for i, j in enumerate(joules)]
    assert power == [[], [(1, 0, 700)], [], [], [(4, 0, 700)]]


def test_rows_may_be_newest_first_or_repeated():
    power, skipped = convert(new_counters(), [(2, 0, 30), (1, 0, 10), (1, 0, 10), (0, 0, 0)])
    assert power == [(2, 0, 20), (1, 0, 10)]
    assert skipped[Skip.DUPLICATE] == [2]


def test_a_counter_too_coarse_for_its_sampling_is_noted():
    coarse, fine = new_counters(), new_counters()
    convert(coarse, [(i, 0, i // 5 * 3600) for i in range(40)])
    convert(fine, [(i, 0, i * 720) for i in range(40)])
    assert "lumps" in coarse.notes[0]
    assert not fine.notes


@given(st.lists(st.tuples(st.integers(0, 900), st.integers(0, 900)), min_size=1), st.integers(1, 9))
def test_power_is_the_rise_of_each_counter_however_rows_are_grouped(loads_w, size):
    totals = [list(accumulate(load)) for load in zip(*loads_w, strict=True)]
    rows = [(i, d, totals[d][i]) for i in range(len(loads_w)) for d in (0, 1)]
    counters = new_counters()
    power = [
        p for at in range(0, len(rows), size) for p in convert(counters, rows[at : at + size])[0]
    ]
    assert [w for _, _, w in power] == pytest.approx([w for load in loads_w[1:] for w in load])
