"""Reading and capping GPUs, against a strict BMC."""
# ruff: noqa: F811

import json
from contextlib import suppress

import pytest

from tests.servers.bmc_fixtures import actuator, bmc, connect  # noqa: F401
from tests.servers.bmc_service import MONITOR, PROCESSORS, error, link, message
from tests.support.outside import ROOT
from wattkeep.agent.actuators.protocol import GpuFault, GpuState
from wattkeep.agent.actuators.redfish import actuator as redfish
from wattkeep.agent.gpu import ControlledGpu
from wattkeep.agent.targets import Target
from wattkeep.model.errors import DeviceError

FIRST = f"{PROCESSORS}/GPU_SXM_1/EnvironmentMetrics"


def patches(bmc):
    return [request for request in bmc.requests if request.method == "PATCH"]


def kinds(readings):
    return [type(each) for each in readings]


async def test_it_reads_power_limit_range_and_temperature(bmc, actuator):
    bmc.gpus[1].limit_w, bmc.gpus[1].wanted_w = 500, 431.5

    states = await actuator.read()

    assert states[1] == GpuState(
        1, f"GPU-{bmc.gpus[1].uuid}", 431.5, 500, None, 200, 700, None, 55.5
    )
    assert len(states) == 4
    assert patches(bmc) == []


async def test_gpus_are_found_across_pages_and_numbered_in_natural_order(connect):
    bmc, actuator = connect(gpus=12)

    assert [s.identity for s in await actuator.read()] == [f"GPU-{g.uuid}" for g in bmc.gpus]


async def test_throttle_reasons_are_renewed_in_turn_as_nvml_bits(bmc, actuator):
    bmc.gpus[0].limit_w = 300
    bmc.gpus[3].throttle_reasons = ("HWThermalSlowdown", "HWPowerBrakeSlowdown", "New")
    for _ in bmc.gpus:
        await actuator.read()
    bmc.requests.clear()

    assert [state.throttle for state in await actuator.read()] == [0x4, 0, 0, 0xC0]
    assert len(bmc.requests) == 4 + 1


@pytest.mark.parametrize(
    ("name", "mask"),
    [("ClockOptimizedForThermalEngage", 0x20), ("ClockOptimizedForPower", 0x4), ("Newer", 0)],
)
async def test_todays_throttle_reasons_are_known_and_another_is_logged(connect, caplog, name, mask):
    bmc, actuator = connect(gpus=1)
    bmc.gpus[0].throttle_reasons = (name,)
    masks = [(await actuator.read())[0].throttle for _ in range(3)]

    assert (masks[-1], caplog.text.count(name)) == (mask, 0 if mask else 1)


def test_the_manual_says_that_a_limit_does_not_outlast_a_restart():
    assert "does not outlast a reset of the GPU" in (ROOT / "docs/guides/enforce.md").read_text()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dgxh100_GPU_SXM_1", (71.586, 700, 200, 700, 60)),
        ("gh200_GPU_0", (84.821, 900, 100, 900, 54)),
        ("gb200_GPU_0", None),
    ],
)
async def test_replies_of_real_bmcs_are_found_and_read(data, bmc, actuator, name, expected):
    file = data / "redfish" / f"nvidia_{name}_EnvironmentMetrics.json"
    bmc.gpu_names[0] = name.partition("_")[2]
    bmc.overrides["GET", json.loads(file.read_text())["@odata.id"]] = 200, {}, file.read_bytes()

    gpu = (await actuator.read())[0]

    if expected:
        assert (gpu.power_w, gpu.limit_w, gpu.min_w, gpu.max_w, gpu.temperature_c) == expected
    else:
        assert "neither its power nor its limit" in gpu.reason


