import base64
import hashlib

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.keys import Pair, manual_reader, trusting
from tests.support.messages import TICK, reroute_command
from wattkeep.model.errors import InputError
from wattkeep.model.fabric.network import Network
from wattkeep.model.messages.commands import Freeze
from wattkeep.model.messages.frames import Origin
from wattkeep.wire.codec import encode
from wattkeep.wire.signing import Signer

OLD, NEW, STRANGER = Pair(), Pair(), Pair()
COMMAND = replace(reroute_command([3, 70_000]), plane_weight=np.array([0.75, 0.25], np.float32))
PAYLOAD = encode(COMMAND)
HEADERS = OLD.signer.sign(PAYLOAD)
BAD_HEADERS = [
    ({}, "not signed"),
    ({"key-id": OLD.signer.key_id}, "not signed"),
    (STRANGER.signer.sign(PAYLOAD), "is not trusted"),
    (STRANGER.signer.sign(PAYLOAD) | {"key-id": OLD.signer.key_id}, "does not match"),
    (OLD.signer.sign(PAYLOAD + b"\0"), "does not match"),
    (HEADERS | {"signature": "é"}, "does not match"),
    (HEADERS | {"signature": HEADERS["signature"][:40]}, "does not match"),
]


def test_the_headers_are_plain_ed25519_over_the_bytes():
    key = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
    headers = Signer(key).sign(PAYLOAD)
    digest = hashlib.sha256(key.public_key().public_bytes_raw()).digest()
    assert headers["key-id"] == digest[:8].hex()
    assert base64.b64decode(headers["signature"]) == key.sign(PAYLOAD)


def test_during_a_rotation_both_keys_verify_and_after_it_only_the_new():
    for pair in (OLD, NEW):
        assert trusting(OLD, NEW).verify(PAYLOAD, pair.signer.sign(PAYLOAD)) == pair.signer.key_id
    with pytest.raises(InputError, match=f"{OLD.signer.key_id}' is not trusted"):
        trusting(NEW).verify(PAYLOAD, HEADERS)


@given(st.integers(0, len(PAYLOAD) - 1), st.integers(1, 255))
def test_no_byte_can_change_unnoticed(at, flip):
    changed = bytearray(PAYLOAD)
    changed[at] ^= flip
    with pytest.raises(InputError, match="does not match"):
        trusting(OLD).verify(bytes(changed), HEADERS)


def kafka_headers(headers):
    return [(name, value.encode()) for name, value in headers.items()]


@pytest.mark.parametrize(("headers", "cause"), BAD_HEADERS)
def test_wrong_headers_are_refused_by_us_and_by_the_manuals_reader(headers, cause):
    with pytest.raises(InputError, match=cause):
        trusting(OLD).verify(PAYLOAD, headers)
    assert not manual_reader(OLD).accept(PAYLOAD, kafka_headers(headers), TICK)


def test_the_manuals_reader_keeps_the_rules_of_origin_order_and_lease():
    reader = manual_reader(OLD)

    def accepts(message, now=TICK):
        return reader.accept(encode(message), kafka_headers(OLD.signer.sign(encode(message))), now)

    assert not accepts(replace(COMMAND, origin=Origin.SIMULATED))
    assert not accepts(COMMAND, now=TICK + 20)
    assert not accepts(Freeze(TICK))
    assert accepts(COMMAND)
    assert not accepts(reroute_command([9], TICK - 1))
    assert reader.in_force(0, TICK + 19) == ([3, 70_000], [0.75, 0.25])
    assert reader.in_force(0, TICK + 20) == reader.in_force(1, TICK) == ([], None)
    assert accepts(reroute_command([], TICK + 1))
    assert reader.in_force(0, TICK + 1) == ([], None)


def test_links_have_the_numbers_and_names_that_the_manual_gives():
    network = Network("a", 4, 200, ("r0", "r1"), (8, 12), switch_ports=16, peers=("b", "c"))
    nics, planes, t1s, t0s, peers = 20, 4, 8, 3, 2
    uplink = nics * planes + (3 * t0s + 2) * t1s + 5
    long_link = nics * planes + planes * t0s * t1s + (3 * t1s + 5) * peers + 1
    assert network.link_name(9 * planes + 3) == "r1/nic1/plane3"
    assert network.link_name(uplink) == "a/plane3/t0-2/t1-5"
    assert network.link_name(long_link) == "a/plane3/t1-5/c"
