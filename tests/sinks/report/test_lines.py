import math
from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wattkeep_sinks.views.lines import gaps, line

SAMPLE = st.tuples(st.sampled_from([1, 1, 1, 9]), st.integers(0, 9999) | st.just(math.nan))


@given(st.lists(SAMPLE, min_size=1, max_size=200), st.integers(1, 12))
def test_a_line_keeps_its_extremes_and_never_crosses_a_gap(samples, buckets):
    ticks = np.cumsum([step for step, _ in samples]).tolist()
    values = [value for _, value in samples]
    known = {t: y for t, y in zip(ticks, values, strict=True) if not math.isnan(y)}

    drawn = line(ticks, values, [1] * len(ticks), buckets)
    points = list(zip(drawn["t"], drawn["y"], strict=True))
    shown = {t: y for t, y in points if y is not None}
    assert shown.items() <= known.items()
    assert max(shown.values(), default=None) == max(known.values(), default=None)
    assert min(shown.values(), default=None) == min(known.values(), default=None)
    assert len(points) <= 8 * buckets + 4
    for (start, before), (end, after) in pairwise(points):
        if None not in (before, after):
            assert all(tick in known for tick in range(start, end))


def test_a_rollup_is_a_step_that_lasts_its_span():
    drawn = line([0, 10, 50], [1, 2, 3], [10, 10, 10])
    assert drawn == {"t": [0, 10, 20, 20, 50, 60], "y": [1, 2, 2, None, 3, 3], "steps": True}


def test_the_longest_gaps_are_given_in_time_order():
    assert gaps([1, 5, 7, 20], [1, 1, 2, 1], range(1, 21), most=2) == [(2, 5), (9, 20)]
    assert gaps([0, 1], [1, 30], range(31), most=2) == []
