import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattkeep.ingest.framing.assembler import Assembler
from wattkeep.model.messages.frames import Origin, join_readings
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import Device, Level, build_tree

SITE = Site(
    "two",
    build_tree(
        [Device("m1", Level.MSB), Device("m2", Level.MSB), Device("r", Level.RACK, ("m1",))]
    ),
)
TICKS = 8
READINGS = st.lists(
    st.tuples(st.integers(0, TICKS * 1000 - 1), st.integers(0, 2), st.integers(0, 100_000)),
    max_size=30,
)


def add(assembler, readings):
    time_ms, sensor, watts = np.array(readings, np.int64).reshape(-1, 3).T
    assembler.add(time_ms, sensor, watts.astype(float))


def each_millisecond(readings, stale_ms, end_ms):
    """The slow twin: what each sensor holds in every millisecond, and when it last reported."""
    held, newest = np.full((2, TICKS * 1000, 3), np.nan)
    for time_ms, sensor, watts in sorted(readings, key=lambda reading: reading[0]):
        held[time_ms:, sensor] = np.nan
        held[time_ms : time_ms + stale_ms, sensor] = watts
        newest[time_ms:, sensor] = time_ms
    held[end_ms:] = np.nan
    return held.reshape(TICKS, 1000, 3), newest[999::1000]


@given(READINGS, st.integers(1, 4000), st.integers(0, TICKS - 1), st.integers(7001, 8000))
def test_frames_agree_with_a_count_of_every_millisecond(readings, stale_ms, split, end_ms):
    assembler = Assembler(SITE, Origin.LIVE, stale_ms / 1000)
    add(assembler, readings)
    sealed = [*assembler.seal(0, split), *assembler.seal(split, TICKS, end_ms)]
    held, newest = each_millisecond(readings, stale_ms, end_ms)
    assert [tick for tick, _ in sealed] == list(range(TICKS))
    for tick, frames in sealed:
        got = join_readings([frame.sensors for frame in frames])
        covered = np.isfinite(held[tick]).sum(axis=0)
        assert got.covered_ms.tolist() == covered.tolist()
        assert got.values == pytest.approx(np.nansum(held[tick], axis=0) / np.maximum(covered, 1))
        assert got.age_ms.tolist() == np.nan_to_num((tick + 1) * 1000 - newest[tick]).tolist()


@given(READINGS, st.sampled_from([10, 50, 125, 250]))
def test_fast_samples_are_the_total_in_each_step(readings, interval_ms):
    readings = [(0, 0, 5), (0, 1, 6), (0, 2, 7), *readings]
    assembler = Assembler(SITE, Origin.LIVE, 60, interval_ms, np.array([True, False, True]))
    add(assembler, readings)
    held, _ = each_millisecond(readings, 60_000, TICKS * 1000)
    for tick, frames in assembler.seal(0, TICKS):
        for frame, sensor in zip(frames, (0, 2), strict=True):
            expected = held[tick, :, sensor].reshape(-1, interval_ms).mean(axis=1)
            assert frame.fast_w == pytest.approx(expected)


@pytest.mark.parametrize(("interval_ms", "steps"), [(1, 120), (130, 7), (499, 2), (500, None)])
def test_fast_steps_are_no_finer_than_the_sampling(interval_ms, steps):
    ((_, frames),) = Assembler(SITE, Origin.LIVE, 8, interval_ms, np.ones(3, bool)).seal(0, 1)
    assert (None if frames[0].fast_w is None else len(frames[0].fast_w)) == steps


def test_a_late_reading_is_counted_and_steers_nothing():
    assembler = Assembler(SITE, Origin.LIVE, 8)
    add(assembler, [(0, 0, 700)])
    ((_, (first, _)),) = assembler.seal(0, 1)
    add(assembler, [(999, 0, 100)])
    ((_, (second, _)),) = assembler.seal(1, 2)
    assert (first.sensors.values[0], second.sensors.values[0], assembler.late) == (700, 700, 1)


def test_each_frame_carries_its_own_domain():
    ((_, frames),) = Assembler(SITE, Origin.LIVE, 8).seal(5, 6)
    assert [(f.tick, f.domain, f.layout, len(f.sensors)) for f in frames] == [
        (5, 0, SITE.sensors.digests[0], 2),
        (5, 1, SITE.sensors.digests[1], 1),
    ]
