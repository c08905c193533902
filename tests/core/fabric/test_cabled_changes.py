"""A fabric of cables through reloads, restarts, reboots, and switches that have no hosts."""

import numpy as np
import pytest

from tests.support.cabled import Fabric, cabling_of
from tests.support.sites import settings
from wattkeep.core.fabric.heard_ports import HeardPortWatch
from wattkeep.core.fabric_stage import FabricStage
from wattkeep.model.fabric.cabled_network import cabled_network
from wattkeep.model.fabric.cabling import Cable, End, build_cabling
from wattkeep.model.messages.frames import HeardPorts, LinkStates, Origin, PortState
from wattkeep.model.messages.results import RackCapacity
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import Tree
from wattkeep.schema.site_config import SiteConfig

UP, DOWN = int(PortState.UP), int(PortState.DOWN)


def capacities(fabric):
    return {k: v for x in fabric.of(RackCapacity) for k, v in zip(x.rack, x.capacity, strict=True)}


def test_turning_reroute_off_puts_every_cable_back():
    fabric = Fabric(cabling_of(4, 2))
    assert fabric.step(5, downs={"leaf0/11": 3})
    site = fabric.stage.setup.site
    fabric.stage.pending_config = fabric.tick, SiteConfig(site, settings("fabric.reroute=false"))

    assert fabric.step(1) == []


def test_capacity_follows_a_host_to_another_rack():
    fabric = Fabric(cabling_of(4, 2))
    fabric.step(5, {"leaf0/11": DOWN})
    network = cabled_network("fabric", fabric.network.cabling, {"gpu0": "new", "gpu1": "r0"})
    site = Site("site", Tree(()), networks=(network,))
    fabric.stage.pending_config = fabric.tick, SiteConfig(site, settings())
    fabric.step(1)

    assert capacities(fabric) == {"new": 0.5, "r0": 1}


def test_a_pod_with_no_hosts_lies_beside_the_others_and_not_above_them():
    pairs = [(f"gpu{pod}{n}", f"leaf{pod}{n}") for pod in "ab" for n in "01"]
    pairs += [(f"leaf{pod}{n}", f"spine{pod}{m}") for pod in "abc" for n in "012" for m in "01"]
    pairs += [(f"spine{pod}{m}", f"core{m}") for pod in "abc" for m in "01"]
    cables = [Cable(End(a, b), End(b, a), 400) for a, b in pairs]
    cabling = build_cabling({b: 0 for _, b in pairs} | {a: 0 for a, _ in pairs[4:]}, cables)

    assert {(name[:4], tier) for name, tier in cabling.tier.items()} == {
        ("leaf", 0),
        ("spin", 1),
        ("core", 2),
    }


@pytest.mark.parametrize("rails", [1, 4])
def test_reboots_cost_a_host_nothing_but_the_rail_that_was_dead(rails):
    fabric = Fabric(cabling_of(40, 2, rails))
    ends = [2 * link + 1 for link in fabric.network.links_of("gpu0")]
    if rails > 1:
        fabric.step(100, {ends.pop(): DOWN})
    for _ in range(3):
        fabric.step(100, dict.fromkeys(ends, DOWN))
        denied = fabric.step(150, dict.fromkeys(ends, UP))

    assert (denied, capacities(fabric)["r0"]) == ([], len(ends) / rails)


def test_after_a_restart_a_dead_switchs_last_word_does_not_pass_for_a_path():
    fabric = Fabric(cabling_of(4, 2))
    fabric.stage, dead = FabricStage(fabric.stage.setup, 0), fabric.network.links_of("spine1")
    for end in range(fabric.network.reported):
        fabric.step(1, {end: DOWN if end // 2 in dead and end % 2 == 0 else UP})

    assert fabric.step(5, downs={"leaf0/11": 3}) == []


def test_a_cable_that_stays_down_after_its_switch_is_back_is_its_own_incident():
    fabric = Fabric(cabling_of(4, 2))
    ends = [2 * link for link in fabric.network.links_of("spine1")]
    fabric.step(100, dict.fromkeys(ends, DOWN))
    fabric.step(100, dict.fromkeys(ends[1:], UP))

    assert [(each.link, each.end is None) for each in fabric.incidents] == [
        ("spine1", False),
        ("leaf0/12:spine1/1", True),
    ]


def test_a_port_that_is_down_alerts_for_as_long_as_it_is_heard():
    watch = HeardPortWatch(SiteConfig(Site("site", Tree(())), settings()))
    alerting = []
    for tick in range(1, 2000):
        states = LinkStates(np.zeros(1, np.int32), np.array([UP if tick == 1 else DOWN], np.uint8))
        is_heard = tick < 1200 and tick % 60 == 1
        watch.step(tick, Origin.LIVE, HeardPorts(("a",), ("a/1",), states) if is_heard else None)
        alerting += [tick] if watch.conditions else []

    assert alerting == [*range(alerting[0], 1141 + 600)] and alerting[0] < 70


def test_a_cable_that_is_down_when_first_heard_is_a_fault_and_no_flap():
    fabric = Fabric(cabling_of(4, 2))
    fabric.stage = FabricStage(fabric.stage.setup, 0)
    fabric.step(20, {"leaf0/11": DOWN})

    assert [(x.link, x.kind, x.flaps) for x in fabric.incidents] == [
        ("leaf0/11:spine0/1", "down", 0)
    ]
    assert capacities(fabric) == {"r0": 0.5}
