import msgspec
import numpy as np

from wattkeep.agent.leases import Leases
from wattkeep.model.messages.commands import CapCommand, Staging
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.settings.power import LeaseSettings

JOBS = ("a", "b", "c")


def leases():
    return Leases(JOBS, np.full(3, 1200.0), np.full(3, 960.0), 0, LeaseSettings())


def command(tick, caps_w):
    cap_w, floor_w, fallback_w = np.array([caps_w, [0] * 3, [950] * 3], np.int32)
    return CapCommand(tick, Origin.LIVE, tick + 20, JOBS, cap_w, floor_w, fallback_w)


def test_the_highest_tick_wins_and_a_tie_takes_the_lower_cap():
    held = leases()
    for each in (command(5, [900, 1100, 1000]), command(4, [200] * 3), command(5, [1000] * 3)):
        held.accept(each, 6)

    assert held.caps(6).tolist() == [900, 1000, 1000]


def test_a_lapsed_command_is_refused():
    held = leases()
    held.accept(command(20, [1200] * 3), 20)

    assert not held.accept(command(5, [200] * 3), 25)
    assert held.caps(25).tolist() == [1200] * 3


def test_after_the_lease_jobs_ramp_at_different_times_and_never_upwards():
    held = leases()
    held.accept(command(0, [1200, 1200, 700]), 0)

    caps_w = np.array([held.caps(now) for now in range(20, 31)])

    assert caps_w[0].tolist() == [1200, 1200, 700]
    assert caps_w[-1].tolist() == [950, 950, 700]
    assert caps_w[5, 0] != caps_w[5, 1]
    assert np.diff(caps_w, axis=0).min() >= -50.001


def test_a_floor_is_never_above_the_cap_and_ramps_away_with_the_lease():
    held = leases()
    floors = {"floor_w": np.array([800, 800, 0], np.int32)}
    held.accept(msgspec.structs.replace(command(0, [1200, 600, 1200]), **floors), 0)

    assert held.floors(20).tolist() == [800, 600, 0]
    assert held.floors(30).tolist() == [0, 0, 0]


def test_a_new_job_starts_as_the_newest_command_says():
    held = leases()
    held.accept(msgspec.structs.replace(command(3, [1200] * 3), staging=Staging(300, 250, 0, 1)), 3)
    held.accept(command(2, [1200] * 3), 3)
    held.admit(np.array([True, False, False]))

    assert (held.caps(4).tolist(), held.floors(4).tolist()) == ([300, 1200, 1200], [250, 0, 0])


def test_a_job_that_starts_with_no_controller_starts_at_the_fallback():
    held = leases()
    held.admit(np.array([True, False, False]))

    assert held.caps(500)[0] == 960
