import numpy as np
import pytest

from tests.faults.history import assert_history_is_whole
from tests.faults.rig import SITE, Rig, overload
from tests.servers.deployment import read_messages
from tests.servers.kafka import Broker
from wattkeep.schema.deployment.file import KafkaConfig

pytestmark = pytest.mark.servers


def test_hosts_fall_back_while_the_broker_is_down_and_all_resumes_by_itself(influx, tmp_path):
    with (
        Broker(tmp_path) as broker,
        Rig(tmp_path, KafkaConfig(bootstrap=broker.address), influx) as rig,
    ):
        # The overload begins when nobody can answer it.
        rig.start(overload(at_s=8))
        last = rig.cap_commands()[-1]
        broker.kill()
        holder = rig.site_holder()
        rig.wait_for(lambda: "do not answer" in holder.get("/readyz")[1], "it to be unready")
        assert holder.get("/healthz")[0] == 200
        # By then the worker has given up its connections, ten seconds after the lease's end.
        rig.wait_for(
            lambda: holder.metric("wattkeep_outages_total", part="control"), "it to give up"
        )
        broker.start()
        rig.wait_until_shared()
        rig.run_on(10)
        assert len(rig.alive) == 2
        run = rig.finish()
        ticks = [each.tick for each in rig.cap_commands()]
        frames = read_messages(rig.kafka, rig.topics.power)

    applied_w = {frame.tick: frame.gpus.applied_w.max() for frame in frames}
    assert np.diff(sorted(ticks)).max() > 10
    assert applied_w[last.tick] > last.fallback_w.max()
    assert min(applied_w.values()) <= last.fallback_w.max() < SITE.platform.max_cap
    assert (run["score"]["breaker_trips"], run["lost_ticks"]) == (0, 0)
    assert_history_is_whole(rig)
