import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.messages import TICK, power_frame
from wattkeep.bus.topics import Topics, domain_blocks
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import Maintenance
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.schema.site.loading import load_site


@given(st.integers(1, 600), st.integers(1, 64))
def test_blocks_are_contiguous_even_and_cover_every_domain(domains, partitions):
    blocks = domain_blocks(domains, partitions)
    sizes = list(map(len, blocks))
    assert [domain for block in blocks for domain in block] == list(range(domains))
    assert len(blocks) == min(domains, partitions)
    assert max(sizes) - min(sizes) <= 1


@pytest.mark.parametrize("domain", [-1, 99])
def test_a_frame_of_an_unknown_domain_has_no_place(domain):
    site = load_site("row")
    with pytest.raises(InputError, match=f"no domain {domain}"):
        Topics(KafkaConfig(), site).route(replace(power_frame(site), domain=domain))


def test_maintenance_goes_to_its_networks_partition():
    site = load_site("150mw")
    topics, last = Topics(KafkaConfig(), site), len(site.networks) - 1
    order = Maintenance(TICK, last, TICK, TICK + 60, ("*",))
    assert last > 0
    assert topics.route(order) == ("wattkeep.nic", last)
    with pytest.raises(InputError, match=f"no network {last + 1}"):
        topics.route(replace(order, network=last + 1))
