import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.gateways import MSB, RACK, SITE, T0, Lab
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.frames import Origin
from wattkeep.wire.codec import decode, encode

YEAR_S = 365 * 86400


def meter(device, power_w):
    return f"meter,device={device} power_w={power_w}"


def both(second):
    return meter("msb", 1000 + second), meter("r1", 500)


def test_nothing_is_sealed_before_the_first_reading():
    assert not Lab().send("cpu,host=n1 usage_idle=99").at(60).power


def test_a_tick_is_the_mean_of_what_was_held_and_is_sealed_when_its_grace_ends():
    lab = Lab().send(meter("msb", 100)).at(0.75).send(meter("msb", 500))
    assert 0 not in lab.at(2.49).power
    assert lab.at(2.5).sensor(0, MSB) == 0.75 * 100 + 0.25 * 500
    assert lab.power[0].origin is Origin.LIVE


def test_a_complete_tick_does_not_wait_for_its_grace():
    lab = Lab().each_second(range(12), both)
    assert 11 not in lab.at(12).send(meter("msb", 1)).power
    assert 11 in lab.send(meter("r1", 1)).power


def test_silence_gives_empty_ticks_once_the_last_reading_is_stale():
    lab = Lab().send(meter("msb", 100)).at(20)
    assert [lab.sensor(tick, MSB) for tick in range(18)] == [100] * 8 + [None] * 10
    assert lab.nic.keys() == lab.power.keys()


def test_a_late_reading_is_counted_and_changes_nothing():
    lab = Lab().send(meter("msb", 100)).at(4).send(meter("msb", 900), dated=1).at(9)
    assert lab.intake.counts.late == 1
    assert {lab.sensor(tick, MSB) for tick in range(7)} == {100}


def test_duplicates_and_disorder_within_the_grace_are_harmless():
    lab = Lab().at(1.2)
    for dated, power_w in [(0.5, 300), (0, 100), (0.5, 300), (0, 100)]:
        lab.send(meter("msb", power_w), dated=dated)
    assert lab.at(3).sensor(0, MSB) == 200


@pytest.mark.parametrize("origin", [Origin.LIVE, Origin.REPLAYED])
def test_a_reading_dated_ten_years_ahead_is_refused(origin):
    lab = Lab(origin).send(*both(0)).send(meter("msb", 9), dated=10 * YEAR_S).at(3)
    assert "in the future" in lab.reasons[0]
    assert max(lab.power) == 0


def test_in_a_replay_of_the_past_a_wild_date_closes_nothing_early():
    lab, then = Lab(Origin.REPLAYED), -12 * YEAR_S
    for second in range(100):
        lab.at(second / 10).send(*both(second), dated=then + second)
        if second == 50:
            lab.send(meter("msb", 9), dated=-2 * YEAR_S)
    assert len(lab.power) > 90, "it keeps up with ten times real time"
    lab.at(60)
    assert list(lab.power) == list(range(then, then + 100))
    assert [lab.sensor(tick, MSB) for tick in lab.power] == list(range(1000, 1100))
    assert lab.intake.counts.late == 0


def test_a_fast_stream_waits_for_its_slowest_topic():
    lab = Lab(Origin.SIMULATED)
    for step in range(40):
        for second in range(5 * step, 5 * step + 5):
            lab.at(step / 10).send(meter("msb", 1), dated=second)
        lab.send(meter("r1", step), dated=step)
    assert [lab.sensor(tick, RACK) for tick in range(38)] == list(range(38))
    assert lab.intake.counts.late == 0


def test_a_long_gap_between_runs_is_jumped():
    lab = Lab(Origin.SIMULATED)
    for second in (0, 1, 7200, 7201):
        lab.send(meter("msb", 1), "wattkeep_tick parts=1i", dated=second)
    assert list(lab.power) == [0, 1, 7200, 7201]


def test_live_data_takes_over_from_simulated_and_then_refuses_it():
    lab = Lab().send(meter("msb", 1), origin=Origin.SIMULATED).send(meter("msb", 2))
    lab.send(meter("msb", 3), origin=Origin.SIMULATED).at(3)
    assert (lab.power[0].origin, lab.sensor(0, MSB)) == (Origin.LIVE, 2)
    assert "simulated data in a live deployment" in lab.reasons[0]


def test_a_meters_interval_is_measured_and_jitter_does_not_move_it():
    lab = Lab().each_second([0, 3.02, 5.97, 9.04], lambda _: [meter("msb", 1)]).at(13)
    assert {lab.power[tick].interval_ms for tick in range(3, 11)} == {3000}


NAMES = st.sampled_from(
    [
        "meter,device=msb",
        "psu,rack=r1,psu=1",
        "gpu,host=n1,gpu=0,pod=unknown@r1",
        "gpu,host=n2,gpu=9,pod=a",
        "nic_port,port=r1/nic0/plane1",
        "wattkeep_job,rack=r1,job=a",
        "wattkeep_job,rack=msb,job=a",
        "wattkeep_tick",
    ]
)
FIELDS = st.dictionaries(
    st.sampled_from(
        [
            *("power_w", "ok", "power_limit", "clocks_event_reasons"),
            *("up", "errors", "gpus", "job_gpus", "parts"),
        ]
    ),
    st.sampled_from(["0", "1", "3i", "-5", "1e308", "nan", "true", '"up"', '"7 kWh"', '""']),
    min_size=1,
).map(lambda fields: ",".join(f"{key}={value}" for key, value in fields.items()))


@given(
    st.sampled_from(Origin),
    st.lists(st.tuples(st.text() | st.builds("{} {}".format, NAMES, FIELDS), st.integers(-9, 99))),
)
def test_any_messages_give_reasons_or_frames_that_the_stages_take(origin, messages):
    lab, pipeline = Lab(origin), Pipeline(SITE)
    for text, dated in messages:
        lab.at(lab.now + 0.3).send(text, dated=dated)
    for tick, frame in lab.at(lab.now + 5).power.items():
        frames = [decode(encode(each)) for each in (frame, lab.nic[tick])]
        assert T0 + tick in {output.tick for output in pipeline.step(T0 + tick, frames)}
