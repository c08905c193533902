"""The sums behind the fit of a meter's lag, against a loop that makes each lag's series."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wattkeep.core.power.lags import meter_lag as lag


@given(st.integers(0, 2**32), st.integers(1, 3))
def test_they_are_those_of_the_series_that_each_lag_would_show(seed, devices):
    meter, gpus = np.random.default_rng(seed).uniform(0, 1.2, (2, devices, 120))
    read = meter.take(lag._FIT_READ, axis=1)

    both, spread = lag._moments(gpus, read - read.mean(axis=2, keepdims=True))

    for kind, (delay_s, span_s) in enumerate(zip(lag._DELAY_S, lag._SPAN_S, strict=True)):
        stops = range(71 - max(delay_s, 0), 121 - max(delay_s, 0))
        shown = np.transpose([gpus[:, stop - span_s : stop].mean(axis=1) for stop in stops])
        seen = meter[:, 70 + min(delay_s, 0) : 120 + min(delay_s, 0)]
        shown, seen = (each - each.mean(axis=1, keepdims=True) for each in (shown, seen))
        np.testing.assert_allclose(both[:, kind], (shown * seen).sum(axis=1), atol=1e-9)
        np.testing.assert_allclose(spread[:, kind], (shown * shown).sum(axis=1), atol=1e-9)
