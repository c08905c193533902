"""Timelines of hand-made NIC frames. The simulator takes no part."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.sites import settings
from wattkeep.core.fabric_stage import FabricStage
from wattkeep.model.errors import InputError
from wattkeep.model.fabric.network import Network, loose_ports
from wattkeep.model.fabric.paths import Purpose, entropy
from wattkeep.model.messages.commands import Maintenance, RerouteCommand
from wattkeep.model.messages.frames import (
    Counter,
    LinkCounts,
    LinkStates,
    NicFrame,
    Origin,
    PathCounts,
)
from wattkeep.model.messages.reports import FabricReport
from wattkeep.model.messages.results import LinkFault, PlaneCapacity, RackCapacity, Repairs, Reroute
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import Tree
from wattkeep.schema.site_config import SiteConfig

UP, DOWN, ADMIN_DOWN = range(3)
# 128 NICs on 8 planes: 4 T0s of 32 NICs, and 32 T1s.
NET = Network("net", 8, 100, ("r1", "r2"), (64, 64), switch_ports=64)
LOOSE = loose_ports(
    "ports", {"host": [f"host/ib{i}" for i in range(4)], "sw": [f"sw/{i}" for i in range(64)]}
)
UPLINK = NET.uplink(2, 1, 5)


def frame(network, tick, states=(), counts=(), paths=(), **chunking):
    link, state = np.array(states, np.int32).reshape(-1, 2).T
    counted, counter, rise = np.array(counts, np.int32).reshape(-1, 3).T
    rows = np.array(paths, np.int64).reshape(-1, 7).T
    return NicFrame(
        tick,
        0,
        Origin.LIVE,
        network.digest,
        LinkStates(link, state.astype(np.uint8)),
        LinkCounts(counted, counter.astype(np.uint8), rise.astype(np.uint32)),
        PathCounts(*rows[:2].astype(np.int32), *rows[2:].astype(np.uint32)),
        **chunking,
    )


def stage_of(network, *overrides):
    return FabricStage(
        SiteConfig(Site("site", Tree(()), networks=(network,)), settings(*overrides)), 0
    )


class Run:
    """Every port is up at tick 0, unless the timeline has its own states there."""

    def __init__(self, timeline, seconds, *overrides, network=NET, orders=()):
        stage = stage_of(network, *overrides)
        timeline = {0: {"states": [(link, UP) for link in range(network.ports)]}} | timeline
        frames = (frame(network, t, **timeline.get(t, {})) for t in range(seconds))
        self.outputs = [o for each in (*orders, *frames) for o in stage.push(each)] + stage.finish()
        self.denied = [command.denied.tolist() for command in self.of(RerouteCommand)]
        latest = {(each.link, each.start): each for each in self.of(LinkFault)}
        self.incidents = [(f.link, f.kind, f.start, f.end) for f in latest.values()]
        self.rules = {(c.rule, c.subject) for r in self.of(FabricReport) for c in r.conditions}

    def of(self, kind):
        return [each for each in self.outputs if isinstance(each, kind)]

    def ticks_denied(self, link):
        return [tick for tick, links in enumerate(self.denied) if link in links]


def all_are(links, state):
    return {"states": [(link, state) for link in links]}


def counted(links, counter, rise=1):
    return {"counts": [(link, counter, rise) for link in links]}


def over_uplink(lost=0, trimmed=0, marked=0):
    """Eight paths from T0 1 through T1 5 of plane 2, to NICs under the other T0s."""
    value = entropy(2, 5, Purpose.DATA, 0)
    return [(32 + i, (64 + 11 * i) % 128, value, 10_000, lost, trimmed, marked) for i in range(8)]


def probe(t0, lost, t1=5):
    return (32 * t0, 32 * t0, entropy(2, t1, Purpose.T1_PROBE, 0), 500, lost, 0, 0)


def test_a_dead_port_is_denied_in_the_same_tick_and_costs_its_nic_an_eighth():
    run = Run({5: all_are([523], DOWN), 20: all_are([523], UP)}, 40)

    assert run.ticks_denied(523) == list(range(5, 29))
    assert run.incidents == [("r2/nic1/plane3", "down", 5, 29)]
    assert [(r.rack, r.capacity[0]) for r in run.of(RackCapacity)] == [
        (("r2",), 7 / 8),
        (("r2",), 1),
    ]
    assert run.of(PlaneCapacity)[1].capacity == pytest.approx([1, 1, 1, 127 / 128, 1, 1, 1, 1])
    assert run.of(RerouteCommand)[5].plane_weight[3] == pytest.approx(127 / 1023)
    assert [(r.tick, r.denied[0]) for r in run.of(Reroute)] == [(5, 1), (29, 0)]


def test_flap_damping_follows_the_published_example():
    # Penalties of 1000, 1723 and 2247 at 3, 10 and 17 s; 2247 halves to 1200 in 13.6 s.
    run = Run({t: counted([4], Counter.DOWNS) for t in (3, 10, 17)}, 40)

    assert run.ticks_denied(4) == list(range(10, 31))


def test_a_link_that_flapped_is_readmitted_and_its_neighbour_that_goes_on_is_not():
    timeline = {t: counted([4, 12] if t < 15 else [12], Counter.DOWNS) for t in range(1, 120, 5)}

    assert Run(timeline, 120).denied[-1] == [12]


def test_a_counter_that_rises_by_two_under_a_steady_state_is_two_flaps():
    (fault, *_) = Run({5: counted([1], Counter.DOWNS, 2)}, 30, network=LOOSE).of(LinkFault)

    assert (fault.link, fault.kind, fault.flaps) == ("host/ib1", "flapping", 2)


def test_a_counter_at_its_maximum_is_saturated_and_not_healthy_nor_denied():
    run = Run({2: counted([4], Counter.SATURATED), 50: counted([4], Counter.RESETS)}, 60)

    assert run.incidents == [("r1/nic0/plane4", "saturated", 2, 50)]
    assert not any(run.denied)


@pytest.mark.parametrize(("network", "ports", "name"), [(NET, 32, "r1/host0"), (LOOSE, 4, "host")])
def test_a_host_whose_ports_all_fall_and_whose_counters_reset_is_one_reboot(network, ports, name):
    back = all_are(range(ports), UP) | counted(range(ports), Counter.RESETS)
    run = Run({10: all_are(range(ports), DOWN), 100: back}, 130, network=network)

    assert run.incidents == [(name, "reboot", 10, 100)]
    assert not any(run.denied)
    assert not run.of(Repairs)


@pytest.mark.parametrize(
    ("network", "ports", "name"),
    [(NET, range(3, 256, 8), "net/plane3/t0-0"), (LOOSE, range(4, 36), "sw")],
)
def test_32_ports_of_a_switch_that_fall_within_seconds_are_one_incident(network, ports, name):
    run = Run({10: all_are(ports[:3], DOWN), 12: all_are(ports[3:], DOWN)}, 30, network=network)

    assert run.incidents == [(name, "switch-down", 10, None)]
    assert run.of(LinkFault)[-1].links == 32
    assert run.rules == {("link-fault", name)}


def test_a_host_with_a_port_that_flaps_but_reads_up_is_not_down():
    run = Run({5: all_are([0, 1, 2], DOWN) | counted([3], Counter.DOWNS, 2)}, 9, network=LOOSE)

    assert [kind for _, kind, _, _ in run.incidents] == ["down", "down", "down", "flapping"]


def test_a_port_down_from_its_first_sample_is_unused_and_one_shut_down_is_an_outage():
    first = {"states": [(link, DOWN if link == 4 else UP) for link in range(68)]}
    run = Run({0: first, 9: all_are([5], ADMIN_DOWN), 30: all_are([5], UP)}, 60, network=LOOSE)

    assert run.incidents == [("sw/1", "down", 9, 30)]


@pytest.mark.parametrize("by_order", [True, False])
def test_a_rolling_update_in_a_maintenance_window_raises_nothing(by_order):
    timeline = {}
    for host in range(4):
        timeline[10 + 20 * host] = all_are(range(32 * host, 32 * host + 32), DOWN)
        timeline[25 + 20 * host] = all_are(range(32 * host, 32 * host + 32), UP)
    timeline[50] = {"states": [*timeline[50]["states"], (1000, DOWN)]}
    window = {"start": "1970-01-01T00:00:05Z", "end": "1970-01-01T00:01:30Z", "match": ["r1/*"]}
    stage = FabricStage(
        SiteConfig(
            Site("site", Tree(()), networks=(NET,)),
            type(settings()).model_validate(
                {"fabric": {"maintenance": [] if by_order else [window]}}
            ),
        ),
        0,
    )
    timeline[0] = all_are(range(NET.ports), UP)
    messages = [Maintenance(0, 0, 5, 90, ("r1/*",))] * by_order
    messages += [frame(NET, t, **timeline.get(t, {})) for t in range(120)]

    outputs = [output for message in messages for output in stage.push(message)]

    assert {each.link for each in outputs if isinstance(each, LinkFault)} == {"r2/nic61/plane0"}


def test_a_lossy_uplink_is_located_by_its_paths_and_returns_only_when_probes_pass():
    timeline = {t: {"paths": over_uplink(lost=100)} for t in range(5, 9)}
    timeline |= {t: {"paths": [probe(1, lost=5)]} for t in range(9, 20)}
    timeline |= {t: {"paths": [probe(1, lost=0)]} for t in range(100, 110)}
    run = Run(timeline, 120)

    assert run.ticks_denied(UPLINK) == list(range(7, 101))
    assert run.incidents == [("net/plane2/t0-1/t1-5", "lossy", 7, 101)]


def test_congestion_and_stray_losses_quarantine_nothing():
    stray = [(1, 40, entropy(0, 1, 0, 0), 100, 1, 0, 0), *over_uplink(lost=1)]
    run = Run(
        {t: {"paths": over_uplink(trimmed=900, marked=5000) + stray} for t in range(1, 60)}, 60
    )

    assert not any(run.denied)
    assert not run.incidents


def test_uplink_flaps_page_no_one_and_are_ranked_for_repair():
    timeline = {t: {"paths": [probe(1, 0), probe(2, 0, t1=9)]} for t in range(1, 400)}
    timeline |= {t: {"paths": [probe(1, 500)]} for t in (10, 100, 200)}
    timeline[50] = {"paths": [probe(2, 500, t1=9)]}
    run = Run(timeline, 400)

    assert not run.rules
    assert run.of(Repairs)[-1].link == ("net/plane2/t0-1/t1-5", "net/plane2/t0-2/t1-9")
    assert run.of(Repairs)[-1].flaps.tolist() == [3, 1]


def test_a_nic_beyond_help_keeps_most_of_its_planes_and_gets_advice_to_swap():
    run = Run({t: counted(range(8), Counter.ERRORS, 999) for t in range(1, 9)}, 9)

    assert run.denied[-1] == [0, 1, 2]
    assert ("swap-node", "r1/host0") in run.rules


def test_no_more_than_the_bound_is_held_out_while_it_is_up():
    run = Run({1: counted(range(0, 1024, 9), Counter.ERRORS, 999)}, 2, "fabric.max_held_out=0.01")

    assert len(run.denied[1]) == 20


def test_with_rerouting_off_a_fault_is_only_reported():
    run = Run({1: all_are([4], DOWN)}, 9, "fabric.reroute=false")

    assert not any(run.denied)
    assert {each.action for each in run.of(LinkFault)} == {"reported"}


TINY = Network("tiny", 4, 200, ("r",), (6,), switch_ports=6, nics_per_host=2)
SOME = st.lists(st.integers(0, TINY.links - 1), max_size=TINY.links, unique=True)


@given(st.lists(st.tuples(SOME, SOME, SOME, SOME), min_size=1, max_size=12))
def test_no_sequence_of_faults_cuts_off_a_nic_that_still_has_a_working_path(steps):
    def reaches(nic, out):
        return any(
            nic * 4 + plane not in out and 24 + (plane * 2 + nic // 3) * 3 + t1 not in out
            for plane in range(4)
            for t1 in range(3)
        )

    stage, down = stage_of(TINY, "fabric.max_held_out=1"), set()
    for tick, (fall, rise, corrupt, flap) in enumerate(steps):
        down = (down | set(fall)) - set(rise)
        states = [(link, DOWN if link in down else UP) for link in range(TINY.links)]
        counts = counted(corrupt, Counter.ERRORS, 999)["counts"]
        counts += counted(flap, Counter.DOWNS, 2)["counts"]
        denied = set(stage.push(frame(TINY, tick, states, counts))[0].denied.tolist())

        assert all(reaches(nic, down | denied) == reaches(nic, down) for nic in range(6))


def test_chunks_are_gathered_and_a_repeated_tick_is_ignored():
    stage = stage_of(NET)
    lossy = [counted([8 * i], Counter.ERRORS, 999) for i in (0, 1)]
    chunks = [frame(NET, 0, **lossy[i], chunk=i, chunks=2) for i in (1, 0)]

    assert stage.push(chunks[0]) == []
    assert stage.push(chunks[1])[0].denied.tolist() == [0, 8]
    assert stage.push(chunks[0]) == stage.push(chunks[1]) == []


@pytest.mark.parametrize(
    "outside",
    [
        all_are([NET.links], DOWN),
        {"paths": [(0, 128, 0, 1, 1, 0, 0)]},
        {"paths": [(0, 1, 9, 1, 1, 0, 0)]},
    ],
)
def test_a_link_or_path_outside_the_network_is_refused(outside):
    with pytest.raises(InputError, match="do not fit"):
        stage_of(NET).push(frame(NET, 0, **outside))
