import asyncio
import signal

import numpy as np
import pytest

from tests.faults.history import assert_history_is_whole
from tests.faults.rig import Rig, overload
from tests.servers.deployment import read_raw
from wattkeep.agent.leases import Leases
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.publisher import open_publisher
from wattkeep.model.messages.commands import CapCommand
from wattkeep.schema.settings import Settings
from wattkeep.wire.codec import decode

pytestmark = pytest.mark.servers


async def send_as_worker(rig, command):
    async with open_publisher(KafkaBus(rig.kafka), rig.topics, rig.pair.signer) as publisher:
        await publisher.publish([command])


def test_hosts_apply_nothing_stale_from_a_worker_that_wakes_after_it_was_replaced(
    kafka, influx, tmp_path
):
    with Rig(tmp_path, kafka, influx) as rig:
        rig.start(overload(at_s=3))
        sleeper = rig.site_holder()
        sleeper.send(signal.SIGSTOP)
        uncapped = rig.cap_commands()[-1]
        rig.wait_for_a_cut()
        rig.run_on(0)
        woken_at = len(read_raw(kafka, rig.topics.commands))
        sleeper.send(signal.SIGCONT)
        # The worst that it could still have had in its socket.
        asyncio.run(send_as_worker(rig, uncapped))
        rig.wait_for(lambda: "stood still" in sleeper.output, "it to notice")
        rig.wait_until_shared()
        rig.run_on(8)
        run = rig.finish()

    records = [(each, decode(each.value)) for each in read_raw(kafka, rig.topics.commands)]
    jobs = sorted({job for _, each in records if type(each) is CapCommand for job in each.jobs})
    top_w = np.full(len(jobs), 1200.0)
    hosts, newest, stale = Leases(jobs, top_w, top_w, uncapped.tick, Settings().lease), 0, []
    for record, command in (each for each in records if type(each[1]) is CapCommand):
        now, before_w = record.timestamp / 1000, hosts.caps(record.timestamp / 1000)
        hosts.accept(command, now)
        if command.tick < newest and record.offset >= woken_at:
            stale.append(command.tick)
            assert (hosts.caps(now) == before_w).all()
        newest = max(newest, command.tick)
    assert uncapped.tick in stale
    assert (uncapped.cap_w > min(hosts.caps(newest))).all()
    assert run["stale"] >= 1
    assert run["score"]["breaker_trips"] == 0
    assert_history_is_whole(rig)
