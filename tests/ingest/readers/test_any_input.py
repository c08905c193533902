import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ingest.traces import save
from wattkeep.ingest.trace import read_trace
from wattkeep.model.errors import InputError

CELLS = st.sampled_from(
    [
        *("", " ", '"', "a", "b", "total", "site", "#", "N/A", "True", "é", "\0", "\r", "kW", "²"),
        *("0", "1", "7", "700.5", "700,5", "1,234", "-1", "1e400", "1e308", "9" * 30, "5 kW", "."),
        *("1773748800", "2026-03-17T12:00:00Z", "2026-03-17 12:00:01", "17/03/2026", "12:00:01"),
        *("9999-01-01 00:00:00", "2026-13-45T25:61:61Z", "45000.5", "time", "device", "watts"),
        ':::MLLOG {"key": "power_reading", "time_ms": 5, "value": 7}',
    ]
)
HEADERS = st.sampled_from(
    [[], ["time", "device", "watts"], ["watts", "time"], ["date", "time", "host", "value", "unit"]]
)


@st.composite
def tables(draw):
    header = draw(HEADERS)
    row = st.lists(CELLS, min_size=len(header), max_size=len(header)) | st.lists(CELLS, max_size=5)
    separator = draw(st.sampled_from(",;\t "))
    rows = [header, *draw(st.lists(row, max_size=8))]
    text = "\n".join(map(separator.join, rows)) + draw(st.sampled_from(["", "\n"]))
    return text.encode(draw(st.sampled_from(["utf-8", "utf-16", "cp1252"])))


@settings(max_examples=settings().max_examples * 5)
@given(tables() | st.binary(max_size=100) | st.text(max_size=100))
def test_any_input_gives_readings_or_an_error_that_names_the_file(tmp_path, content):
    path = save(tmp_path, content)
    try:
        trace = read_trace(path)
    except InputError as error:
        assert str(error).startswith(f"{path}:")
        return
    with trace:
        _, (frame,) = next(trace.frames())
        assert trace.describe()["input"]["readings"] > 0
        assert frame.sensors.covered_ms.any()
        assert np.isfinite(frame.sensors.values).all()
