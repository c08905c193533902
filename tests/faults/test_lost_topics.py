"""Kafka loses what it held, and control goes on from memory."""

import time

import pytest

from tests.faults.live_rig import LEASE_S, SITE, STANDING_JOBS, LiveRig
from tests.servers.kafka import Broker
from tests.servers.kafka_cluster import delete_topic, partitions_of
from tests.servers.programs import wait_for
from wattkeep.schema.deployment.file import KafkaConfig

pytestmark = pytest.mark.servers
HEALED_S = 45


def give_orders(rig):
    rig.control("freeze")
    rig.control("curtail", "--to", "110kW", "--duration", "1h", "--ramp", "1MW/min")
    wait_for(lambda: rig.notices("frozen") and rig.notices("curtailment"), "both to be told")


def assert_orders_stand(rig):
    """An alert can end only if it stood, and its end is told only by a feed that knew of it."""
    assert rig.site_totals()[-1].limit_w[0] == 110e3
    (told,) = {each["id"] for each in rig.notices("frozen")}
    assert {each["status"] for each in rig.notices("frozen")} == {"firing"}
    rig.control("resume")
    wait_for(lambda: rig.notices("frozen")[-1]["status"] == "resolved", "the end to be told")
    assert rig.notices("frozen")[-1]["id"] == told


def test_a_topic_that_is_deleted_or_made_again_heals_and_is_not_ready_meanwhile(kafka, tmp_path):
    with LiveRig(tmp_path, kafka, SITE + STANDING_JOBS) as rig:
        rig.configure(settings={"alerts": {"resolve_s": 1}})
        rig.start()
        give_orders(rig)
        (worker,) = rig.workers
        for topic, make_again in ((rig.topics.site_log, True), (rig.topics.power, False)):
            began = time.time()
            delete_topic(kafka.bootstrap[0], topic, make_again)
            wait_for(lambda: not worker.is_ready(), "it to be unready")
            wait_for(worker.is_ready, "it to be ready")
            healed = time.time()
            wait_for(
                lambda at=healed: any(
                    t.tick > at and t.coverage[0] == 1 for t in rig.site_totals()
                ),
                "a tick with every reading",
            )
            assert time.time() - began < HEALED_S
        assert rig.heard[-1][1].jobs == ("ja", "jb")
        assert_orders_stand(rig)
    rig.assert_no_tracebacks()


def test_a_broker_is_away_and_comes_back_with_an_empty_disk(tmp_path):
    with (
        Broker(tmp_path, auto_create=True) as broker,
        LiveRig(tmp_path, KafkaConfig(bootstrap=broker.address)) as rig,
    ):
        rig.configure(settings={"alerts": {"resolve_s": 1}})
        rig.start(workers=2)
        give_orders(rig)
        broker.kill()
        killed = time.time()
        wait_for(lambda: len(rig.notices("no-commands")) == 2, "both workers to page")
        paged_s = time.time() - killed
        troubles = [each.get("/readyz") for each in rig.workers]
        broker.format()
        broker.start()
        rig.run_on(5)
        wait_for(lambda: len(rig.notices("no-commands")) == 4, "both workers to resolve")
        wait_for(lambda: rig.site_totals()[-1].coverage[0] == 1, "a tick with every reading")
        found = partitions_of(broker.address, *(each.name for each in rig.topics.all))
        assert_orders_stand(rig)

    assert {name: len(parts) for name, parts in found.items()} == {
        each.name: each.partitions for each in rig.topics.all
    }
    assert LEASE_S / 2 - 2 < paged_s < LEASE_S
    assert [(status, "no cap command" in text) for status, text in troubles] == [(503, True)] * 2
    notices = rig.notices("no-commands")
    assert [each["status"] for each in notices] == ["firing"] * 2 + ["resolved"] * 2
    assert len({(each["id"], each["severity"]) for each in notices}) == 1
    rig.assert_no_tracebacks()
