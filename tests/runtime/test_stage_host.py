import pytest

from tests.messages import TICK, power_frame
from wattkeep.model.deployment import KafkaConfig
from wattkeep.model.errors import InputError
from wattkeep.model.frames import Origin
from wattkeep.model.reports import DomainReport
from wattkeep.model.settings import Settings
from wattkeep.model.site_file import load_site
from wattkeep.runtime.stage_host import StageHost
from wattkeep.transport.topics import Place, Topics

SITE = load_site("hall")
TOPICS = Topics(KafkaConfig(partitions=SITE.domains), SITE)
FIRST = Place(TOPICS.power.name, 0)


@pytest.fixture
def host():
    return StageHost(SITE, Settings(), TOPICS, grace_s=2)


def reported(host, tick, origin, domain=0):
    outputs = host.push(FIRST, power_frame(SITE, domain, tick, origin), 0, TICK)
    return [(each.tick, each.origin) for each in outputs.messages if isinstance(each, DomainReport)]


def test_a_frame_in_another_domains_partition_is_refused(host):
    with pytest.raises(InputError, match="belongs in partition 1"):
        reported(host, TICK, Origin.LIVE, domain=1)


def test_a_live_frame_from_the_future_does_not_blind_the_stage(host):
    with pytest.raises(InputError, match="3600 s in the future"):
        reported(host, TICK + 3600, Origin.LIVE)
    assert reported(host, TICK, Origin.LIVE) == [(TICK, Origin.LIVE)]


def test_live_data_takes_over_from_a_simulation_and_then_refuses_it(host):
    reported(host, TICK + 500, Origin.SIMULATED)
    assert reported(host, TICK, Origin.LIVE) == [(TICK, Origin.LIVE)]
    with pytest.raises(InputError, match="simulated data in a live deployment"):
        reported(host, TICK + 1, Origin.SIMULATED)


def test_a_partition_keeps_its_state_only_while_it_is_assigned(host):
    reported(host, TICK, Origin.LIVE)
    host.keep_only([FIRST])
    assert reported(host, TICK, Origin.LIVE) == []
    host.keep_only([])
    assert reported(host, TICK, Origin.LIVE) == [(TICK, Origin.LIVE)]
