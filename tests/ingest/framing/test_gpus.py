from tests.support.gateways import T0, Lab
from wattkeep.ingest.framing.gpu_jobs import JobList
from wattkeep.ingest.inventory.jobs import JobRecord
from wattkeep.model.jobs import LOWEST_PRIORITY
from wattkeep.model.messages.frames import Throttle

GPUS = [("n1", 0), ("n1", 1), ("n2", 0), ("n2", 1)]


def dcgm(field, values, jobs=("",) * 4):
    """One scrape of the four GPUs. None leaves one out."""
    return "\n".join(
        f'DCGM_FI_DEV_{field}{{gpu="{gpu}",Hostname="{host}",hpc_job="{job}"}} {value}'
        for (host, gpu), value, job in zip(GPUS, values, jobs, strict=True)
        if value is not None
    )


def test_a_rack_has_its_gpus_sum_highest_limit_and_every_reason():
    lab = Lab().send(
        dcgm("POWER_USAGE", [100, 200, 300, 400]),
        dcgm("POWER_MGMT_LIMIT", [700] * 4),
        dcgm("ENFORCED_POWER_LIMIT", [500, 500, 600, 500]),
        dcgm("CLOCK_THROTTLE_REASONS", [4, 0, 0x41, 0]),
    )
    gpus = lab.at(3).power[0].gpus
    assert lab.slots(0) == {"unknown@r1": (4, 1000)}
    assert (gpus.applied_w[0], gpus.throttle[0]) == (600, Throttle.CAP | Throttle.THERMAL)


def test_telegrafs_two_thermal_reasons_do_not_cancel():
    fields = 'clocks_throttle_reasons_hw_thermal_slowdown="Active",power_draw=50,'
    fields += 'clocks_throttle_reasons_sw_thermal_slowdown="Not Active"'
    lab = Lab().send(*(f"nvidia_smi,host={host},index={i} {fields}" for host, i in GPUS)).at(3)
    assert lab.power[0].gpus.throttle[0] == Throttle.THERMAL


def test_mig_slices_count_once():
    slices = [
        f'DCGM_FI_DEV_POWER_USAGE{{gpu="0",Hostname="n1",GPU_I_ID="{i}"}} 52.5' for i in range(4)
    ]
    lab = Lab().send(*slices, dcgm("POWER_USAGE", [None, 0, 0, 0])).at(3)
    assert lab.slots(0) == {"unknown@r1": (4, 52.5)}


def test_a_sum_with_a_gpu_missing_is_no_reading():
    lab = Lab().send(dcgm("POWER_USAGE", [100, 200, 300, None])).at(3)
    assert lab.slots(0) == {"unknown@r1": (4, None)}


def test_labels_make_jobs_with_priorities_by_rule_for_as_long_as_they_are_seen():
    lab = Lab(jobs={"priorities": [{"match": "pre*", "priority": 9, "pretraining": True}]})
    lab.send(dcgm("POWER_USAGE", [1, 2, 4, 8], ["pre1", "dev", "pre1", ""]))
    lab.at(1).send(dcgm("POWER_USAGE", [1, 2, 4, 8], ["pre1", "", "", ""])).at(20)
    assert lab.slots(0) == {"pre1": (2, 5), "dev": (1, 2), "unknown@r1": (1, 8)}
    assert {job.name: (job.priority, job.pretraining) for job in lab.power[0].placement.jobs} == {
        "pre1": (9, True),
        "dev": (0, False),
        "unknown@r1": (LOWEST_PRIORITY, False),
    }
    assert lab.slots(1) == {"pre1": (1, 1), "unknown@r1": (3, 14)}
    assert lab.slots(15) == {"unknown@r1": (4, None)}


def test_a_schedulers_job_gets_the_gpus_of_its_hosts_until_it_ends():
    lab = Lab()
    lab.intake.jobs = JobList([JobRecord("a#7", hosts={"n2": 2}, end=T0 + 1)])
    lab.send(dcgm("POWER_USAGE", [1, 2, 4, 8])).at(4)
    assert lab.slots(0) == {"a#7": (2, 12), "unknown@r1": (2, 3)}
    assert lab.slots(1) == {"unknown@r1": (4, 15)}


def test_gpus_of_a_shared_host_are_told_apart_only_by_their_labels():
    lab = Lab()
    lab.intake.jobs = JobList([JobRecord(name, hosts={"n1": 1}) for name in ("a#7", "b#8")])
    lab.send(dcgm("POWER_USAGE", [1, 2, 4, 8]))
    lab.at(1).send(dcgm("POWER_USAGE", [1, 2, 4, 8], ["8", "7", "", ""])).at(4)
    assert lab.slots(0) == {"a#7": (1, None), "b#8": (1, None), "unknown@r1": (2, 12)}
    assert lab.slots(1) == {"a#7": (1, 2), "b#8": (1, 1), "unknown@r1": (2, 12)}


def test_a_power_field_that_vanishes_is_named_until_it_returns():
    def scrape(second):
        first = None if 5 <= second < 20 else 100 + second
        return dcgm("POWER_USAGE", [first, *[second] * 3]), dcgm("GPU_TEMP", [60] * 4)

    lab = Lab().each_second(range(25), scrape)
    assert lab.conditions(12) == lab.conditions(20) == {}
    assert "DCGM_FI_DEV_POWER_USAGE is missing from n1/gpu0" in lab.conditions(13)["field-missing"]


def test_a_meters_vanished_field_is_named_and_a_silent_meter_is_not():
    def lines(second):
        if second < 3:
            return "meter,device=msb real_power=5,volts=230", "meter,device=r1 real_power=5"
        return ["meter,device=msb volts=230"]

    lab = Lab().each_second(range(20), lines)
    assert "real_power is missing from msb under" in lab.conditions(15)["field-missing"]


def test_a_collector_at_telegrafs_default_interval_is_too_slow():
    lab = Lab().each_second([0, 10, 20], lambda _: ["meter,device=msb power_w=5"]).at(25)
    assert lab.conditions(9) == {}
    assert "every 10 s" in lab.conditions(19)["collector-slow"]
    assert 'interval = "1s"' in lab.conditions(19)["collector-slow"]


def test_quick_scrapes_of_a_slow_dcgm_exporter_are_too_slow():
    lab = Lab().each_second(range(70), lambda s: [dcgm("POWER_USAGE", [100 + s // 30] * 4)])
    assert "every 30 s" in lab.conditions(65)["collector-slow"]
    assert "--collect-interval 1000" in lab.conditions(65)["collector-slow"]


def test_a_collector_whose_readings_all_come_late_is_named():
    lab = Lab()
    for second in range(5):
        lab.at(second).send("meter,device=msb power_w=5", dated=second - 6)
    assert "flush_interval" in lab.conditions(1)["collector-late"]
