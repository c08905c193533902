"""Timelines on a fabric of cables, and flaps that are far apart on any network."""

from itertools import groupby

import pytest

from benchmarks import cabled_faults
from tests.core.fabric.test_fabric_stage import DOWN, LOOSE, NET, UP, Run, all_are, counted
from tests.support.cabled import Fabric, cabling_of
from wattkeep.core.fabric_stage import FabricStage
from wattkeep.model.messages.commands import RerouteCommand
from wattkeep.model.messages.frames import Counter
from wattkeep.model.messages.reports import FabricReport
from wattkeep.model.messages.results import LinkFault, RackCapacity, Repairs
from wattkeep.wire.snapshots import open_snapshot, pack_snapshot, seal_snapshot

UPLINK, NEAR, FAR = "leaf0/11:spine0/1", "leaf0/11", "spine0/1"


def stretches(flags):
    return [len(list(own)) for flag, own in groupby(flags) if flag]


@pytest.mark.parametrize("network", [LOOSE, NET], ids=["loose", "planes"])
@pytest.mark.parametrize("period_s", [40, 600, 7200])
@pytest.mark.parametrize("seen_by", ["state", "downs", "transitions"])
def test_flaps_far_apart_are_one_incident(network, period_s, seen_by):
    drops = range(10, 3 * period_s + 20, period_s)
    timeline = {t: counted([1], Counter.DOWNS) for t in drops}
    if seen_by == "state":
        timeline = {t + s: all_are([1], x) for t in drops for s, x in ((0, DOWN), (5, UP))}
    elif seen_by == "transitions":
        timeline = {0: {}} | {t: counted([1], Counter.TRANSITIONS, 2) for t in drops}

    run = Run(timeline, drops[-1] + 30, network=network)

    assert run.incidents == [(network.link_name(1), "flapping", 10, None)]
    assert len(stretches(bool(each.conditions) for each in run.of(FabricReport))) <= 2
    assert run.of(Repairs)[-1].incidents.tolist() == [1]


def test_a_link_that_relapses_waits_twice_as_long_each_time():
    run = Run(
        {t + s: all_are([1], x) for t in range(10, 2000, 500) for s, x in ((0, DOWN), (1, UP))},
        2000,
    )

    # Each is after the 10 s for which any link must be clean.
    assert stretches(1 in each for each in run.denied) == [10, 29, 49, 89]
    assert run.of(LinkFault)[-1].flaps == 4


def test_one_outage_that_both_ends_tell_of_at_their_own_times_is_one_down():
    fabric = Fabric(cabling_of(4, 2))
    fabric.step(2, downs={FAR: 1})
    fabric.step(3, {NEAR: DOWN}, downs={NEAR: 1})
    fabric.step(60, {FAR: DOWN})
    fabric.step(4, {NEAR: UP}, errors={NEAR: 5000})

    assert fabric.step(200, {FAR: UP}) == []
    assert [(x.link, x.kind) for x in fabric.incidents if x.end > x.start] == [(UPLINK, "down")]
    assert [(x.rack, x.capacity.tolist()) for x in fabric.of(RackCapacity)] == [
        (("r0",), [0.5]),
        (("r0",), [1]),
    ]


def test_a_lossy_cable_goes_out_returns_on_probation_and_relapses_for_longer():
    fabric = Fabric(cabling_of(4, 2))
    (link,) = fabric.network.links_of(UPLINK)
    assert [fabric.step(15, errors={FAR: 500}) for _ in range(3)] == [[], [], [link]]
    for _ in range(2):
        fabric.step(1, {NEAR: 2, FAR: DOWN}, downs={FAR: 1})
        while fabric.step(1):
            pass
        fabric.step(60, {NEAR: UP, FAR: UP}, errors={NEAR: 900})
        assert [each.end for each in fabric.incidents] == [None]
        assert fabric.step(15, errors={FAR: 500}) == [link]

    assert stretches(len(each.denied) for each in fabric.of(RerouteCommand))[:2] == [315, 615]
    fabric.step(2000)
    assert [(x.kind, x.action, x.end is None) for x in fabric.incidents] == [
        ("lossy", "denied", False)
    ]


def test_a_cable_that_is_out_is_put_back_when_it_becomes_the_last_path():
    fabric = Fabric(cabling_of(4, 2))
    assert fabric.step(5, downs={NEAR: 3}) == fabric.step(5, {NEAR: 2}) != []

    assert fabric.step(1, {"leaf0/12": DOWN}) == []


@pytest.mark.parametrize("node", ["gpu0", "spine1"])
def test_reboots_are_the_nodes_own_incidents_and_take_nothing_out(node):
    fabric = Fabric(cabling_of(4, 2, rails=2))
    ends = [2 * link for link in fabric.network.links_of(node)]
    for _ in range(4):
        fabric.step(100, dict.fromkeys(ends, DOWN))
        fabric.step(500, dict.fromkeys(ends, UP))

    assert [each.link for each in fabric.incidents] == [node] * 4
    assert not any(len(each.denied) for each in fabric.of(RerouteCommand))


def test_an_operator_who_switches_a_port_off_and_on_brings_no_relapse():
    fabric = Fabric(cabling_of(4, 2))
    for _ in range(4):
        fabric.step(100, {NEAR: 2, FAR: DOWN})
        fabric.step(100, {NEAR: UP, FAR: UP})

    assert [each.kind for each in fabric.incidents] == ["down"] * 4
    assert not any(len(each.denied) for each in fabric.of(RerouteCommand))


def test_a_stage_that_is_restored_on_its_stored_site_keeps_a_cable_out():
    fabric = Fabric(cabling_of(4, 2))
    denied = fabric.step(5, downs={NEAR: 3})

    setup, state = open_snapshot(
        seal_snapshot(pack_snapshot(fabric.stage.setup, fabric.stage.snapshot()))
    )
    fabric.stage = FabricStage(setup, 0)
    fabric.stage.restore(state)

    assert (fabric.step(280), fabric.step(20)) == (denied, []) != ([], [])


def test_faults_are_told_from_noise_on_an_irregular_fabric():
    found = cabled_faults.run(seed=1, duration_s=86_400)

    assert found["faults"] > 5 and found["isolations"] > 0
    assert (found["wrong"], found["missed"], found["false_isolations"]) == (0, 0, 0)
