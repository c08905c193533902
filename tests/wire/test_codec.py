import struct
from typing import get_args

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.messages import (
    TICK,
    any_of,
    plain,
    power_frame,
    reroute,
    reroute_command,
    windows,
)
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import Maintenance
from wattkeep.model.messages.frames import Message
from wattkeep.model.messages.reports import Deadline
from wattkeep.model.messages.results import PlaneCapacity
from wattkeep.schema.site.loading import load_site
from wattkeep.wire.codec import AnyMessage, decode, encode

FRAME = power_frame(load_site("row"))


def with_weights(*shares):
    return replace(reroute_command([]), plane_weight=np.array(shares, np.float32))


def with_sensors(**columns):
    return replace(FRAME, sensors=replace(FRAME.sensors, **columns))


@pytest.mark.parametrize("kind", get_args(AnyMessage), ids=lambda kind: kind.__name__)
@settings(max_examples=15)
@given(draws=st.data(), rows=st.integers(0, 3))
def test_a_message_survives_the_round_trip(kind, draws, rows):
    message = draws.draw(any_of(kind, rows))
    assert plain(decode(encode(message))) == plain(message)


def test_every_kind_of_message_has_a_place_on_the_wire():
    def leaves(kind):
        return {leaf for each in kind.__subclasses__() for leaf in leaves(each)} or {kind}

    assert leaves(Message) == set(get_args(AnyMessage))


def test_another_program_can_read_the_documented_format():
    big_endian = np.array([0.5, 1.0], ">f4")
    data = encode(PlaneCapacity(np.int64(TICK), "net", np.array([0, 1], np.int32), big_endian))
    assert data[:3] == b"WK\x01"
    assert msgspec.msgpack.decode(data[3:]) == {
        "type": "plane",
        "tick": TICK,
        "network": "net",
        "plane": msgspec.msgpack.Ext(2, struct.pack("<2i", 0, 1)),
        "capacity": msgspec.msgpack.Ext(1, struct.pack("<2f", 0.5, 1.0)),
    }


def test_a_result_may_hold_unknowns():
    assert np.isnan(decode(encode(windows(["a"], power_w=[np.nan]))).power_w[0])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a wattkeep message"),
        (b'{"tick": 1}', "not a wattkeep message"),
        (b"WK\x02" + encode(FRAME)[3:], "version 1, not 2; upgrade"),
        (encode(FRAME)[:-9], "truncated"),
        (b"WK\x01" + msgspec.msgpack.encode({"type": "novel", "tick": 1}), "novel"),
        (b"WK\x01\x82\xa4type\xa6freeze\xa1x" + b"\x91" * 100_000, "malformed"),
        (encode(Deadline(-1)), "not a time"),
        (encode(Deadline(TICK * 1000)), "not a time"),
        (encode(with_sensors(values=FRAME.sensors.values * np.nan)), "NaN or infinite"),
        (encode(with_sensors(values=FRAME.sensors.values * np.inf)), "NaN or infinite"),
        (encode(with_sensors(values=FRAME.sensors.age_ms)), "array of float32.*sensors.values"),
        (encode(with_sensors(age_ms=FRAME.sensors.age_ms[1:])), "differ in length"),
        (encode(with_sensors(covered_ms=FRAME.sensors.covered_ms + 1)), "longer than a tick"),
        (encode(replace(FRAME, placement=replace(FRAME.placement, jobs=()))), "not listed"),
        (encode(replace(windows(["a", "b"]), level=("rack",))), "differ in length"),
        (encode(replace(reroute({"a": 1}), link=())), "differ in length"),
        (encode(reroute_command([-1])), "number is negative"),
        (encode(with_weights(0.5, np.nan)), "plane_weight.*NaN"),
        (encode(with_weights(1.5, -0.5)), "share is negative"),
        (encode(Maintenance(TICK, 0, TICK, TICK - 1, ("*",))), "ends before it starts"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_refused_with_its_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        decode(data)


@settings(max_examples=300)
@given(draws=st.data())
def test_damaged_bytes_give_a_message_or_an_input_error(draws):
    data = bytearray(encode(draws.draw(any_of(AnyMessage, 2))))
    for _ in range(draws.draw(st.integers(1, 4))):
        at = draws.draw(st.integers(3, len(data)))
        data[at : at + draws.draw(st.integers(0, 2))] = draws.draw(st.binary(max_size=3))
    try:
        message = decode(bytes(data))
    except InputError:
        return
    assert plain(decode(encode(message))) == plain(message)
