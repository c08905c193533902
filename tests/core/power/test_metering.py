import numpy as np
import pytest

from tests.support.sites import readings, settings
from wattkeep.core.power.sensing.metering import Metering
from wattkeep.model.messages.frames import Readings
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.tree import build_tree

NAN = np.nan
NONE = np.zeros(4, bool)
TREE = build_tree(
    [
        Device("msb", Level.MSB, load_w=1000),
        Device("a", Level.RPP, ("msb",), load_w=100),
        Device("b", Level.RPP, ("msb",)),
        Device("rack", Level.RACK, ("a", "b"), 20_000, metered=False, psus=4, psu_rating_w=5000),
    ]
)


def measure(metering, meters, psus, states=(1, 1, 1, 1), tick=0):
    measured = metering.read(tick, readings([*meters, *psus, *states]), NONE, NONE)
    metering.climb(measured)
    return measured


def test_a_meter_wins_and_without_one_a_board_is_the_sum_of_what_hangs_on_it():
    measured = measure(Metering(TREE, settings()), [NAN, NAN, 650], [100, 200, 300, 400])

    assert measured.power_w == pytest.approx([1000 + 400 + 650, 100 + 300, 650, 1000])
    assert measured.coverage.tolist() == [1, 1, 1, 1]


def test_a_missing_psu_is_not_zero_watts():
    measured = measure(Metering(TREE, settings()), [NAN, NAN, NAN], [100, NAN, 100, 100])

    assert measured.coverage.tolist() == [0.75] * 4
    assert measured.unread_w[3] == 5000
    assert np.isnan(measured.raw_w[3])


def test_a_stale_reading_is_absent():
    given = readings([1, 2, 3, 4, 4, 4, 4, 1, 1, 1, 1])
    age_ms = np.array([8000, 8001, *[0] * 9], np.uint32)

    measured = Metering(TREE, settings()).read(
        0, Readings(given.values, given.covered_ms, age_ms), NONE, NONE
    )

    assert measured.meter_ok[:2].tolist() == [True, False]


def test_a_failed_psu_lowers_the_limit_at_once_and_silence_does_not_restore_it():
    metering = Metering(TREE, settings())
    limits_w = []
    for states in ([1, 1, 1, 1], [0, 1, 1, 1], [NAN] * 4, [1, 1, 1, 1]):
        measure(metering, [1, 1, 1], [1, 1, 1, 1], states)
        limits_w.append(metering.limit_w[3])

    assert limits_w == [20_000, 15_000, 15_000, 20_000]


def teach(metering, minutes_w, read):
    results = []
    for minute, true_w in enumerate(minutes_w):
        for second in range(60):
            meters = [NAN, true_w + 100, true_w]
            measure(metering, meters, [read(true_w) / 2] * 4, tick=60 * minute + second)
        results += metering.calibration.close_minute(60 * minute)
    return results


def test_a_minute_is_corrected_only_by_what_was_learnt_before_it():
    first, second = teach(Metering(TREE, settings()), [4000, 4000], lambda true_w: 1.1 * true_w)

    assert first.corrected_w == pytest.approx([4400, 4400])
    assert second.corrected_w == pytest.approx([4000, 4000])


def test_a_varied_load_teaches_an_offset_as_well_as_a_gain():
    last = teach(Metering(TREE, settings()), [2000, 8000] * 3, lambda w: 0.9 * w + 400)[-1]

    assert last.gain == pytest.approx(1 / 0.9, rel=0.005)
    assert last.offset_w == pytest.approx(-400 / 0.9, rel=0.05)


def test_a_correction_is_clamped():
    metering = Metering(TREE, settings())
    teach(metering, [1000], lambda true_w: 2 * true_w)

    assert measure(metering, [NAN] * 3, [1000] * 4).power_w[3] == pytest.approx(0.8 * 4000)
