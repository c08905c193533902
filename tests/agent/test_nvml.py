import asyncio
import subprocess
import sys
import threading
from pathlib import Path

import pynvml
import pytest

from tests.agent.nvml_stand_in import DRIVER, StandIn
from wattkeep.agent.actuators.nvml import NvmlActuator
from wattkeep.agent.actuators.protocol import GpuFault, GpuState
from wattkeep.model.errors import DeviceError

SET = "nvmlDeviceSetPowerManagementLimit"
POWER = "nvmlDeviceGetPowerUsage"
RANGE = "nvmlDeviceGetPowerManagementLimitConstraints"
PATIENT_S = 30

# Another file's test may have left a call hanging in this process.
_EARLIER_THREADS = set()


@pytest.fixture
def driver(tmp_path, monkeypatch):
    _EARLIER_THREADS.update(threading.enumerate())
    driver = StandIn.create(tmp_path / "nvml", gpus=3)
    driver.install(monkeypatch)
    return driver


@pytest.fixture
async def gpus(driver):
    gpus = NvmlActuator("node-1", timeout_s=PATIENT_S)
    yield gpus
    await release(driver)
    await gpus.close()
    assert driver.get(DRIVER, "sessions") == 0


def calls_in_flight():
    return sum(
        thread.name == "wattkeep-blocking" for thread in {*threading.enumerate()} - _EARLIER_THREADS
    )


async def until(condition):
    async with asyncio.timeout(PATIENT_S):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.002)


async def release(driver):
    for index in range(3):
        driver.set(index, hangs=None)
    await until(lambda: not calls_in_flight())


async def time_out(gpus, driver, index, function, call):
    """Only this call gets a short time-out, so that a slow machine fails no healthy one."""
    await gpus.read()
    driver.set(index, hangs=function)
    gpus._timeout_s = 0.1
    while not driver.get(index, "hung"):
        with pytest.raises(DeviceError, match=rf"GPU {index}.*no answer from the driver"):
            await call()
        await until(lambda: driver.get(index, "hung") or not calls_in_flight())
    gpus._timeout_s = PATIENT_S


def kinds(found):
    return [type(gpu) for gpu in found]


async def test_a_reading_is_in_watts_and_shows_another_writers_lower_limit(driver, gpus):
    driver.set(1, limit_mw=650_000, bmc_limit_mw=500_500, throttle=2**40 + 4)
    uuid = "5ca1ab1e-0000-4000-8000-000000000001"
    assert await gpus.read([1]) == [GpuState(1, uuid, 312.345, 650, 500.5, 200, 700, 2**40 + 4, 61)]
    assert [gpu.index for gpu in await gpus.read()] == [0, 1, 2]
    assert driver.writes() == []


@pytest.mark.parametrize(
    ("limit_w", "sent_mw"),
    # The last would wrap to 300,704 mW in an unsigned int.
    [(450, 450_000), (200, 200_500), (-1, 200_500), (701, 700_000), (4_295_268, 700_000)],
)
async def test_nvml_receives_milliwatts_within_the_constraints(driver, gpus, limit_w, sent_mw):
    driver.set(1, min_mw=200_500)
    met = await gpus.set_limit(1, limit_w)
    assert driver.writes() == [(1, sent_mw)]
    assert (await gpus.read([1]))[0].enforced_w == sent_mw / 1000
    assert ["outside the GPU's range" in note for note in met] == [True] * (limit_w != 450)


async def test_what_a_gpu_does_not_give_is_none_and_it_can_still_be_capped(driver, gpus):
    errors = {
        POWER: pynvml.NVML_ERROR_NOT_SUPPORTED,
        "nvmlDeviceGetTemperature": pynvml.NVML_ERROR_UNKNOWN,
        "nvmlDeviceGetCurrentClocksEventReasons": pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    }
    driver.set(0, errors=errors, throttle=4)
    await gpus.set_limit(0, 400)
    (gpu,) = await gpus.read([0])
    assert (gpu.power_w, gpu.temperature_c, gpu.throttle, gpu.limit_w) == (None, None, 4, 400)


@pytest.mark.parametrize(
    ("function", "code", "message"),
    [
        ("*", pynvml.NVML_ERROR_GPU_IS_LOST, "fallen off the bus"),
        (RANGE, pynvml.NVML_ERROR_GPU_IS_LOST, "fallen off the bus"),
        ("*", pynvml.NVML_ERROR_RESET_REQUIRED, "needs a reset"),
        ("*", pynvml.NVML_ERROR_NO_PERMISSION, "no permission; run the agent as root"),
        ("*", pynvml.NVML_ERROR_OPERATING_SYSTEM, "blocks access"),
        ("*", pynvml.NVML_ERROR_IRQ_ISSUE, "Interrupt Request Issue"),
    ],
)
async def test_a_failed_gpu_is_named_and_stops_no_other(driver, gpus, function, code, message):
    await gpus.read()
    driver.set(1, errors={function: code})
    driver.set(DRIVER, loaded=False)  # So that restarting the library would show.
    found = await gpus.read()
    assert kinds(found) == [GpuState, GpuFault, GpuState]
    assert message in found[1].reason
    for call in (gpus.read([1]), gpus.set_limit(1, 400)):
        with pytest.raises(DeviceError, match=f"GPU 1.*{message}"):
            await call
    await gpus.set_limit(2, 400)
    assert driver.writes() == [(2, 400_000)]


async def test_without_root_a_write_names_the_remedy_and_reading_goes_on(driver, gpus):
    driver.set(DRIVER, root=False)
    with pytest.raises(DeviceError, match="GPU 0 to 400 W: no permission; run the agent as root"):
        await gpus.set_limit(0, 400)
    assert [gpu.limit_w for gpu in await gpus.read()] == [700] * 3


