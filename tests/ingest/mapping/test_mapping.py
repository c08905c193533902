import json

import pytest

from tests.support.gateways import MSB, PSU1, PSU1_OK, PSU2, PSU2_OK, RACK, T0, Lab
from wattkeep.ingest.mapping import mapper
from wattkeep.ingest.sources.live.intake import Intake
from wattkeep.ingest.sources.live.rejects import RejectQuota
from wattkeep.model.messages.frames import Origin, PowerFrame
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import build_tree
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.settings import Settings

POINT = {"name": "pdu", "tags": {"rack": "r1"}, "fields": {"power_kw": 1.5}, "timestamp": T0}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("meter,device=msb,host=collector power_w=900i", {MSB: 900}),
        ('panel_power_watts{device="msb",instance="a:9100"} 80', {MSB: 80}),
        ('pdu_outlet_power_watts{pdu="r1"} 80', {}),
        (json.dumps(POINT), {RACK: 1500}),
        (json.dumps({"metrics": [POINT]}), {RACK: 1500}),
        ('{"device": "msb", "watts": 70}', {MSB: 70}),
        ("psu,rack=r1,psu=2 power_w=400,ok=false", {PSU2: 400, PSU2_OK: 0}),
        (
            "ipmi_sensor,server=r1.example.org,name=power_supply_1,unit=watts status=1i,value=110",
            {PSU1: 110, PSU1_OK: 1},
        ),
        (
            "redfish_power_powersupplies,source=r1,member_id=1,state=Enabled,health=Critical "
            "power_input_watts=12,power_capacity_watts=800",
            {PSU2: 12, PSU2_OK: 0},
        ),
    ],
)
def test_devices_with_the_sites_names_need_no_rule(message, expected):
    lab = Lab().send(message, "nic_port,port=r1/nic0/plane0 up=true").at(3)
    assert lab.reasons == []
    assert {i: lab.sensor(0, i) for i in range(6) if lab.sensor(0, i) is not None} == expected


def test_a_rule_gives_the_field_device_and_unit():
    rule = {"metric": "mod*", "field": "p", "where": {"phase": "all"}, "reads": "power"}
    lab = Lab(rules=[rule | {"device": "unit{id}", "unit": "kW"}], names={"unit7": "msb"})
    lab.send("modbus,id=7,phase=all p=4.5,v=230", "modbus,id=7,phase=a p=1.5").at(3)
    assert (lab.sensor(0, MSB), lab.intake.counts.ignored) == (4500, 1)


def test_rules_read_gpus_of_any_collector():
    fields = {"p": "gpu_power", "cap": "gpu_limit", "why": "gpu_throttle"}
    lab = Lab(rules=[{"field": f, "reads": r, "device": "{n}/{i}"} for f, r in fields.items()])
    lab.send(*(f"x,n=r1,i={i} p=100,cap=650,why=128i" for i in range(4))).at(3)
    gpus = lab.power[0].gpus
    assert (gpus.power.values[0], gpus.applied_w[0], gpus.throttle[0]) == (400, 650, 4)


def test_a_servers_own_psus_and_what_a_rule_passes_over_are_not_rejects():
    lab = Lab(rules=[{"metric": "ups", "reads": "nothing"}])
    lab.send("ups,device=u1 power_w=5", "psu,host=n1,psu=1 power_w=5,ok=true")
    assert (lab.reasons, lab.intake.counts.ignored) == ([], 2)


@pytest.mark.parametrize("value", ["140737488355328", "2147483632i", '"[N/A]"', "-1"])
def test_no_value_is_never_a_reading(value):
    lab = Lab().send("meter,device=msb power_w=700").at(0.5)
    lab.send(f"meter,device=msb power_w={value}").at(3)
    assert (lab.sensor(0, MSB), lab.intake.counts.no_value) == (700, 1)


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("not a metric", "is not line protocol"),
        ('{"name": ', "invalid JSON"),
        ("meter,device=msx power_w=1", 'no device "msx"'),
        ("gpu,host=n9,gpu=0 power_w=1", 'no host "n9"'),
        ("gpu,host=n1,gpu=0 power_w=700000", "milliwatts"),
        ("\n".join(f"gpu,host=n1,gpu={i} power_w=1" for i in range(5)), "one GPU more than the 4"),
        ('psu,rack=r1,psu=1 ok="purple"', '"purple" is not a state'),
        ("nic_port,port=r1/nic4/plane0 up=true", "no port"),
        ("odd p=1", "has no tag 'id'"),
    ],
)
def test_a_reject_has_its_reason(message, reason):
    lab = Lab(rules=[{"metric": "odd", "reads": "power", "device": "{id}"}]).send(message)
    (found,) = lab.reasons
    assert reason in found


def test_one_bad_line_does_not_cost_a_batch_its_good_ones():
    lab = Lab().send("meter,device=msb power_w=5\nbroken line\nmeter,device=r1 power_w=3").at(3)
    assert (lab.sensor(0, MSB), lab.sensor(0, RACK), len(lab.reasons)) == (5, 3, 1)


def test_a_flood_of_rejects_leaves_room_for_another_fault_and_the_next_minute():
    quota = RejectQuota()
    assert sum(quota.admits('no host "a"', 1) for _ in range(1000)) == 3
    assert sum(quota.admits(f'no host "n{i}"', 2) for i in range(1000)) == 47
    assert quota.admits("invalid JSON", 3)
    assert quota.admits('no host "a"', 61)


def test_a_real_dcgm_scrape_gives_its_published_total(data):
    devices = [Device("msb", Level.MSB), Device("r", Level.RACK, ("msb",), gpus=8)]
    site = Site("one", build_tree(devices), hosts={"gpu-node-1": "r"})
    intake = Intake(site, GatewayConfig(), Settings().sensors)
    scrape = (data / "collectors" / "dcgm_exporter_8xH100.prom").read_bytes()
    assert intake.take(scrape, Origin.LIVE, T0 * 1000, T0, "127.0.0.1:9400") == []
    (frame,) = list(intake.seal(T0 + 3))[-1]
    assert isinstance(frame, PowerFrame)
    assert frame.gpus.power.values.sum() == pytest.approx(583.8, abs=0.05)


def test_the_series_of_past_jobs_are_forgotten_and_the_present_ones_still_read(monkeypatch):
    monkeypatch.setattr(mapper, "_JOB_SERIES", 0)
    lab = Lab()
    for job in range(1000):
        lab.send(f"gpu,host=n1,gpu=0,pod=job-{job} power_w=500", "meter,device=msb power_w=9000")

    assert lab.intake.mapper.series_known == 4 * 64 + 1
    assert (lab.intake.counts.readings, lab.reasons) == (2000, [])
