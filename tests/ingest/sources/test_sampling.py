import numpy as np
import pytest

from tests.ingest.traces import save, table
from wattkeep.ingest.sources.files.trace import read_trace

RANDOM_W = np.random.default_rng(0).uniform(100, 400, 1000).round(1)


@pytest.mark.parametrize(
    ("watts", "interval_ms"),
    [
        pytest.param(RANDOM_W[:100].repeat(10), 100, id="a sensor that updates at 10 Hz"),
        pytest.param(RANDOM_W, 10, id="a sensor that keeps up"),
        pytest.param(np.tile([100, 400], 50).repeat(10), 10, id="a clean square wave"),
        pytest.param(np.full(1000, 300), 10, id="a steady load"),
    ],
)
def test_the_interval_is_the_sensors_and_not_the_loggers(tmp_path, watts, interval_ms):
    rows = [(i / 100, "gpu", each) for i, each in enumerate(watts)]
    with read_trace(save(tmp_path, table(rows))) as trace:
        assert {frame.interval_ms for _, (frame,) in trace.frames()} == {interval_ms}
        assert any("aliases" in note for note in trace.describe()["notes"]) == (interval_ms > 10)


def test_a_real_a100_is_found_to_update_every_100_ms(data):
    with read_trace(data.glob("gpu/nvidia_smi_A100_*")) as trace:
        assert trace.interval_ms == 100
        assert any("faster than 5 Hz aliases" in note for note in trace.describe()["notes"])
