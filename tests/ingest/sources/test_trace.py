import gzip
from functools import partial
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ingest.traces import NOON, save, table
from wattkeep.ingest.sources.files.spool import Spool
from wattkeep.ingest.sources.files.trace import read_trace
from wattkeep.model.errors import InputError
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site

STEADY = [(t, "a", 700) for t in range(10)]


def replayed(folder, rows, **arguments):
    """The trace, its description, and for each tick after noon the one domain's frame."""
    with read_trace(save(folder, table(rows)), **arguments) as trace:
        frames = {tick - NOON: frames[0] for tick, frames in trace.frames()}
        assert len(frames) == trace.ticks
        return trace, trace.describe(), frames


def contents(frames):
    sensors = {tick: frame.sensors for tick, frame in frames.items()}
    return {
        t: (s.values.tolist(), s.covered_ms.tolist(), s.age_ms.tolist()) for t, s in sensors.items()
    }


@given(
    st.dictionaries(
        st.tuples(st.integers(0, 80) | st.integers(9000, 9040), st.sampled_from("abc")),
        st.integers(0, 900),
        min_size=1,
    ),
    st.randoms(),
)
def test_order_duplicates_and_block_size_change_nothing(tmp_path, readings, random):
    rows = sorted((quarter / 4, device, watts) for (quarter, device), watts in readings.items())
    settings = Settings().with_overrides(["sensors.stale_s=3", "sensors.jump_s=10"])
    _, described, frames = replayed(tmp_path, rows, settings=settings)
    messy = rows + rows[::2]
    random.shuffle(messy)
    with patch("wattkeep.ingest.sources.files.collection.Spool", partial(Spool, 4, 4)):
        _, messy_described, messy_frames = replayed(tmp_path, messy, settings=settings)
    assert contents(messy_frames) == contents(frames)
    assert messy_described["input"]["readings"] == described["input"]["readings"] == len(rows)
    assert messy_described["input"]["skipped"] == len(rows[::2])


def test_a_single_moment_gives_one_tick(tmp_path):
    _, described, frames = replayed(tmp_path, [(0, "a", 700), (0, "b", 300)])
    assert contents(frames) == {0: ([700, 300], [1, 1], [1000, 1000])}
    assert described["input"]["duration_s"] == 0


def test_the_trace_ends_with_its_last_reading(tmp_path):
    _, _, frames = replayed(tmp_path, [(0.5, "a", 100), (2, "a", 900)])
    assert contents(frames) == {
        0: ([100], [500], [500]),
        1: ([100], [1000], [1500]),
        2: ([900], [1], [1000]),
    }


def test_a_long_gap_is_jumped_and_reported_and_a_short_one_is_empty(tmp_path):
    rows = [*STEADY, (30, "a", 700), *((t + 7230, d, w) for t, d, w in STEADY)]
    _, described, frames = replayed(tmp_path, rows)
    assert list(frames) == [*range(31), *range(7230, 7240)]
    assert [t for t, frame in frames.items() if not frame.sensors.covered_ms[0]] == list(
        range(17, 30)
    )
    assert described["input"]["gaps"] == [
        {"start": "2026-03-17T12:00:30Z", "end": "2026-03-17T14:00:30Z", "duration_s": 7200}
    ]


@pytest.mark.parametrize("years", [10, -50])
def test_a_lone_reading_years_away_is_set_aside(tmp_path, years):
    trace, described, frames = replayed(tmp_path, [(years * 365 * 86400, "b", 5), *STEADY])
    assert (list(frames), trace.site.tree.names) == (list(range(10)), ("total", "a"))
    assert described["input"]["skipped_by_reason"] == {
        "dated far from the rest": {"count": 1, "first": [f"{tmp_path}/power.csv:2"]}
    }


def test_readings_that_share_a_second_are_averaged_and_claim_no_fast_sampling(tmp_path):
    rows = [(t, "a", watts) for t in range(5) for watts in [100] * 9 + [1100]]
    _, described, frames = replayed(tmp_path, rows)
    assert (frames[1].sensors.values[0], frames[1].interval_ms, frames[1].fast_w) == (
        200,
        1000,
        None,
    )
    assert described["input"]["readings"] == 50
    assert any("share a timestamp" in note for note in described["notes"])


def test_fast_sampling_gives_the_total_within_each_tick(tmp_path):
    rows = [(i / 4, device, 100 * (i % 4)) for i in range(12) for device in "ab"]
    _, _, frames = replayed(tmp_path, rows)
    assert (frames[1].interval_ms, frames[1].fast_w.tolist()) == (250, [0, 200, 400, 600])


