"""One broker of three fails, and no host notices."""

import json
import time

import pytest

from tests.faults.live_rig import LEASE_S, LiveRig
from tests.servers.kafka_cluster import Cluster, partitions_of
from tests.servers.programs import wait_for
from tests.support.outside import wattkeep
from wattkeep.bus.topics import TopicPartition
from wattkeep.schema.deployment.file import KafkaConfig

pytestmark = [pytest.mark.servers, pytest.mark.alone]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as made:
        yield made


@pytest.fixture(scope="module")
def rig(cluster, tmp_path_factory):
    with LiveRig(tmp_path_factory.mktemp("live"), KafkaConfig(bootstrap=cluster.address)) as made:
        made.start(workers=2)
        yield made
        made.assert_no_tracebacks()


def outlasts(rig, cluster, harm, mend):
    lost, began = rig.leases_lost(), time.time()
    try:
        harm()
        rig.run_on(LEASE_S)
        # Frames come again too, and not only the commands of a silence.
        wait_for(lambda: all(each.is_ready() for each in (*rig.workers, rig.gateway)), "readiness")
    finally:
        mend()
    cluster.wait_until_in_sync(rig.topics.all)
    rig.run_on(3)
    print(f"the longest gap was {rig.longest_gap_s(began):.1f} s")
    assert rig.longest_gap_s(began) < LEASE_S
    assert rig.leases_lost() == lost
    assert any(
        t.coverage[0] == 1 for t in rig.site_totals() if began + 2 < t.tick < began + LEASE_S
    )


def test_topics_get_three_replicas_and_check_finds_nothing_to_say_of_them(rig, cluster):
    found = partitions_of(cluster.address, *(each.name for each in rig.topics.all))
    checked = wattkeep("check", "--config", rig.config, "--json", cwd=rig.folder)

    assert {len(part["replicas"]) for parts in found.values() for part in parts} == {3}
    assert json.loads(checked.stdout)["live"]["kafka"]["brokers"] == 3
    assert "replica" not in checked.stdout


def test_the_leader_of_the_site_log_hangs(rig, cluster):
    broker = cluster.leader_of(rig.topics.stages[0])
    outlasts(rig, cluster, broker.pause, broker.resume)


def test_the_controller_hangs_and_an_order_is_given_meanwhile(rig, cluster):
    broker = cluster.controller()

    def harm():
        broker.pause()
        assert "Caps are frozen" in rig.control("freeze", "--wait", "40s")

    outlasts(rig, cluster, harm, broker.resume)


def test_the_leader_of_the_commands_is_killed(rig, cluster):
    broker = cluster.leader_of(TopicPartition(rig.topics.commands.name, 0))
    outlasts(rig, cluster, broker.kill, broker.start)
