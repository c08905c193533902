"""When a command is overdue. The worker's own clock begins at 0, and a lease is 20 s."""

from tests.support.agents import command
from tests.support.messages import TICK
from wattkeep.model.messages.frames import Origin
from wattkeep.services.worker.command_watch import CommandGap


def first_overdue_s(gap):
    return next((now for now in range(600) if gap.is_overdue(now)), None)


def hear(gap, now, origin=Origin.LIVE, tick=None, **options):
    gap.hear_command(
        command(TICK + (tick or now), {"a": 500}, origin=origin, **options), now, TICK + now
    )


def test_a_live_deployment_is_overdue_half_a_lease_after_its_start_or_its_last_command():
    gap = CommandGap(20, Origin.LIVE, 0, TICK)
    assert first_overdue_s(gap) == 11
    hear(gap, 30)
    assert first_overdue_s(gap) == 41
    hear(gap, 50, lease_s=60)
    assert first_overdue_s(gap) == 81


def test_a_command_that_no_host_would_obey_does_not_count():
    gap = CommandGap(20, Origin.LIVE, 0, TICK)
    hear(gap, 30, tick=5)
    hear(gap, 30, Origin.SIMULATED)
    assert first_overdue_s(gap) == 11


def test_a_new_deployment_expects_commands_from_its_first_frames():
    gap = CommandGap(20, None, 0, TICK)
    assert first_overdue_s(gap) is None
    gap.hear_frames(Origin.LIVE, 100, TICK + 100)
    assert first_overdue_s(gap) == 111


def test_a_simulation_that_has_ended_is_not_overdue_until_it_begins_again():
    gap = CommandGap(20, Origin.SIMULATED, 0, TICK)
    gap.hear_frames(Origin.SIMULATED, 1, TICK + 1)
    hear(gap, 20, Origin.SIMULATED)
    assert first_overdue_s(gap) is None
    gap.hear_frames(Origin.SIMULATED, 200, TICK + 200)
    assert first_overdue_s(gap) == 211