@pytest.mark.parametrize("interval_s", [15, 300])
def test_slow_sampling_is_held_between_readings(tmp_path, interval_s):
    trace, described, frames = replayed(tmp_path, [(i * interval_s, "a", 700) for i in range(4)])
    assert len(frames) == 3 * interval_s + 1
    assert all(frame.sensors.covered_ms[0] for frame in frames.values())
    assert max(f.sensors.age_ms[0] for f in frames.values()) < trace.settings.sensors.stale_s * 1000
    assert frames[0].interval_ms == interval_s * 1000
    assert any("too slow" in note for note in described["notes"])


def test_settings_that_the_user_gave_stand(tmp_path):
    settings = Settings().with_overrides(["sensors.stale_s=8", "sensors.jump_s=60"])
    trace, _, frames = replayed(
        tmp_path, [(i * 300, "a", 700) for i in range(4)], settings=settings
    )
    assert (trace.settings, list(frames)) == (settings, [0, 300, 600, 900])


def test_a_bare_trace_is_one_job_under_one_limit_with_no_clash_of_names(tmp_path):
    rows = [(0, name, 700) for name in ("total", "site", "n10", "n2", "n1")]
    trace, _, frames = replayed(tmp_path, rows, limit_w=5000)
    tree = trace.site.tree
    assert tree.names == ("total (switchboard)", "n1", "n2", "n10", "site (device)", "total")
    assert (tree.rating_w[0], [job.gpus for job in frames[0].placement.jobs]) == (5000, [5])


def test_a_total_is_not_summed_with_its_parts(tmp_path):
    _, described, frames = replayed(tmp_path, [(0, "a", 700), (0, "b", 300), (0, "Total", 1010)])
    assert frames[0].sensors.values.tolist() == [700, 300]
    assert list(described["input"]["skipped_by_reason"]) == ["total of the other devices"]


def test_devices_map_onto_the_meters_and_psus_of_a_site(tmp_path):
    site = load_site("row")
    layout = site.sensors
    meter, psu = site.tree.names[layout.metered[0]], layout.psu_name(3)
    rows = [
        (t / 4, *row)
        for t in range(4)
        for row in [(meter.upper(), 9000), (psu, 700), (psu + "x", 1)]
    ]
    trace, described, frames = replayed(tmp_path, rows, site=site, limit_w=8000)
    assert frames[0].sensors.values[[layout.meter[0], layout.psu_power[3]]].tolist() == [9000, 700]
    assert frames[0].fast_w.tolist() == [9000] * 4
    assert (trace.site.limit_w, described["input"]["devices"]) == (8000, 2)
    assert any(f'did you mean "{psu}"?' in note for note in described["notes"])


def test_a_trace_with_no_device_of_the_site_is_refused(tmp_path):
    with pytest.raises(InputError, match=r'power\.csv:2: no device .* device "a" is unknown'):
        replayed(tmp_path, STEADY, site=load_site("row"))


def test_a_folder_is_read_to_any_depth_and_what_is_left_out_is_named(tmp_path):
    save(tmp_path, table(STEADY[:5]))
    save(tmp_path, gzip.compress(table(STEADY[5:]).encode()), "old/power.csv.gz")
    save(tmp_path, "Measured in hall two.\n", "README")
    shares = []
    with read_trace([tmp_path, tmp_path / "power.csv"], on_progress=shares.append) as trace:
        described = trace.describe()
    assert (described["input"]["readings"], described["input"]["skipped"]) == (10, 0)
    assert "README:1" in described["notes"][0]
    assert (shares, shares[-1]) == (sorted(shares), 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", ":1: the file is empty"),
        ("time,device,watts\n", ":1: there are no power readings"),
        ("time,device,watts\n0,a,N/A\n", ":2: no value"),
        ("device,watts\na,700\na,710\n", r":\d: .*--interval"),
        (b"PK\x03\x04", ":1: this is a damaged zip archive or spreadsheet"),
        (gzip.compress(table(STEADY).encode(), mtime=0)[:-12], ": the gzip data is damaged"),
    ],
)
def test_a_file_with_no_readings_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"power\.csv{message}"):
        read_trace(save(tmp_path, content))


def test_a_field_that_vanishes_after_the_last_reading_is_still_told(tmp_path):
    cells = ["700 W"] * 5 + ["[N/A]"] * 30
    rows = (f"2026/03/17 12:00:{t:02}.000, 0, 61, {cell}\n" for t, cell in enumerate(cells))
    header = "timestamp, index, temperature.gpu, power.draw [W]\n"
    with read_trace(save(tmp_path, header + "".join(rows))) as trace:
        told = [each for _, (frame,) in trace.frames() for each in frame.conditions]
    assert [(each.rule, "power.draw" in each.summary) for each in told] == [("field-missing", True)]


def test_too_many_devices_are_refused_at_the_first_line_over_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("wattkeep.ingest.sources.files.collection.MAX_DEVICES", 3)
    with pytest.raises(InputError, match=r"power\.csv:5: there are more than 3 devices"):
        read_trace(save(tmp_path, table((0, f"gpu{i}", 700) for i in range(9))))