@pytest.mark.parametrize("index", [-1, 3, 2**32])
async def test_a_gpu_that_is_not_there_is_never_taken_for_another(driver, gpus, index):
    assert kinds(await gpus.read([index, 0])) == [GpuFault, GpuState]
    with pytest.raises(DeviceError, match="only 3 GPUs"):
        await gpus.set_limit(index, 400)
    assert driver.writes() == []


async def test_a_hung_gpu_costs_one_thread_stops_no_other_and_comes_back(driver, gpus):
    await time_out(gpus, driver, 1, POWER, lambda: gpus.read([1]))
    async with asyncio.timeout(PATIENT_S / 2):
        for _ in range(5):
            assert kinds(await gpus.read()) == [GpuState, GpuFault, GpuState]
        await gpus.set_limit(2, 400)
    assert driver.get(2, "limit_mw") == 400_000
    await until(lambda: calls_in_flight() == 1)
    await gpus.close()
    assert driver.get(DRIVER, "sessions") == 1, "NVML was shut down under a call"
    await release(driver)
    assert kinds(await gpus.read()) == [GpuState] * 3


async def test_a_write_that_timed_out_cannot_land_after_a_newer_one(driver, gpus):
    await time_out(gpus, driver, 0, SET, lambda: gpus.set_limit(0, 650))
    with pytest.raises(DeviceError, match="no answer"):
        await gpus.set_limit(0, 400)
    await release(driver)
    await gpus.set_limit(0, 300)
    assert driver.writes() == [(0, 650_000), (0, 300_000)]
    assert driver.get(0, "limit_mw") == 300_000


async def test_a_write_that_timed_out_before_it_was_sent_is_dropped(driver, gpus):
    await time_out(gpus, driver, 0, RANGE, lambda: gpus.set_limit(0, 650))
    await release(driver)
    assert driver.writes() == []


async def test_a_write_waits_its_turn_behind_a_cancelled_one(driver, gpus):
    driver.set(0, hangs=SET)
    first = asyncio.create_task(gpus.set_limit(0, 650))
    await until(lambda: driver.get(0, "hung"))
    first.cancel()
    await asyncio.wait([first])
    asyncio.get_running_loop().call_soon(lambda: driver.set(0, hangs=None))
    await gpus.set_limit(0, 300)
    assert driver.writes() == [(0, 650_000), (0, 300_000)]
    assert driver.get(0, "limit_mw") == 300_000


EXIT_UNDER_A_CALL = """
import asyncio, sys
from tests.agent.nvml_stand_in import StandIn
from wattkeep.agent.actuators.nvml import NvmlActuator
async def main():
    driver = StandIn(sys.argv[1])
    driver.install()
    reading = asyncio.create_task(NvmlActuator("node-1", timeout_s=600).read())
    while not driver.get(0, "hung"):
        await asyncio.sleep(0.002)
asyncio.run(main())
"""


def test_a_call_that_never_returns_does_not_keep_the_process_alive(driver):
    driver.set(0, hangs=POWER)
    command = [sys.executable, "-c", EXIT_UNDER_A_CALL, driver.folder]
    subprocess.run(command, cwd=Path(__file__).parents[2], timeout=PATIENT_S, check=True)


@pytest.mark.parametrize("indexes", [None, [0]])
async def test_it_recovers_from_a_driver_reload_and_shows_the_lost_limit(driver, gpus, indexes):
    await gpus.set_limit(0, 400)
    driver.reload()
    driver.set(DRIVER, loaded=False)
    with pytest.raises(DeviceError, match="cannot read GPU 0"):
        await gpus.read(indexes)
    with pytest.raises(DeviceError, match="driver is not loaded"):
        await gpus.read(indexes)
    driver.set(DRIVER, loaded=True)
    assert (await gpus.read(indexes))[0].limit_w == 700
    await gpus.set_limit(0, 400)
    assert driver.get(0, "limit_mw") == 400_000


async def test_after_renumbering_no_write_reaches_a_gpu_that_was_not_read(driver, gpus):
    await gpus.read()
    await gpus.close()
    driver.set(DRIVER, gpus=2)
    driver.set(1, uuid=driver.get(2, "uuid"))
    with pytest.raises(DeviceError, match="renumbered"):
        await gpus.set_limit(1, 400)
    assert driver.writes() == []
    assert kinds(await gpus.read()) == [GpuState, GpuState, GpuFault]


async def test_a_missing_package_library_or_gpu_names_its_remedy(driver, gpus, monkeypatch):
    def no_library(name):
        raise OSError(name)

    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pynvml", None)
        with pytest.raises(DeviceError, match="nvidia-ml-py is not installed"):
            await gpus.read()
    with monkeypatch.context() as patch:
        patch.setattr(pynvml, "CDLL", no_library)
        with pytest.raises(DeviceError, match="install the NVIDIA driver"):
            await gpus.read()
    driver.set(DRIVER, gpus=0)
    with pytest.raises(DeviceError, match="shows no GPU"):
        await gpus.read()


async def test_persistence_mode_that_is_off_is_reported_once(driver, gpus):
    driver.set(0, persistent=0)
    (note,) = await gpus.set_limit(0, 400)
    assert "persistence mode" in note
    assert not await gpus.set_limit(0, 410)


async def test_floors_are_unsupported(gpus):
    assert (await gpus.read())[0].floor_w is None
    assert not await gpus.set_floor(0, 0)
    with pytest.raises(DeviceError, match="unsupported"):
        await gpus.set_floor(0, 300)
