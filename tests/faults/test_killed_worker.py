import signal

import pytest

from tests.faults.history import assert_history_is_whole
from tests.faults.rig import Rig, overload

pytestmark = pytest.mark.servers


def test_a_worker_killed_in_an_overload_is_replaced_and_nothing_is_lost(
    kafka, influx, receiver, tmp_path
):
    with Rig(tmp_path, kafka, influx, receiver) as rig:
        rig.start(overload(at_s=6, events=[{"event": "link-down", "at": "3s", "until": "20s"}]))
        rig.wait_for_a_cut()
        rig.wait_for(lambda: receiver.posts, "a page")
        rig.run_on(3)
        victim = rig.site_holder()
        (survivor,) = (each for each in rig.workers if each is not victim)
        victim.send(signal.SIGKILL)
        rig.run_on(15)
        takeovers = survivor.metric("wattkeep_takeovers_total")
        assert survivor.metric("wattkeep_command_latency_seconds_count") > 0
        assert survivor.metric("wattkeep_data_age_seconds", reader=f"{kafka.prefix}.site/0") < 20
        run = rig.finish()

    assert takeovers == len(victim.holds) == 2
    assert run["score"]["breaker_trips"] == 0
    assert_history_is_whole(rig)
    assert not rig.dead_letters()
    # A successor with empty windows would have raised the same alerts again, under new ids.
    paged = {
        (p.json["rule"], p.json["subject"], p.json["id"]) for p in receiver.posts if "id" in p.json
    }
    capping = [subject for rule, subject, _ in paged if rule == "capping"]
    assert len(capping) == len(set(capping)) > 0
