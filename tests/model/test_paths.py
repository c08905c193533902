from ipaddress import IPv6Address

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattkeep.model.fabric.network import Network
from wattkeep.model.fabric.paths import (
    Purpose,
    decode_address,
    encode_address,
    entropy,
    links_crossed,
    route,
)
from wattkeep.schema.site.loading import load_site

BIG = Network("big", 8, 100, ("r",), (131_072,), peers=("east", "west"))


def crossed(source, destination, value):
    (row,) = links_crossed(BIG, *np.array([[source], [destination], [value]]))
    return [BIG.link_name(link) for link in row.tolist() if link >= 0]


def test_two_tiers_of_512_ports_reach_131072_gpus():
    network = load_site("fabric131k").networks[0]

    assert (network.t0s, network.t1s, network.links) == (512, 256, 2 * 8 * 131_072)


def test_every_link_has_a_name_of_its_own_and_lies_in_its_boxes():
    network = Network("n", 4, 200, ("a", "b"), (6, 5), switch_ports=8, peers=("x", "y"))

    assert len({network.link_name(link) for link in range(network.links)}) == 44 + 48 + 32
    for link in range(network.first_long_link):
        assert link in network.box_links(network.boxes(link)[0])


def test_a_path_crosses_the_links_that_its_entropy_value_names():
    assert crossed(300, 70_000, entropy(3, 17, Purpose.DATA, 9)) == [
        "r/nic300/plane3",
        "big/plane3/t0-1/t1-17",
        "big/plane3/t0-273/t1-17",
        "r/nic70000/plane3",
    ]
    assert len(crossed(300, 301, entropy(3, 17, Purpose.DATA, 0))) == 2
    assert crossed(5, 5, entropy(0, 2, Purpose.T0_PROBE, 0)) == ["r/nic5/plane0"]
    assert crossed(5, 5, entropy(0, 2, Purpose.LONG_PROBE, 1))[2] == "big/plane0/t1-2/west"


def test_an_address_is_the_locator_and_then_a_segment_for_each_hop():
    way = route(BIG, 2, 300, 70_000, entropy(3, 17, Purpose.DATA, 0))

    assert encode_address(way) == IPv6Address("5f00:83:2001:4011:2111:8070::")


NICS = st.integers(0, 131_071)


@given(NICS, NICS, st.integers(0, 7), st.integers(0, 255), st.sampled_from([None, 0, 1]))
def test_an_address_decodes_to_its_route(source, destination, plane, t1, peer):
    way = route(BIG, 47, source, destination, entropy(plane, t1, Purpose.DATA, 0), peer)

    assert decode_address(encode_address(way)) == way


@pytest.mark.parametrize("text", ["::1", "5f00:83::", "5f00:83:2001:0:4011::", "5f00:83:e001::"])
def test_an_address_that_is_no_route_is_refused(text):
    with pytest.raises(ValueError, match=r"not a (route|valid Hop)"):
        decode_address(IPv6Address(text))