@pytest.mark.parametrize(
    "reply",
    [
        error(500, "InternalError"),
        error(503, "ResourceInStandby"),
        (200, {}, b'{"PowerWatts": {"Rea'),
        (200, {}, b"[" * 100_000),
        (200, {}, b'{"PowerWatts": {"Reading": NaN}, "PowerLimitWatts": {"SetPoint": true}}'),
        (200, {}, {"PowerWatts": {"Reading": 2**32 - 1}, "PowerLimitWatts": [700]}),
        (200, {}, {"PowerWatts": {"Reading": 70}, "Padding": "x" * 2**20}),
        (307, {"Location": FIRST}, None),
    ],
)
async def test_a_bad_reply_is_a_fault_of_that_gpu_alone(bmc, actuator, reply):
    bmc.overrides["GET", FIRST] = reply

    assert kinds(await actuator.read()) == [GpuFault, GpuState, GpuState, GpuState]
    with pytest.raises(DeviceError):
        await actuator.set_limit(0, 400)
    assert patches(bmc) == []


async def test_a_gpu_that_is_absent_or_unreadable_renumbers_no_other_and_can_return(bmc, actuator):
    bmc.gpus[0].state = "Absent"
    bmc.overrides["GET", f"{PROCESSORS}/GPU_SXM_2"] = error(500, "InternalError")

    assert kinds(await actuator.read()) == [GpuFault, GpuFault, GpuState, GpuState]
    await actuator.set_limit(2, 400)
    bmc.gpus[0].state = "Enabled"
    bmc.overrides.clear()

    assert [state.limit_w for state in await actuator.read()] == [700, 700, 400, 700]


async def test_a_gpu_that_is_listed_late_is_found_and_one_that_vanishes_keeps_its_place(
    bmc, actuator, monkeypatch
):
    monkeypatch.setattr(redfish, "_REDISCOVER_S", 0)
    late = bmc.gpu_names.pop()
    assert len(await actuator.read()) == 3

    bmc.gpu_names = [*bmc.gpu_names[1:], late]
    await actuator.read()

    assert kinds(await actuator.read()) == [GpuFault, GpuState, GpuState, GpuState]


async def test_gpus_that_have_all_moved_are_found_again(bmc, actuator):
    await actuator.read()
    bmc.gpu_names = [f"GPU_{i}" for i in range(4)]

    with pytest.raises(DeviceError, match="404"):
        await actuator.read()
    assert kinds(await actuator.read()) == [GpuState] * 4


async def test_a_collection_that_never_ends_is_an_error(bmc, actuator):
    bmc.overrides["GET", PROCESSORS] = 200, {}, {"Members@odata.nextLink": PROCESSORS}

    with pytest.raises(DeviceError, match="does not end"):
        await actuator.read()


async def test_an_index_beyond_the_list_is_a_fault(actuator):
    assert kinds(await actuator.read([3, 4])) == [GpuState, GpuFault]
    with pytest.raises(DeviceError, match="only 4 GPUs"):
        await actuator.set_limit(-1, 400)


async def test_a_bmc_too_slow_for_one_call_is_discovered_and_read_over_several(connect):
    bmc, actuator = connect(timeout_s=0.15)
    bmc.delay_s = 0.04
    seen = set()

    for _ in range(200):
        with suppress(DeviceError):
            seen |= {each.index for each in await actuator.read() if isinstance(each, GpuState)}
        if len(seen) == 4:
            break

    assert seen == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("switches", "note"),
    [
        ({}, None),
        ({"weak_etags": True}, None),
        ({"etag_in": "body"}, None),
        ({"etag_in": None}, None),
        ({"task_polls": 2}, None),
        ({"stale_etags": 2}, "412"),
        ({"withheld_etags": 1}, "428"),
        ({"stale_etags": 99, "accepts_any_etag": True}, "If-Match: *"),
    ],
)
async def test_a_limit_is_written_once_whatever_the_bmc_asks_for(bmc, actuator, switches, note):
    vars(bmc).update(switches)

    notes = await actuator.set_limit(2, 450)

    assert [(write.gpu, write.watts) for write in bmc.writes] == [(2, 450)]
    assert note in notes[-1] if note else notes == []


@pytest.mark.parametrize(("asked_w", "set_w"), [(0, 200), (199, 200), (701, 700)])
async def test_a_limit_is_kept_within_the_range(bmc, actuator, asked_w, set_w):
    (note,) = await actuator.set_limit(0, asked_w)

    assert [write.watts for write in bmc.writes] == [set_w]
    assert f"{set_w} W was set" in note


