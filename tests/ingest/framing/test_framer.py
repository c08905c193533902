import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattkeep.ingest.framing.framer import Framer
from wattkeep.ingest.framing.gpu_jobs import GpuJobMap
from wattkeep.ingest.framing.sampling import Sampling
from wattkeep.ingest.mapping.channels import Channels, Rows
from wattkeep.model.messages.frames import Origin, join_readings
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import build_tree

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


def new_framer(stale_s, interval_ms=1000, total=(True, True, True)):
    channels, sampling = Channels(SITE), Sampling(SITE, interval_ms, np.array(total))
    jobs = GpuJobMap(SITE, channels, (), print)
    return Framer(SITE, channels, stale_s, Origin.LIVE, sampling, jobs)


def seal(framer, start, stop, readings=(), end_ms=None):
    time_ms, sensor, watts = np.array(readings, np.int64).reshape(-1, 3).T
    return list(framer.seal(range(start, stop), Rows(time_ms, sensor, watts * 1.0), {}, end_ms))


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
    framer, early = new_framer(stale_ms / 1000), [x for x in readings if x[0] < split * 1000]
    late = [each for each in readings if each[0] >= split * 1000]
    sealed = [*seal(framer, 0, split, early), *seal(framer, split, TICKS, late, end_ms)]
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
    framer = new_framer(60, interval_ms, [True, False, True])
    held, _ = each_millisecond(readings, 60_000, TICKS * 1000)
    for tick, frames in seal(framer, 0, TICKS, readings):
        for frame, sensor in zip(frames, (0, 2), strict=True):
            expected = held[tick, :, sensor].reshape(-1, interval_ms).mean(axis=1)
            assert frame.fast_w == (pytest.approx(expected) if expected.any() else None)


@pytest.mark.parametrize(("interval_ms", "steps"), [(1, 120), (130, 7), (499, 2), (500, None)])
def test_fast_steps_are_no_finer_than_the_sampling(interval_ms, steps):
    ((_, frames),) = seal(new_framer(8, interval_ms), 0, 1, [(0, 0, 700)])
    assert (None if frames[0].fast_w is None else len(frames[0].fast_w)) == steps


def test_a_late_reading_steers_nothing():
    framer = new_framer(8)
    ((_, (first, _)),) = seal(framer, 0, 1, [(0, 0, 700)])
    ((_, (second, _)),) = seal(framer, 1, 2, [(999, 0, 100)])
    assert (first.sensors.values[0], second.sensors.values[0]) == (700, 700)


def test_each_frame_carries_its_own_domain():
    ((_, frames),) = seal(new_framer(8), 5, 6)
    assert [(f.tick, f.domain, f.layout, len(f.sensors)) for f in frames] == [
        (5, 0, SITE.sensors.digests[0], 2),
        (5, 1, SITE.sensors.digests[1], 1),
    ]
