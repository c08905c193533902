import pytest
from msgspec.structs import replace

from tests.messages import TICK, power_frame
from wattkeep.model.commands import Seats
from wattkeep.model.deployment import KafkaConfig
from wattkeep.model.errors import InputError
from wattkeep.model.frames import Origin
from wattkeep.model.jobs import Job, place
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


def seats_of(host, frame, wall_s=None):
    outputs = host.push(TOPICS.place(frame), frame, 0, wall_s or frame.tick)
    return [each for each in outputs.messages if isinstance(each, Seats)]


def test_seats_go_out_every_five_ticks_and_whenever_a_job_or_a_member_moves(host):
    frames = [power_frame(SITE, 1, TICK + i, Origin.LIVE) for i in range(15)]
    rack = int(SITE.placements[1].rack[0])
    shared = place([(Job("a", 30), rack, 30), (Job("b", 6), rack, 6)])
    frames[7:] = [replace(each, placement=shared) for each in frames[7:]]
    frames[9:] = [replace(each, members=(("n1",), ("n2/0",))) for each in frames[9:]]
    sent = [seats for frame in [*frames, frames[0]] for seats in seats_of(host, frame)]

    assert [seats.tick - TICK for seats in sent] == [0, 5, 7, 9, 14]
    racks = tuple(name for name in SITE.tree.names if name.startswith("rack-2-"))
    assert (sent[0].rack, sent[0].members) == (racks, ((),) * len(racks))
    assert sent[0].job == tuple(f"unknown@{name}" for name in racks)
    assert sent[-1] == Seats(
        TICK + 14, Origin.LIVE, TICK + 34, 1, (racks[0],) * 2, ("a", "b"), (("n1",), ("n2/0",))
    )
    assert TOPICS.place(sent[0]) == ("wattkeep.seats", 1)


def test_a_simulation_and_a_backlog_send_no_seats_and_the_present_does_at_once(host):
    assert seats_of(host, power_frame(SITE, 0, TICK, Origin.SIMULATED)) == []
    assert seats_of(host, power_frame(SITE, 0, TICK, Origin.LIVE), TICK + 20) == []
    assert seats_of(host, power_frame(SITE, 0, TICK + 1, Origin.LIVE), TICK + 20) != []
