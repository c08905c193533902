import re

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ingest.nvidia_logs import log
from tests.ingest.traces import save
from wattkeep.ingest.formats import text
from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.sources.files.trace import read_trace
from wattkeep.model.errors import InputError

CELLS = st.sampled_from(
    [
        *("", " ", '"', "a", "b", "total", "site", "#", "N/A", "True", "é", "\0", "\r", "kW", "²"),
        *("0", "1", "7", "700.5", "700,5", "1,234", "-1", "1e400", "1e308", "9" * 30, "5 kW", "."),
        *("1773748800", "2026-03-17T12:00:00Z", "2026-03-17 12:00:01", "17/03/2026", "12:00:01"),
        *("9999-01-01 00:00:00", "2026-13-45T25:61:61Z", "45000.5", "time", "device", "watts"),
        *("2026/03/17 12:00:00.000", "2026/03/17 12:00:00.002", "70.25 W", "[N/A]", "5 kWh", "mw"),
        *("power.draw [W]", "_value", "_field", "power", '"a\nb"', "20260317"),
        ':::MLLOG {"key": "power_reading", "time_ms": 5, "value": 7}',
    ]
)
HEADERS = st.sampled_from(
    [
        *([], ["time", "device", "watts"], ["watts", "time"], ["time", "host", "metric", "value"]),
        *(["date", "time", "host", "value", "unit"], ["time", "a_w", "b [kW]", "total_w"]),
        *(["time", "energy_kwh"], ["timestamp", "power.draw [W]"], ["index", "power.draw"]),
        *(
            ["# gpu", "pwr"],
            ["#Date", "Time", "gpu", "pwr"],
            ["table", "_time", "_value", "_field"],
        ),
    ]
)
SOUND = [
    log(3, 3),
    log(3, 3, index=False),
    log(3, 3, header=False, units=False),
    log(1, 3, header=False, index=False),
    "#Date Time gpu pwr\n#YYYYMMDD HH:MM:SS Idx W\n20260317 12:00:00 0 7\n20260317 12:00:01 0 8\n",
    "#default,,,,\n,table,_time,_value,_field\n,0,2026-03-17T12:00:00Z,7,power\n",
    "time,a_w,b_w,hall_w,temp\n0,1.5,2,3.5,20\n1,2,2,4,20\n",
    "time,host,energy_j\n0,a,10\n0,b,5\n1,a,20\n1,b,9\n",
]
OPTIONS = st.just(ReadOptions()) | st.builds(
    ReadOptions,
    interval_s=st.sampled_from([None, 1.0, 1e-9, 1e30]),
    devices=st.sampled_from([None, 1, 3]),
    power_column=st.sampled_from([None, None, "2", "3", "*"]),
    reference_column=st.sampled_from([None, None, None, "3"]),
)


@st.composite
def damaged(draw):
    """A sound file with a few of its cells, separators or line ends replaced."""
    parts = re.split(r"([,\n] ?)", draw(st.sampled_from(SOUND)))
    for at in draw(st.lists(st.integers(0, len(parts) - 1), max_size=4)):
        parts[at] = draw(CELLS | st.sampled_from([",", "\n"]))
    return "".join(parts)


@st.composite
def tables(draw):
    header = draw(HEADERS)
    row = st.lists(CELLS, min_size=len(header), max_size=len(header)) | st.lists(CELLS, max_size=5)
    separator = draw(st.sampled_from(",;\t "))
    rows = [header, *draw(st.lists(row, max_size=8))]
    saved = "\n".join(map(separator.join, rows)) + draw(st.sampled_from(["", "\n"]))
    return saved.encode(draw(st.sampled_from(["utf-8", "utf-16", "cp1252"])))


@settings(max_examples=settings().max_examples * 5)
@given(
    tables() | damaged() | st.binary(max_size=100) | st.text(max_size=100),
    OPTIONS,
    st.sampled_from([16, 1 << 20]),
)
def test_any_input_gives_readings_or_an_error_that_names_the_file(
    tmp_path, monkeypatch, content, options, chunk_bytes
):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk_bytes)
    path = save(tmp_path, content)
    try:
        trace = read_trace(path, options=options)
    except InputError as error:
        assert str(error).startswith(f"{path}:")
        return
    with trace:
        _, (frame,) = next(trace.frames())
        assert trace.describe()["input"]["readings"] > 0
        assert frame.sensors.covered_ms.any()
        assert np.isfinite(frame.sensors.values).all()
