import pytest
from msgspec.structs import replace

from tests.support.keys import Pair, trusting
from tests.support.messages import TICK, power_frame
from wattkeep.bus.records import Record
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.model.errors import InputError
from wattkeep.model.jobs import Job, place
from wattkeep.model.messages.commands import Freeze, JobAssignment, Reload, Resume
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.reports import Deadline, DomainReport
from wattkeep.model.messages.results import Alert
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.worker.partition_state import PartitionState, WorkerContext
from wattkeep.wire.codec import encode
from wattkeep.wire.site_config import encode_setup
from wattkeep.wire.snapshots import seal_snapshot

SITE = load_site("hall")
TOPICS = Topics(KafkaConfig(partitions=SITE.domains), SITE)
FIRST = TopicPartition(TOPICS.power.name, 0)


SETUP = SiteConfig(SITE, Settings())
SITE_LOG = TOPICS.stages[0]
PAIR = Pair()


def seat_at(tp, setup=SETUP, keys=(PAIR,)):
    return PartitionState(WorkerContext(TOPICS, setup, trusting(*keys) if keys else None), tp)


def give(state, message, wall_s=TICK, signer=None):
    payload = encode(message)
    headers = signer.sign(payload) if signer else {}
    record = Record(state.tp, state.next_offset or 0, payload, headers, wall_s * 1000)
    return state.begin(record, 0, wall_s) + state.conclude()


def taken_over(state, setup=SETUP):
    return PartitionState.restored(
        WorkerContext(TOPICS, setup, trusting(PAIR)), state.tp, seal_snapshot(state.pack())
    )


@pytest.fixture
def host():
    return seat_at(FIRST)


def reported(host, tick, origin, domain=0):
    outputs = give(host, power_frame(SITE, domain, tick, origin))
    return [(each.tick, each.origin) for each in outputs if isinstance(each, DomainReport)]


def test_a_frame_in_another_domains_partition_is_refused(host):
    with pytest.raises(InputError, match="belongs in partition 1"):
        reported(host, TICK, Origin.LIVE, domain=1)


def test_a_live_frame_from_the_future_does_not_blind_the_stage(host):
    with pytest.raises(InputError, match="3600 s in the future"):
        reported(host, TICK + 3600, Origin.LIVE)
    assert reported(host, TICK, Origin.LIVE) == [(TICK, Origin.LIVE)]


@pytest.mark.parametrize("tp", [FIRST, SITE_LOG])
def test_a_simulated_frame_far_ahead_is_refused_and_blinds_no_successor(host, tp):
    def message(tick):
        frame = power_frame(SITE, 0, tick, Origin.SIMULATED)
        outputs = [frame] if tp is FIRST else give(seat_at(FIRST), frame, tick)
        return next(each for each in outputs if isinstance(each, DomainReport | type(frame)))

    state = seat_at(tp)
    give(state, message(TICK))
    with pytest.raises(InputError, match="31,449,600 s ahead"):
        give(state, message(TICK + 364 * 86400))
    give(successor := taken_over(state), message(TICK + 1))

    assert successor.newest == TICK + 1


def test_a_simulation_that_really_jumps_ahead_is_followed(host):
    reported(host, TICK, Origin.SIMULATED)
    for tick in range(TICK + 9000, TICK + 9003):
        with pytest.raises(InputError, match="ahead"):
            reported(host, tick, Origin.SIMULATED)

    assert reported(host, TICK + 9003, Origin.SIMULATED) == [(TICK + 9003, Origin.SIMULATED)]


def test_live_data_takes_over_from_a_simulation_and_then_refuses_it(host):
    reported(host, TICK + 500, Origin.SIMULATED)
    assert reported(host, TICK, Origin.LIVE) == [(TICK, Origin.LIVE)]
    with pytest.raises(InputError, match="simulated data in a live deployment"):
        reported(host, TICK + 1, Origin.SIMULATED)


def test_a_successor_knows_the_offset_the_origin_and_the_ticks_that_were_seen(host):
    reported(host, TICK, Origin.LIVE)
    successor = taken_over(host)
    assert (successor.next_offset, successor.epoch) == (1, TICK * 1000)
    assert reported(successor, TICK, Origin.LIVE) == []
    with pytest.raises(InputError, match="simulated data in a live deployment"):
        reported(successor, TICK + 1, Origin.SIMULATED)


