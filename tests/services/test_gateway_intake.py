from dataclasses import replace

from tests.support.gateways import SITE, T0, Lab
from wattkeep.bus.records import RecordColumns
from wattkeep.bus.topics import TopicPartition
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.tree import build_tree
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.settings import Settings
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.gateway.intake import GatewayIntake
from wattkeep.services.gateway.relay import _origin_runs

GROWN = replace(SITE, tree=build_tree([*SITE.tree.devices, Device("rpp", Level.RPP, ("msb",))]))


def test_frames_go_over_to_a_reloaded_site_at_its_tick_with_no_gap_and_no_blind_tick():
    lab = Lab()
    lab.intake = GatewayIntake(SiteConfig(SITE, Settings()), GatewayConfig())
    lab.each_second(range(3), lambda _: ["meter,device=msb power_w=9000"])
    lab.intake.reload(T0 + 8, SiteConfig(GROWN, Settings()))
    # The meter is slow, so the new intake must hold a reading from before its first tick.
    lab.each_second(range(3, 15), lambda s: ["meter,device=msb power_w=9000"] * (s % 3 == 0))

    old, new = SITE.sensors.digests[0], GROWN.sensors.digests[0]
    assert [lab.power[tick].layout for tick in range(12)] == [old] * 8 + [new] * 4
    assert old != new
    assert {float(lab.power[tick].sensors.values[0]) for tick in range(12)} == {9000}
    assert all(lab.power[tick].sensors.covered_ms[0] for tick in range(12))
    assert lab.intake.counts.messages == 7


def test_a_fetch_is_taken_in_runs_of_one_origin_in_the_order_of_its_records():
    simulated, other = ("origin", b"simulated"), ("trace", b"1")
    headers = [(), [other], [simulated], [other, simulated], [("origin", None)], ()]
    assert list(_origin_runs(RecordColumns(TopicPartition("t", 0), headers=headers))) == [
        (b"live", slice(0, 2)),
        (b"simulated", slice(2, 4)),
        (b"", slice(4, 5)),
        (b"live", slice(5, 6)),
    ]
