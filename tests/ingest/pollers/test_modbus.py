"""Meters on a real Modbus server, and the order of their words."""

import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.servers.modbus import NO_VALUE, floats, modbus_meter, pm5000
from tests.servers.programs import HOST
from tests.support.pollers import figures, polled, pollers_of
from wattkeep.ingest.sources.pollers.points import Parts, points_of
from wattkeep.ingest.sources.pollers.registers import RegisterDecoder
from wattkeep.model.errors import DeviceError
from wattkeep.schema.device_profiles import ModbusProfile, RegisterReading
from wattkeep.schema.documents import find_document
from wattkeep.services.gateway.polling import poll_once

READINGS = pm5000(71.25, [101.5, 99.25, 103.375])
EXPECTED = {"main W": 71_250, "main/L1 A": 101.5, "main/L2 A": 99.25, "main/L3 A": 103.375}
PM5000 = find_document("modbus", "pm5000").validate(ModbusProfile).readings
ONLY_POWER = [RegisterReading(reads="power", address=3059, scale=1000)]


async def poll(folder, words, gaps=0, **entry):
    with modbus_meter(words, gaps) as meter:
        entry = {"device": "main", "profile": "pm5000", "address": meter.address} | entry
        return await polled(folder, "modbus", **entry)


@pytest.mark.parametrize("gaps", [0, 0x8000, None])
async def test_a_pm5000_gives_watts_and_amps_whatever_lies_between_them(tmp_path, gaps):
    assert await poll(tmp_path, floats(READINGS), gaps) == (EXPECTED, "")


async def test_the_code_for_no_value_is_not_almost_zero(tmp_path):
    read, doubts = await poll(
        tmp_path, floats(READINGS | dict.fromkeys((3059, 3001, 3027), NO_VALUE))
    )

    assert read == {"main/L1 A": 101.5, "main/L3 A": 103.375}
    assert "power has no value" in doubts


async def test_swapped_words_are_refused_and_the_remedy_works(tmp_path):
    with pytest.raises(DeviceError, match="word_order: low-first"):
        await poll(tmp_path, floats(READINGS, swapped=True))
    assert await poll(tmp_path, floats(READINGS, True), word_order="low-first") == (EXPECTED, "")


@pytest.mark.parametrize("shift", [-1, 1])
async def test_addresses_that_are_off_by_one_are_refused(tmp_path, shift):
    with pytest.raises(DeviceError, match="its registers make"):
        await poll(tmp_path, {at + shift: word for at, word in floats(READINGS).items()})


async def test_a_users_own_map_takes_whole_numbers_and_hexadecimal_addresses(tmp_path):
    (tmp_path / "map.yaml").write_text(
        "word_order: low-first\nregisters: input\nreadings:\n"
        "  - {reads: power, address: 0x0100, type: int32, scale: 0.1}\n"
        "  - {reads: current, address: 10, type: uint16, scale: 0.01}\n"
    )
    words = {10: 4150, 256: 86_320 & 0xFFFF, 257: 86_320 >> 16}

    read, _ = await poll(tmp_path, words, device="strip", profile="map.yaml")

    assert read == {"strip W": 8632, "strip A": 41.5}


async def test_a_meter_that_goes_away_is_read_again_when_it_is_back(tmp_path):
    with modbus_meter(floats(READINGS)) as meter:
        entry = {"device": "main", "profile": "pm5000", "address": meter.address, "timeout_s": 30}
        (poller,) = pollers_of(tmp_path, modbus=[entry])
        await poll_once(poller)
    with pytest.raises(DeviceError, match="check its address"):
        await poll_once(poller)
    with modbus_meter(floats(READINGS | {3059: 60.0}), port=meter.port):
        assert figures(await poll_once(poller))["main W"] == 60_000
        await poller.close()


async def test_a_silent_meter_takes_no_longer_than_its_time(tmp_path):
    with socket.create_server((HOST, 0)) as silent, pytest.raises(DeviceError, match="not answer"):
        address = f"{HOST}:{silent.getsockname()[1]}"
        entry = {"device": "main", "profile": "pm5000", "address": address, "timeout_s": 0.3}
        await polled(tmp_path, "modbus", **entry)


def decoded(readings, replies, swapped):
    """The values of each reply that was taken."""
    decoder = RegisterDecoder([*points_of(readings, (), Parts("main"))], "high-first")
    for reply in replies:
        try:
            yield reply, decoder.decode(floats(reply, swapped))
        except DeviceError:
            continue


amounts = st.floats(1, 2000, width=32)
replies = st.lists(st.builds(pm5000, amounts, st.tuples(*[amounts] * 3)), min_size=1, max_size=30)


@given(replies, st.sampled_from([PM5000, ONLY_POWER]))
def test_no_wrong_value_ever_comes_of_swapped_words(sent, readings):
    for reply, values in decoded(readings, sent, swapped=True):
        for point, value in values.items():
            assert value == pytest.approx(reply[point.reading.address] * point.reading.scale)


@given(replies)
def test_words_in_the_right_order_are_always_taken(sent):
    assert len(list(decoded(PM5000, sent, swapped=False))) == len(sent)


def test_swapped_words_that_look_like_a_reading_are_not_taken_for_one():
    # 80.125 kW, whose words the other way round make 3 kW.
    reply = {3059: [0x42A0, 0x4040]}

    assert list(decoded(ONLY_POWER, [reply], swapped=True)) == []
    assert len(list(decoded(ONLY_POWER, [{3059: 80.0}, reply], swapped=False))) == 2