def test_the_snapshot_of_another_stage_is_refused(host):
    with pytest.raises(InputError, match="another stage"):
        PartitionState.restored(WorkerContext(TOPICS, SETUP), SITE_LOG, seal_snapshot(host.pack()))


def report(tick, origin):
    outputs = give(seat_at(FIRST), power_frame(SITE, 0, tick, origin), tick)
    return next(each for each in outputs if isinstance(each, DomainReport))


def alerts_at(state, tick, origin=Origin.LIVE):
    outputs = [*give(state, report(tick, origin), tick), *give(state, Deadline(tick), tick)]
    return {each.rule for each in outputs if isinstance(each, Alert)}


@pytest.mark.parametrize(
    ("signer", "age_s", "refusal"),
    [
        (None, 0, "not signed"),
        (Pair().signer, 0, "may not give orders"),
        (PAIR.signer, 61, "signed 61 s before"),
        (PAIR.signer, -61, "signed 61 s after"),
        (PAIR.signer, 59, None),
    ],
    ids=["unsigned", "stranger", "old", "early", "sound"],
)
def test_an_order_counts_only_if_it_is_signed_and_fresh(signer, age_s, refusal):
    state = seat_at(SITE_LOG)
    (receipt,) = give(state, Freeze(TICK, issued_ms=(TICK - age_s) * 1000), signer=signer)
    assert refusal in receipt.refusal if refusal else receipt.key_id == PAIR.signer.key_id
    assert ("frozen" in alerts_at(state, TICK)) == (refusal is None)


def test_a_copy_of_a_signed_order_does_nothing_even_after_a_takeover():
    state, resume = seat_at(SITE_LOG), Resume(TICK, issued_ms=TICK * 1000)
    give(state, resume, signer=PAIR.signer)
    give(state, Freeze(TICK, issued_ms=TICK * 1000), signer=PAIR.signer)
    state = taken_over(state)
    give(state, resume, signer=PAIR.signer)
    assert "frozen" in alerts_at(state, TICK)


def test_with_no_keys_orders_steer_a_simulation_and_never_live_data():
    simulated, live = seat_at(SITE_LOG, keys=()), seat_at(SITE_LOG, keys=())
    for state in (simulated, live):
        give(state, Freeze(TICK))
    assert "frozen" in alerts_at(simulated, TICK, Origin.SIMULATED)
    assert "frozen" not in alerts_at(live, TICK)
    assert "only signed orders" in give(live, Freeze(TICK + 1))[0].refusal


def reload(state, tick, setup):
    data = setup if isinstance(setup, bytes) else encode_setup(setup)
    return give(state, Reload(tick, data, issued_ms=TICK * 1000), signer=PAIR.signer)[0].refusal


def trigger_at(state, tick):
    reported(state, tick, Origin.LIVE)
    return state.stage.setup.settings.dimmer.trigger


def with_trigger(trigger):
    return SiteConfig(SITE, Settings().with_overrides([f"dimmer.trigger={trigger}"]))


def test_a_reload_applies_at_its_tick_and_a_bad_one_keeps_what_there_was(host):
    assert reload(host, TICK + 2, with_trigger(0.98)) is None
    assert "damaged" in reload(host, TICK, b"\x01junk")
    assert "cannot change the MSBs" in reload(host, TICK, SiteConfig(load_site("row"), Settings()))
    assert [trigger_at(host, TICK + i) for i in range(3)] == [0.97, 0.97, 0.98]


@pytest.mark.parametrize(("own", "in_force"), [(0.97, 0.98), (0.98, 0.98), (0.99, 0.99)])
def test_a_restart_brings_new_files_into_force_but_never_undoes_a_reload(host, own, in_force):
    reload(host, TICK, with_trigger(0.98))
    trigger_at(host, TICK)
    successor = taken_over(host, with_trigger(own))
    successor.adopt_own_setup()
    assert trigger_at(successor, TICK + 1) == in_force


