"""`wattkeep control` against a running deployment."""

import json
import signal

import pytest

from tests.faults.history import assert_history_is_whole
from tests.faults.rig import Rig, overload
from tests.servers.deployment import write_deployment
from tests.support.keys import Pair
from tests.support.outside import wattkeep
from wattkeep.model.messages.results import Alert, LinkFault, PowerRows

pytestmark = pytest.mark.servers


def test_orders_and_a_reload_are_signed_obeyed_and_outlast_a_restart(kafka, influx, tmp_path):
    def control(*arguments, config=None, code=0):
        done = wattkeep("control", *arguments, "--config", config or rig.config, cwd=tmp_path)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    def standing():
        alerts = {each.id: each for each in rig.results(Alert)}.values()
        return {each.rule: each.id for each in alerts if each.end is None}

    def site_limits_w():
        rows = [each for each in rig.results(PowerRows) if each.level[0] == "site"]
        return {each.tick: float(each.limit_w[0]) for each in rows}

    (tmp_path / "stranger.key").write_bytes(Pair().private)
    (tmp_path / "bare").mkdir()
    with Rig(tmp_path, kafka, influx, snapshot_s=3600) as rig:
        bare = write_deployment(tmp_path / "bare", rig.kafka, site="hall")
        fault = {"event": "link-down", "at": "20s"}
        rig.start(overload(at_s=3000, events=[fault]), workers=1)
        assert "expected from" in control("maintenance", "*", "--duration", "1h")
        assert "the order is not signed" in control("freeze", config=bare, code=1)
        assert "may not give orders" in control("freeze", "--key", "stranger.key", code=1)
        assert "frozen" not in standing()
        assert f"Caps are frozen (signed by key {rig.pair.signer.key_id})" in control("freeze")
        control("curtail", "--to", "5MW", "--duration", "1h", "--ramp", "30MW/min")
        assert "Nothing was reloaded" in control("reload", "--set", "lease.lease_s=1h", code=2)
        assert "cannot change the MSBs" in control("reload", "--site", "row", code=2)
        reloaded = json.loads(control("reload", "--set", "alerts.resolve_s=1s", "--json"))
        assert len(reloaded["taken_by"]) == len(rig.topics.stages)
        rig.wait_for(lambda: {"frozen", "curtailment"} <= standing().keys(), "both orders")
        before = standing()

        rig.workers[0].send(signal.SIGKILL)
        successor = rig.add_worker()
        rig.run_on(12)
        assert {rule: standing().get(rule) for rule in ("frozen", "curtailment")} == {
            rule: before[rule] for rule in ("frozen", "curtailment")
        }
        assert max(site_limits_w().items())[1] == 5e6
        assert "with which a reload replaced this worker's" in successor.output
        control("resume")
        control("curtail", "--end")
        rig.wait_for(lambda: not {"frozen", "curtailment"} & standing().keys(), "both to end")
        rig.finish()

    (thaw,) = {(a.tick, a.end) for a in rig.results(Alert) if a.rule == "frozen" and a.end}
    assert thaw[0] - thaw[1] == 1
    assert {each.action for each in rig.results(LinkFault)} == set()
    assert min(each.cap_w.min() for each in rig.cap_commands()) < rig.cap_commands()[0].cap_w.min()
    assert_history_is_whole(rig)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["curtail"], "--to: a curtailment needs a power"),
        (["curtail", "--to", "5MW"], "say when it ends"),
        (["curtail", "--to", "5MW", "--end"], "give it alone"),
        (["curtail", "--to", "5MW", "--duration", "1h", "--ramp", "1MW"], "like 5MW/min"),
        (["curtail", "--to", "5MW", "--until", "2027-01-15T08:00"], "has no zone"),
        (["maintenance", "x", "--at", "soon", "--duration", "1h"], "is not a time"),
        (["freeze", "--key", "missing.key"], "no such file"),
    ],
)
def test_a_bad_order_is_refused_before_any_broker_is_asked(arguments, message, tmp_path):
    done = wattkeep("control", *arguments, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
