"""The fabric in the closed loop. `benchmarks/fabric.py` runs a hundred seeds."""

import numpy as np
import pytest

from tests.support.link_runs import LinkRun
from wattkeep_generators.scenario import LinkTrouble


@pytest.mark.parametrize("seed", range(2))
def test_every_fault_is_named_once_and_routed_around_in_time(seed):
    run = LinkRun(seed)

    assert run.score["link_precision"] == run.score["link_recall"] == 1
    assert run.naming() == (14, 14, 14)
    assert max(run.delays_s("link-down")) <= 3
    assert max(run.delays_s("link-loss")) <= 30


def test_rerouting_raises_throughput():
    with_it, without = (LinkRun(0, f"fabric.reroute={on}", duration_s=200) for on in (True, False))

    assert with_it.score["throughput"] > without.score["throughput"]


def test_congestion_alone_quarantines_nothing():
    events = [
        LinkTrouble(event="congestion", where=where, links=20) for where in ("port", "uplink")
    ]
    run = LinkRun(0, events=events, duration_s=60)

    assert (run.first_denied, run.incidents) == ({}, {})


def test_one_dead_port_costs_its_nic_an_eighth_once_the_fall_is_over():
    run = LinkRun(0, events=[LinkTrouble(event="link-down", at=5)], duration_s=30)

    assert set(run.bandwidths[6:]) == {7 / 8}


def test_four_t1_reboots_give_four_incidents_and_stop_no_job():
    reboots = LinkTrouble(event="switch-reboot", where="uplink", links=4, at=10, until=70)
    run = LinkRun(0, events=[reboots], duration_s=100)

    assert run.naming() == (4, 4, 4)
    assert {(each.kind, each.links) for each in run.incidents.values()} == {("switch-down", 14)}
    assert min(run.speeds) > 0.999


def test_a_long_link_between_buildings_is_located():
    fault = LinkTrouble(event="link-loss", where="long", at=2)

    assert LinkRun(0, events=[fault], site="150mw", duration_s=25).naming() == (1, 1, 1)


def test_a_stalled_job_shows_in_the_power_and_a_planned_reboot_raises_nothing():
    reboot = LinkTrouble(event="host-reboot", at=20, until=40, planned=True)
    run = LinkRun(0, events=[reboot], duration_s=60)

    assert np.mean(run.power_w[22:40]) < 0.97 * np.mean(run.power_w[:20])
    assert not run.incidents
    assert not [alert for alert in run.alerts if alert.rule == "link-fault"]
