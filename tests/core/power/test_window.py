import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from wattkeep.core.power.sensing.minutes import Minute
from wattkeep.core.power.sensing.window import Window

watts = st.floats(0, 4e6, width=32)
seconds = st.tuples(st.sampled_from([1, 1, 1, 2, 6, 7, 900]), watts, st.sampled_from([0, 0.25, 1]))


@given(st.lists(seconds, min_size=1, max_size=60))
def test_the_window_is_the_time_weighted_mean_of_the_last_seven_seconds(rows):
    table = pd.DataFrame(rows, columns=["step", "power", "covered"])
    table.index = pd.to_datetime(table.step.cumsum(), unit="s")
    sums = table.assign(energy=table.power * table.covered).rolling("7s").sum()
    expected = (sums.energy / sums.covered).where(sums.covered > 0)

    window = Window(1)
    found = [
        window.push(tick, np.array([power]), np.array([covered], float))[0]
        for tick, power, covered in zip(
            table.step.cumsum(), table.power, table.covered, strict=True
        )
    ]

    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-6)


@given(st.lists(st.dictionaries(st.integers(0, 59), watts), min_size=1, max_size=4))
def test_p70_mean_and_maximum_agree_with_pandas_whatever_is_missing(columns):
    table = pd.DataFrame(columns, dtype=float).T.reindex(range(60))
    minute = Minute(len(columns))
    for second, row in table.iterrows():
        minute.add(120 + second, row.to_numpy())

    figures = minute.close()

    np.testing.assert_allclose(figures.p70_w, table.quantile(0.7), rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(figures.mean_w, table.mean(), rtol=1e-5, atol=1e-6)
    np.testing.assert_array_equal(figures.max_w, table.max())
    assert figures.seconds.tolist() == table.count().tolist()
    assert not minute.close().seconds.any()
