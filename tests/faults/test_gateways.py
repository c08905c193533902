"""What befalls a gateway does not blind the site."""

import asyncio
import signal
import time

import pytest
from aiokafka import AIOKafkaProducer

from tests.faults.live_rig import LiveRig
from tests.servers.deployment import read_messages, read_raw
from tests.servers.programs import wait_for
from tests.support.keys import Pair

pytestmark = pytest.mark.servers


@pytest.fixture
def rig(kafka, tmp_path):
    with LiveRig(tmp_path, kafka) as made:
        made.start()
        wait_for(lambda: made.site_totals()[-1].coverage[0] == 1, "a tick with every reading")
        yield made
    made.assert_no_tracebacks()


def blind_ticks(rig, since):
    """Those for which some reading was missing, from then until a moment from now."""
    rig.run_on(8)
    whole = {each.tick for each in rig.site_totals() if each.coverage[0] == 1}
    return sorted(set(range(int(since), rig.heard[-1][1].tick - 2)) - whole)


def test_with_a_standby_no_tick_is_blind_as_gateways_start_hang_and_die(rig):
    began, standby = time.time(), rig.add("gateway")
    rig.run_on(10)
    rig.gateway.send(signal.SIGKILL)
    rig.run_on(6)
    rig.add("gateway")
    rig.run_on(10)
    standby.send(signal.SIGSTOP)
    hung = time.time()
    rig.run_on(8)
    standby.send(signal.SIGCONT)

    assert blind_ticks(rig, began) == []
    # A worker takes the first frame for each tick, so none may come from a gateway that is cold.
    sent = [each for each in read_messages(rig.kafka, rig.topics.power) if each.tick >= began - 1]
    assert all(each.sensors.covered_ms.all() for each in sent if each.tick < hung - 1)
    assert (rig.leases_lost(), read_raw(rig.kafka, rig.topics.dead_letters)) == (0, [])


def test_huge_messages_of_bad_lines_hold_up_no_frame(rig):
    async def send():
        options = {"compression_type": "gzip", "max_request_size": 32 << 20}
        async with AIOKafkaProducer(
            bootstrap_servers=rig.kafka.bootstrap[0], **options
        ) as producer:
            for megabytes in (20, 3):
                payload = b"not a metric\n" * (megabytes * 80_000)
                await producer.send_and_wait(rig.topics.samples["rack"].name, payload)

    began = time.time()
    asyncio.run(send())

    assert blind_ticks(rig, began) == []
    large, bad = (dict(e.headers)["reason"] for e in read_raw(rig.kafka, rig.topics.dead_letters))
    assert (b"over 4 MiB" in large, b"after 100 bad lines" in bad) == (True, True)


def test_a_reload_that_the_gateway_refuses_happens_nowhere(rig):
    """The worker has been restarted with a new key, and the gateway has been forgotten."""
    new = Pair()
    (rig.folder / "new.key").write_bytes(new.private)
    (rig.folder / "new.pub").write_bytes(new.public)
    rig.configure(signing={"key_file": "new.key", "trusted": ["worker.pub", "new.pub"]})
    rig.workers[0].process.terminate()
    rig.add("worker")
    rig.run_on(3)
    with (rig.folder / "site.yaml").open("a") as site:
        site.write("  - {name: r5, level: rack, parent: a, gpus: 0, psus: 0, load: 0}\n")

    began, said = time.time(), rig.control("reload", code=1)

    assert ("gateway refused" in said, "Nothing was reloaded" in said) == (True, True)
    rig.run_on(5)
    assert blind_ticks(rig, began) == []
    assert read_raw(rig.kafka, rig.topics.dead_letters) == []
