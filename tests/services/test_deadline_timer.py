from types import SimpleNamespace

import pytest

from tests.support.messages import TICK
from wattkeep.model.messages.frames import Origin
from wattkeep.services.worker.deadline_timer import DeadlineTimer


def deadlines(reports, until_s, behind_s=0, origin=Origin.LIVE, domains=2):
    """Play (second, domain, tick) reports to a pacer, and give {second: tick} of its deadlines.

    Ticks count from TICK. At second 0 the wall clock is `behind_s` past the end of tick 0.
    """
    timer, newest, decided, written = DeadlineTimer(2, 20), [-1] * domains, None, {}
    for now in range(until_s + 1):
        for _, domain, tick in (report for report in reports if report[0] == now):
            timer.hear(SimpleNamespace(tick=TICK + tick, domain=domain, origin=origin), now)
            newest[domain] = tick
        decided = max(min(newest), *written.values(), -1) + TICK
        if deadline := timer.due(decided, now, TICK + 1 + behind_s + now):
            written[now] = deadline.tick - TICK
    return written


def steady(domain, seconds, per_second=1, late_s=0):
    return [(tick // per_second + late_s, domain, tick) for tick in range(seconds * per_second)]


def test_nothing_is_due_before_the_first_report():
    assert deadlines([], 60) == {}


def test_nothing_is_due_while_every_domain_reports_within_the_grace():
    assert deadlines(steady(0, 10) + steady(1, 10, late_s=1), 10) == {}


def test_a_silent_domain_delays_each_tick_by_the_grace():
    assert deadlines(steady(0, 7) + steady(1, 2), 6) == {4: 2, 5: 3, 6: 4}


def test_a_live_domain_that_is_always_late_does_not_hold_the_site():
    assert deadlines(steady(0, 8) + steady(1, 8, late_s=5), 7) == {s: s - 2 for s in range(2, 8)}


def test_a_backlog_waits_for_a_partition_that_is_catching_up():
    assert deadlines(steady(0, 2, 500) + steady(1, 10, 100), 9, behind_s=5000) == {}


@pytest.mark.parametrize("heard_before", [0, 4])
def test_a_backlog_waits_for_a_partition_while_the_worker_is_busy_with_another(heard_before):
    slow = steady(1, 1, heard_before) + steady(1, 3, 100, late_s=12)[heard_before:]
    assert deadlines(steady(0, 15, 20) + slow, 14, behind_s=5000) == {}


@pytest.mark.parametrize("heard_before", [0, 4])
def test_a_backlog_gives_up_on_a_silent_domain_after_a_lease(heard_before):
    reports = steady(0, 30, 20) + steady(1, 1, heard_before)
    assert deadlines(reports, 21, behind_s=5000) == {20: 379, 21: 399}


def test_a_backlog_waits_for_no_domain_once_another_has_reached_the_present():
    assert deadlines(steady(0, 3, 100) + steady(1, 1), 4, behind_s=299) == {4: 299}


def test_a_fast_simulation_with_a_silent_domain_is_paced_by_its_own_ticks():
    assert deadlines(steady(0, 5, 50), 4, origin=Origin.SIMULATED) == {2: 49, 3: 99, 4: 149}


def test_total_silence_is_decided_a_tick_a_second():
    assert deadlines(steady(0, 1) + steady(1, 1), 5) == {3: 1, 4: 2, 5: 3}


def test_silence_after_a_fast_simulation_does_not_run_further_ahead_of_the_clock():
    assert deadlines(steady(0, 1, 300) + steady(1, 1, 300), 60, origin=Origin.SIMULATED) == {}


def test_live_data_that_ended_long_ago_is_brought_up_to_the_clock_after_a_lease():
    reports = steady(0, 1) + steady(1, 1)
    live = deadlines(reports, 20, behind_s=3600)
    assert (live[19], live[20]) == (17, 3618)
    assert deadlines(reports, 20, behind_s=3600, origin=Origin.REPLAYED)[20] == 18
