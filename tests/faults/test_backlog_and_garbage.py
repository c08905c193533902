import asyncio
import time

import pytest
from msgspec.structs import replace

from tests.faults.rig import GARBAGE, Rig, litter, overload
from tests.servers.deployment import committed, publish, read_raw, write_raw
from tests.services.test_worker import embedded, only
from wattkeep.bus.topics import TopicPartition
from wattkeep.model.messages.results import Alert
from wattkeep.wire.codec import encode

pytestmark = pytest.mark.servers


def test_a_backlog_pages_nobody_a_fresh_overload_does_and_garbage_stops_neither(
    kafka, influx, receiver, tmp_path
):
    with Rig(tmp_path, kafka, influx, receiver) as rig:
        topics, began = rig.topics, time.time()
        # The overload in it begins after a minute, and is over before its end.
        inputs, outputs = embedded("demo", int(began) - 3600)
        publish(kafka, topics, inputs)
        old = {each.id for each in only(Alert, outputs) if each.rule == "capping"}
        worker = rig.add_worker()
        worker.program.wait_for(
            lambda: (
                old <= {row["id"] for row in influx.query("SELECT * FROM alert") if row.get("end")}
            ),
            "the old overload in the history",
        )
        results = len(read_raw(kafka, topics.results))
        worker.program.wait_for(
            lambda: (committed(kafka, "hooks", topics.results) or 0) >= results, "the hooks to read"
        )
        assert old
        assert not read_raw(kafka, topics.commands)
        assert not receiver.posts

        rig.start(overload(at_s=4), workers=0)
        unsigned = replace(rig.cap_commands()[-1], tick=int(began) + 10**6)
        asyncio.run(litter(rig))
        write_raw(kafka, [(topics.commands, encode(unsigned))])
        rig.wait_for(
            lambda: any(post.json.get("rule") == "capping" for post in receiver.posts), "a page"
        )
        # A successor has to find its snapshots under the garbage.
        asyncio.run(litter(rig))
        worker.process.kill()
        successor = rig.add_worker()
        rig.wait_for(lambda: successor.metric("wattkeep_takeovers_total") == 4, "a takeover")
        rig.wait_for(successor.is_ready, "the successor")
        rig.generator.process.terminate()
        rig.generator.process.wait(30)

    run = rig.summary()
    assert (run["refused"], run["stale"] < 20) == (2 * len(GARBAGE) + 1, True)
    assert not old & {post.json.get("id") for post in receiver.posts}
    sources = {dict(each.headers).get("source", b"").decode() for each in rig.dead_letters()}
    for tp in [*topics.stages, TopicPartition(topics.results.name, 0)]:
        assert sum(each.startswith(f"{tp}@") for each in sources) == 2 * len(GARBAGE)
    assert "Traceback" not in worker.output + successor.output
