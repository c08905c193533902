"""From irregular readings to results, beside pandas on a grid of 50 ms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ingest.traces import NOON, save, table
from wattkeep.core.pipeline import Pipeline
from wattkeep.ingest.sources.files.trace import read_trace
from wattkeep.model.messages.results import PowerRows, RackMinutes
from wattkeep.schema.settings import Settings

STEPS = 20
STALE_S = 4
SETTINGS = Settings().with_overrides([f"sensors.stale_s={STALE_S}", "results.rollup_s=1"])
# Waits of up to 3 s are bridged; those of up to 20 s leave a gap.
WAITS = st.integers(1, 3 * STEPS) | st.integers(1, 20 * STEPS)
# Far out of line, 65535 is a BMC's code for no value.
WATTS = st.integers(0, 120_000).filter(lambda watts: watts != 65535)
DEVICE = st.lists(st.tuples(WAITS, WATTS), min_size=4, max_size=30)


@st.composite
def traces(draw):
    """For each device, watts by grid step."""
    devices = {name: np.array(draw(DEVICE)) for name in "ab"}
    return {name: pd.Series(rows[:, 1], rows[:, 0].cumsum()) for name, rows in devices.items()}


def results(folder, readings, kind):
    rows = [
        (step / STEPS, name, w) for name, watts in readings.items() for step, w in watts.items()
    ]
    with read_trace(save(folder, table(rows)), settings=SETTINGS) as trace:
        pipeline = Pipeline(trace.site, trace.settings)
        outputs = [each for tick, frames in trace.frames() for each in pipeline.step(tick, frames)]
    return [each for each in outputs + pipeline.finish() if isinstance(each, kind)]


def seconds(readings, name):
    """Joules and covered time of each valid second of a device."""
    last = max(watts.index[-1] for watts in readings.values())
    grid = pd.DataFrame(index=pd.RangeIndex((last // STEPS + 1) * STEPS))
    grid["watts"] = readings[name].reindex(grid.index).ffill(limit=STALE_S * STEPS - 1)
    grid["read_at"] = readings[name].index.to_series().reindex(grid.index).ffill()
    grid["covered_s"] = np.select([grid.index < last, grid.index == last], [1 / STEPS, 0.001])
    grid["covered_s"] *= grid["watts"].notna()
    grid["joules"] = grid["watts"] * grid["covered_s"]
    by_second = grid.groupby(grid.index // STEPS)
    sums = by_second[["joules", "covered_s"]].sum()
    age_steps = (sums.index + 1) * STEPS - by_second["read_at"].last()
    return sums.where((age_steps <= STALE_S * STEPS) & (sums["covered_s"] > 0))


@given(traces())
def test_the_7_s_mean_is_weighted_by_time(tmp_path, readings):
    windows = results(tmp_path, readings, PowerRows)
    for name in readings:
        valid = seconds(readings, name)
        sums = valid.rolling(7, min_periods=1).sum()
        expected = (sums["joules"] / sums["covered_s"]).dropna()
        got = {
            rows.tick - NOON: rows.peak_7s_w[rows.device.index(name)]
            for rows in windows
            if name in rows.device
        }
        got = {second: watts for second, watts in got.items() if np.isfinite(watts)}
        assert set(valid.dropna().index) <= set(got)
        assert got == pytest.approx(expected[list(got)].to_dict(), rel=1e-5, abs=0.01)


@given(traces())
def test_p70_is_that_of_the_valid_seconds_of_each_clock_minute(tmp_path, readings):
    minutes = results(tmp_path, readings, RackMinutes)
    for name in readings:
        valid = seconds(readings, name).dropna()
        watts = valid["joules"] / valid["covered_s"]
        expected = watts.groupby(watts.index // 60 * 60).quantile(0.7)
        got = {
            rows.tick - NOON: rows.p70_w[rows.rack.index(name)]
            for rows in minutes
            if name in rows.rack and rows.seconds[rows.rack.index(name)]
        }
        assert got == pytest.approx(expected.to_dict(), rel=1e-5, abs=0.01)