def test_a_freeze_outlasts_a_restart_on_a_site_of_another_outline():
    state = seat_at(SITE_LOG)
    give(state, Freeze(TICK, issued_ms=TICK * 1000), signer=PAIR.signer)
    successor = taken_over(state, SiteConfig(load_site("row"), Settings()))
    assert "frozen" in {getattr(each, "rule", "") for each in give(successor, Deadline(TICK))}


def test_after_a_takeover_a_total_silence_of_live_data_still_falls_due():
    state = seat_at(SITE_LOG)
    alerts_at(state, TICK)
    successor = taken_over(state)
    assert successor.deadline(100, TICK + 60) is None
    assert successor.deadline(121, TICK + 81) == Deadline(TICK + 78)


def seats_of(host, frame, wall_s=None):
    return [
        each for each in give(host, frame, wall_s or frame.tick) if isinstance(each, JobAssignment)
    ]


def test_seats_go_out_every_five_ticks_and_whenever_a_job_or_a_member_moves():
    host = seat_at(TopicPartition(TOPICS.power.name, 1))
    frames = [power_frame(SITE, 1, TICK + i, Origin.LIVE) for i in range(15)]
    rack = int(SITE.placements[1].rack[0])
    shared = place([(Job("a", 30), rack, 30), (Job("b", 6), rack, 6)])
    frames[7:] = [replace(each, placement=shared) for each in frames[7:]]
    frames[9:] = [replace(each, members=(("n1",), ("n2/0",))) for each in frames[9:]]
    sent = [seats for frame in [*frames, frames[0]] for seats in seats_of(host, frame)]

    # Domain 1 has its turn at 1, 6 and 11.
    assert [seats.tick - TICK for seats in sent] == [0, 1, 6, 7, 9, 11]
    racks = tuple(name for name in SITE.tree.names if name.startswith("rack-2-"))
    assert (sent[0].rack, sent[0].members) == (racks, ((),) * len(racks))
    assert sent[0].job == tuple(f"unknown@{name}" for name in racks)
    assert sent[-1] == JobAssignment(
        TICK + 11, Origin.LIVE, TICK + 36, 1, (racks[0],) * 2, ("a", "b"), (("n1",), ("n2/0",))
    )
    assert TOPICS.route(sent[0]) == ("wattkeep.seats", 1)


def test_a_simulation_and_a_backlog_send_no_seats_and_the_present_does_at_once(host):
    assert seats_of(host, power_frame(SITE, 0, TICK, Origin.SIMULATED)) == []
    assert seats_of(host, power_frame(SITE, 0, TICK, Origin.LIVE), TICK + 25) == []
    assert seats_of(host, power_frame(SITE, 0, TICK + 1, Origin.LIVE), TICK + 25) != []


@pytest.mark.parametrize("origin", [None, Origin.SIMULATED, Origin.LIVE])
def test_a_stray_deadline_does_not_blind_the_site_stage(origin):
    state = seat_at(SITE_LOG)
    if origin:
        alerts_at(state, TICK, origin)
    with pytest.raises(InputError, match="in the future"):
        give(state, Deadline(TICK + 10**7))
    alerts_at(state, TICK + 1, origin or Origin.LIVE)
    assert state.stage.decided == TICK + 1


def test_a_resume_from_a_fast_clock_does_not_undo_a_later_freeze():
    state = seat_at(SITE_LOG)
    alerts_at(state, TICK)
    give(state, Resume(TICK + 30, issued_ms=(TICK + 30) * 1000), TICK, PAIR.signer)
    give(state, Freeze(TICK + 5, issued_ms=(TICK + 5) * 1000), TICK + 5, PAIR.signer)
    assert ["frozen" in alerts_at(state, TICK + i) for i in range(1, 50)].count(True) == 1


def test_deadlines_go_on_after_the_workers_clock_has_been_far_ahead():
    state = seat_at(SITE_LOG)
    alerts_at(state, TICK)
    assert state.deadline(30, TICK + 9000) == Deadline(TICK + 8997)
    assert state.deadline(31, TICK + 31) == Deadline(TICK + 28)
