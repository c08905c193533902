"""Timelines. The agent's clock begins at 0, and has nothing to do with ticks."""

import pytest

from tests.support.agents import FALLBACK_W, command, saved_site, seats
from wattkeep.agent.scope import site_hosts
from wattkeep.agent.targets import Target, Targets
from wattkeep.schema.settings import Settings

TICK = 1_800_000_000


class Timeline:
    def __init__(self, site):
        self.hosts = site_hosts(site)
        self.targets = Targets(site, self.hosts.values(), Settings(), 0)

    def assign(self, now, **members):
        self.targets.assign(seats(TICK + now, members), 20, now)

    def obey(self, now, floor_w=0, **caps_w):
        self.targets.obey(command(TICK + now, caps_w, floor_w), 20, now)

    def at(self, now, host="gpu01", index=0):
        return self.targets.target(self.hosts[host], index, now)

    def safe(self):
        return self.targets.safe(self.hosts["gpu01"], 0)


@pytest.fixture
def line(tmp_path):
    return Timeline(saved_site(tmp_path))


def test_an_agent_that_hears_nothing_waits_one_lease_and_falls_back(line):
    assert line.at(20) == Target(700, 0, commanded=False)
    assert line.at(30) == line.safe() == Target(FALLBACK_W, 0, commanded=False)


@pytest.mark.parametrize(("cap_w", "safe_w"), [(680, FALLBACK_W), (400, 400)])
def test_a_lapsed_lease_ends_at_the_lower_of_cap_and_fallback_with_no_floor(line, cap_w, safe_w):
    line.assign(5, a=())
    line.obey(5, floor_w=300, a=cap_w)

    assert line.at(24.9) == Target(cap_w, 300, commanded=True)
    assert line.at(25) == Target(cap_w, 300, commanded=False)
    assert line.at(35) == line.safe() == Target(safe_w, 0, commanded=False)


def test_a_gpu_takes_its_own_jobs_cap_or_the_lowest_of_its_rack_if_unsure(line):
    line.assign(1, a=("gpu01", "gpu02/1"), b=("gpu02/0",), c=())
    line.obey(1, a=600, b=500, c=400, elsewhere=300)

    gpus = [("gpu01", 3), ("gpu02", 1), ("gpu02", 0), ("gpu02", 2), ("gpu03", 0)]
    assert [line.at(2, *gpu).limit_w for gpu in gpus] == [600, 600, 500, 400, 400]


def test_seats_and_commands_may_come_in_either_order(line):
    line.obey(1, a=600)
    assert not line.at(1).commanded
    line.assign(2, a=())
    assert line.at(2) == Target(600, 0, commanded=True)


def test_a_new_job_raises_nothing_until_a_command_names_it_and_others_keep_their_caps(line):
    line.assign(1, a=("gpu01",), b=("gpu02",))
    line.obey(1, a=400, b=450)
    line.assign(2, b=("gpu02",), c=("gpu01",))

    assert not line.at(2).commanded
    assert line.at(2, "gpu02") == Target(450, 0, commanded=True)
    line.obey(3, b=450, c=650)
    assert line.at(3) == Target(650, 0, commanded=True)


def test_commands_without_seats_do_not_keep_a_lease_alive(line):
    line.assign(0, a=())
    for now in range(50):
        line.obey(now, a=700)
        assert line.at(now).commanded == (now < 20)

    assert line.at(49).limit_w == FALLBACK_W
    line.assign(50, a=())
    assert line.at(50) == Target(700, 0, commanded=True)
