"""Timelines: lines arrive at given times by a clock that the test keeps."""

import numpy as np
import pytest

from tests.ingest.traces import NOON, save, table
from tests.support.messages import plain
from wattkeep.ingest.formats.batch import Batch, Channel, OtherReadings
from wattkeep.ingest.sources.files.stream import Stream
from wattkeep.ingest.sources.files.trace import Trace, read_trace
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.services.embedded.pipe_source import read_opening

YEAR_S = 365 * 86_400


class Watch:
    def __init__(self, rows, site=None):
        self.frames, self.warnings, self._lines = {}, [], 0
        collection = read_opening("stdin", iter([self._batch(rows)]))
        with Trace(collection, site, None, Settings()) as opening:
            self.stream = Stream(collection, opening, bool(site), 2.0, 0.0, self.warnings.append)

    def _batch(self, rows, lacking=()):
        names = tuple(dict.fromkeys(name for _, name, _ in rows))
        self._lines += len(rows)
        return Batch(
            np.array([round((NOON + t) * 1000) for t, _, _ in rows], np.int64),
            np.array([names.index(name) for _, name, _ in rows], np.int32),
            np.array([watts for _, _, watts in rows], np.float64),
            np.arange(self._lines - len(rows), self._lines) + 1,
            names,
            others=OtherReadings.of(
                ((NOON + t) * 1000, Channel(name, lacks="power.draw"), 0) for t, name in lacking
            ),
        )

    def at(self, now_s, rows=(), lacking=()):
        """The seconds after noon that are sealed now."""
        self.stream.add(self._batch(rows, lacking), now_s)
        return self._keep(self.stream.due(now_s))

    def end(self):
        self._keep(self.stream.finish())
        return self.stream.describe()["input"]

    def _keep(self, sealed):
        new = {tick - NOON: frames[0] for tick, frames in sealed}
        assert min(new, default=np.inf) > max(self.frames, default=-np.inf)
        self.frames |= new
        return list(new)


def both(t, watts=100):
    return [(t, "a", watts), (t, "b", watts)]


def test_a_tick_is_sealed_as_soon_as_every_device_has_passed_it():
    watch = Watch(both(0))
    assert watch.at(1.0, [(1, "a", 100)]) == []
    assert watch.at(1.1, [(1, "b", 100)]) == [0]


def test_silence_seals_ticks_when_their_grace_ends_and_then_they_are_empty():
    watch = Watch(both(0))
    assert watch.at(2.9) == []
    assert watch.at(3.0) == [0]
    assert watch.at(20.0) == list(range(1, 18))
    assert watch.frames[7].sensors.covered_ms.all()
    assert not watch.frames[8].sensors.covered_ms.any()


def test_a_late_line_is_counted_and_changes_nothing():
    watch = Watch(both(0))
    watch.at(1, both(1))
    watch.at(2, [*both(2), (0.5, "a", 9000)])
    described = watch.end()
    assert (described["late"], described["readings"]) == (1, 6)
    assert {float(frame.sensors.values.max()) for frame in watch.frames.values()} == {100}
    assert "stdin:7" in watch.warnings[0]


@pytest.mark.parametrize("ahead_s", [30, 10 * YEAR_S])
@pytest.mark.parametrize("when", [0, 3])
def test_a_reading_dated_ahead_closes_nothing_early(ahead_s, when):
    lines = [[(t, "a", 100)] + [(t + ahead_s, "a", 9000)] * (t == when) for t in range(8)]
    watch = Watch(lines[0])
    for t in range(1, 8):
        assert watch.at(t, lines[t]) == [t - 1]
    described = watch.end()
    assert (described["readings"], described["late"], described["skipped"]) == (8, 0, 1)


def test_one_device_with_a_wrong_clock_does_not_take_the_stream_with_it():
    watch = Watch([*both(0), (0, "c", 100)])
    for t in range(1, 20):
        watch.at(t, [*both(t), (t + 3600, "c", 100)])
    described = watch.end()
    assert list(watch.frames) == list(range(20))
    assert described["skipped_by_reason"]["dated far from the rest"]["count"] == 19


def test_a_clock_that_goes_forward_an_hour_is_a_jumped_gap():
    watch = Watch(both(0))
    for t in range(1, 15):
        watch.at(t, both(t + 3600 * (t >= 5)))
    described = watch.end()
    assert (described["readings"], described["skipped"], len(described["gaps"])) == (30, 0, 1)
    assert len(watch.frames) < 20
    assert max(watch.frames) == 3614


def test_a_clock_that_goes_back_an_hour_is_followed_after_a_few_seconds():
    watch = Watch(both(0))
    for t in range(1, 30):
        watch.at(t, both(t - 3600 * (t >= 5), 100 + t))
    assert watch.end()["late"] == 10
    assert watch.frames[29].sensors.values.tolist() == [129, 129]
    assert any("moved 60 min later" in warning for warning in watch.warnings)


def test_a_device_that_appears_later_is_an_alert_without_a_site():
    watch = Watch(both(0))
    watch.at(1, [*both(1), (1, "c", 700)])
    (condition,) = watch.frames[0].conditions
    assert (condition.rule, "start: c." in condition.summary) == ("new-device", True)
    assert (watch.end()["devices"], len(watch.warnings)) == (2, 1)


def test_a_sensor_of_the_site_may_appear_later():
    site = load_site("row")
    first, second = map(site.sensors.psu_name, range(2))
    watch = Watch([(0, first, 4000)], site)
    watch.at(1, [(1, first, 4000), (1, second, 3000)])
    assert watch.end()["devices"] == 2
    assert watch.frames[1].sensors.values[site.sensors.psu_power[1]] == 3000


def test_a_vanished_field_is_a_condition_until_the_device_reports_again():
    watch = Watch(both(0))
    for t in range(1, 20):
        lacks = 3 <= t < 15
        watch.at(t, both(t)[: 1 if lacks else 2], [(t, "b")] * lacks)
    watch.end()
    assert [t for t, frame in watch.frames.items() if frame.conditions] == [11, 12, 13, 14]
    assert "power.draw" in watch.frames[11].conditions[0].summary


@pytest.mark.parametrize("backlog_s", [3, 5000])
def test_lines_in_time_give_the_frames_of_the_file(tmp_path, backlog_s):
    random = np.random.default_rng(0)
    seconds = [*range(40), *(range(4000, 4020) if backlog_s > 4020 else ())]
    lines = {
        t: [(t + i / 8, d, random.integers(900)) for i, d in enumerate("abc")] for t in seconds
    }
    watch = Watch([row for t in seconds if t < backlog_s for row in lines[t]])
    for t in seconds[backlog_s:]:
        watch.at(t - backlog_s + 1, lines[t])
    described = watch.end()
    with read_trace(save(tmp_path, table(row for t in seconds for row in lines[t]))) as trace:
        assert plain(list(watch.frames.values())) == plain([f for _, (f,) in trace.frames()])
        for key in ("readings", "devices", "start", "duration_s", "gaps"):
            assert described[key] == trace.describe()["input"][key]