async def test_a_bmc_whose_etag_never_holds_still_then_takes_two_requests_a_write(bmc, actuator):
    bmc.stale_etags, bmc.accepts_any_etag = 99, True
    await actuator.set_limit(0, 400)
    bmc.requests.clear()

    assert await actuator.set_limit(1, 400) == []
    assert [request.method for request in bmc.requests] == ["GET", "PATCH"]


async def test_a_lower_limit_on_the_host_is_drift_and_no_failed_write(bmc, actuator):
    bmc.gpus[0].limit_w, bmc.gpus[0].host_limit_w = 600, 500
    gpu, target = ControlledGpu(), Target(700, 0, commanded=True)
    gpu.read((await actuator.read())[0], 0)
    await actuator.set_limit(0, gpu.limit_due(target))
    gpu.limit.written(700, 0)
    gpu.read((await actuator.read())[0], 30)

    assert gpu.limit_due(target) is None
    assert list(problems := gpu.problems(target, True, 30)) == ["drift"]
    assert "at 500 W" in problems["drift"]


async def test_endless_412s_end_in_an_error(bmc, actuator):
    bmc.stale_etags = 99

    with pytest.raises(DeviceError, match="HTTP 412"):
        await actuator.set_limit(0, 400)
    assert len(patches(bmc)) == 4


async def test_an_ignored_write_shows_in_the_next_read(bmc, actuator):
    bmc.ignore_writes = True

    await actuator.set_limit(0, 400)

    assert [state.limit_w for state in await actuator.read([0])] == [700]


async def test_a_200_with_a_complaint_is_judged_by_reading_back(bmc, actuator):
    complaint = {"SetPoint@Message.ExtendedInfo": [message("PropertyNotUpdated", "Warning")]}
    bmc.overrides["PATCH", FIRST] = 200, {}, {"PowerLimitWatts": complaint}

    with pytest.raises(DeviceError, match=r"did not apply 400 W.*PropertyNotUpdated"):
        await actuator.set_limit(0, 400)
    assert "PropertyNotUpdated" in (await actuator.set_limit(0, 700))[0]


async def test_a_task_that_fails_is_an_error(bmc, actuator):
    bmc.task_polls = 1
    failed = {"TaskState": "Exception", "Messages": [message("InternalError")]}
    bmc.overrides["GET", MONITOR] = [(200, {}, {"TaskState": "Running"}), (200, {}, failed)]

    with pytest.raises(DeviceError, match="Exception InternalError"):
        await actuator.set_limit(0, 400)


@pytest.mark.parametrize(
    ("control", "cause"),
    [
        (None, "offers no limit"),
        ({"SetPoint": 700, "ControlMode": "Disabled"}, "switched off"),
        ({"SetPoint": 700, "AllowableMin": 900, "AllowableMax": 700}, "minimum above"),
    ],
)
async def test_a_limit_that_could_not_work_is_not_written(bmc, actuator, control, cause):
    metrics = {"PowerWatts": {"Reading": 90}, "PowerLimitWatts": control}
    bmc.overrides["GET", FIRST] = 200, {}, metrics

    with pytest.raises(DeviceError, match=cause):
        await actuator.set_limit(0, 400)
    assert patches(bmc) == []


async def test_neither_a_link_nor_a_redirect_leads_a_write_to_the_power_resource(bmc, actuator):
    power = "/redfish/v1/Chassis/1/Power"
    processor = {"ProcessorType": "GPU", "EnvironmentMetrics": link(power)}
    bmc.overrides["GET", f"{PROCESSORS}/GPU_SXM_2"] = 200, {}, processor
    bmc.overrides["GET", power] = 200, {}, {"PowerLimitWatts": {"SetPoint": 700}}
    bmc.overrides["PATCH", FIRST] = 307, {"Location": power}, None

    with pytest.raises(DeviceError, match="HTTP 307"):
        await actuator.set_limit(0, 400)
    with pytest.raises(DeviceError, match="never written"):
        await actuator.set_limit(1, 400)
    assert [request.path for request in patches(bmc)] == [FIRST]


async def test_floors_are_unsupported(actuator):
    assert {state.floor_w for state in await actuator.read()} == {None}
    assert not await actuator.set_floor(0, 0)
    with pytest.raises(DeviceError, match="not supported"):
        await actuator.set_floor(0, 300)
