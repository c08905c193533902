import signal

import pytest

from tests.faults.history import assert_history_is_whole
from tests.faults.rig import Rig, overload
from tests.servers.deployment import committed, read_raw
from tests.servers.influx import InfluxNode

pytestmark = pytest.mark.servers


def test_influxdb_down_then_slow_delays_no_command_and_loses_no_point(kafka, tmp_path):
    with InfluxNode(tmp_path) as node, Rig(tmp_path, kafka, node.database("history")) as rig:
        rig.start(overload(at_s=5), workers=1)
        (worker,) = rig.workers

        def history(name):
            return worker.metric(f"wattkeep_{name}", reader="history") or 0

        def held_once_behind_by(more):
            lag = history("lag_records") + more
            rig.wait_for(lambda: history("lag_records") >= lag, "results to wait in Kafka")
            return history("sink_waiting"), committed(kafka, "history", rig.topics.results)

        rig.wait_for(lambda: rig.influx.query("SELECT * FROM power"), "the first points")
        node.kill()
        rig.wait_for(lambda: "trying again" in worker.output, "a write to fail")
        rig.run_on(3)
        first, decided = held_once_behind_by(5), rig.decided()
        # While the results pile up, the worker holds no more points, and its offset stands still.
        assert held_once_behind_by(25) == first
        assert first[0] > 0
        assert rig.decided() > decided
        # What it holds is lost with it, and must come again.
        worker.send(signal.SIGTERM)
        assert worker.process.wait(30) == 0
        stopped = rig.decided()
        worker = rig.add_worker()
        rig.wait_for(lambda: rig.decided() > stopped, "a command while InfluxDB is still down")
        restarted = rig.decided()
        node.start()
        for _ in range(3):
            node.pause()
            rig.run_on(3)
            node.resume()
            rig.wait_for(node.server.answers, "InfluxDB to answer")
        assert worker.metric("wattkeep_dropped_total", reason="sink_full") == 0
        rig.finish()
        assert_history_is_whole(rig)

    ticks = [each.tick for each in rig.cap_commands()]
    for first, last in ((ticks[0], stopped), (restarted, ticks[-1])):
        assert set(ticks) >= set(range(first, last + 1))
    assert committed(kafka, "history", rig.topics.results) == len(
        read_raw(kafka, rig.topics.results)
    )
