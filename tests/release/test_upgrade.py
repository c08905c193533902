"""A deployment that runs the release's own code is upgraded, one process at a time."""

import subprocess
import sys
import time

import pytest

from tests.faults.live_rig import LEASE_S, LiveRig
from tests.release.checkout import release_environment
from tests.servers.deployment import read_raw
from tests.servers.programs import wait_for

pytestmark = pytest.mark.servers
ORDERS = ("frozen", "curtailment")


def test_a_freeze_and_a_curtailment_survive_and_no_gap_passes_a_lease(kafka, tmp_path):
    (unpacked := tmp_path / "release").mkdir()
    old = release_environment(unpacked)
    where = [sys.executable, "-c", "import wattkeep; print(wattkeep.__file__)"]
    assert str(unpacked) in subprocess.check_output(where, env=old, text=True)

    def upgrade(process, command, env=None):
        process.process.terminate()
        assert process.process.wait(30) == 0, process.output
        new = rig.add(command, env=env)
        rig.run_on(6)
        assert {rule: rig.open_alerts().get(rule) for rule in ORDERS} == before
        return new

    # The release wants a number here.
    with LiveRig(tmp_path, kafka.model_copy(update={"replication": 1})) as rig:
        rig.configure(settings={"alerts": {"resolve_s": 1}})
        rig.start(workers=2, env=old)
        rig.control("freeze", env=old)
        rig.control("curtail", "--to", "120kW", "--duration", "1h", "--ramp", "1MW/min", env=old)
        wait_for(lambda: all(map(rig.notices, ORDERS)), "both orders to be told")
        rig.run_on(3)
        before, began = {rule: rig.open_alerts()[rule] for rule in ORDERS}, time.time()

        # The first worker is also rolled back, and then meets snapshots that it cannot read.
        upgrade(upgrade(upgrade(rig.workers[0], "worker"), "worker", old), "worker")
        upgrade(rig.gateway, "gateway")
        upgrade(rig.workers[1], "worker")
        assert rig.leases_lost() == 0
        rig.agent = upgrade(rig.agent, "agent")

        rig.agent.program.wait_for_output("4 of 4 GPUs hold a lease")
        assert rig.longest_gap_s(began) < LEASE_S
        assert {each.limit_w[0] for each in rig.site_totals() if each.tick > began} == {120e3}
        assert rig.site_totals()[-1].coverage[0] == 1
        # An old worker that records meanwhile cannot know the result that lists an order.
        refused = (dict(each.headers) for each in read_raw(kafka, rig.topics.dead_letters))
        assert [each for each in refused if b"value 'curtailment'" not in each["reason"]] == []
        rig.control("resume")
        rig.control("curtail", "--end")
        wait_for(lambda: not rig.open_alerts().keys() & ORDERS, "both orders to end")
        wait_for(lambda: rig.notices("frozen")[-1]["status"] == "resolved", "the end to be told")
    assert len({each["id"] for each in rig.notices("frozen")}) == 1
    rig.assert_no_tracebacks()
