"""AMD GPUs, on a stand-in for amdsmi."""

import sys

import pytest

from tests.agent.amdsmi_stand_in import DRIVER_NOT_LOADED, NO_PERMISSION, NOT_SUPPORTED, AmdSmi
from wattkeep.agent import hosts
from wattkeep.agent.actuators.amd import AmdActuator
from wattkeep.agent.actuators.local import GpuModel
from wattkeep.model.errors import DeviceError
from wattkeep.schema.deployment.agent import AgentConfig


@pytest.fixture
def smi(monkeypatch):
    monkeypatch.setitem(sys.modules, "amdsmi", stand_in := AmdSmi(2))
    return stand_in


@pytest.fixture
async def gpus(smi):
    yield (actuator := AmdActuator("n1", timeout_s=30))
    await actuator.close()
    assert smi.sessions == 0


async def test_a_cap_is_written_in_microwatts_and_read_back_in_watts(smi, gpus):
    assert await gpus.set_limit(1, 500) == []
    first, second = await gpus.read()

    assert smi.gpus[1].caps["power_cap"] == 500_000_000
    assert (first.limit_w, second.limit_w, second.max_w) == (750, 500, 750)
    assert (second.power_w, second.temperature_c) == (612, 71)
    assert await gpus.describe() == [GpuModel("AMD Instinct MI300X", None, 750)] * 2


async def test_a_virtualisation_host_counts_in_watts(smi, gpus):
    smi.gpus[0].caps = {"power_cap": 750, "min_power_cap": 0, "max_power_cap": 750}
    await gpus.set_limit(0, 400)

    assert smi.gpus[0].caps["power_cap"] == 400
    assert (await gpus.read([0]))[0].limit_w == 400


@pytest.mark.parametrize(("asked_w", "set_w"), [(0, 1), (900, 750)])
async def test_a_cap_stays_in_range_and_is_never_the_zero_that_lifts_it(gpus, asked_w, set_w):
    (note,) = await gpus.set_limit(0, asked_w)

    assert "outside" in note
    assert (await gpus.read([0]))[0].limit_w == set_w


@pytest.mark.parametrize("code", ["N/A", 0, 0xFFFF, 0xFFFFFFFF])
async def test_a_code_for_no_value_is_no_reading(smi, gpus, code):
    smi.gpus[0].power = {"current_socket_power": code, "average_socket_power": 290}
    smi.gpus[1].power = {"current_socket_power": code, "average_socket_power": code}

    assert [each.power_w for each in await gpus.read()] == [290, None]


async def test_a_failed_sensor_leaves_the_gpu_cappable(smi, gpus):
    smi.errors["power"] = NOT_SUPPORTED

    assert [(each.power_w, each.limit_w) for each in await gpus.read()] == [(None, 750)] * 2


@pytest.mark.parametrize(
    ("call", "code", "words"),
    [
        ("set", NO_PERMISSION, "run as root"),
        ("set", NOT_SUPPORTED, "virtual machine"),
        ("init", DRIVER_NOT_LOADED, "amdgpu driver is not loaded"),
        ("caps", 43, "amdsmi says 'Error code: 43'"),
    ],
)
async def test_a_refusal_says_what_to_do(smi, gpus, call, code, words):
    smi.errors[call] = code

    with pytest.raises(DeviceError, match=words):
        await gpus.set_limit(0, 500)


async def test_a_missing_binding_says_where_it_is(monkeypatch):
    monkeypatch.setitem(sys.modules, "amdsmi", None)

    with pytest.raises(DeviceError, match="/opt/rocm/share/amd_smi"):
        await AmdActuator("n1").read()


def test_the_library_follows_the_host_unless_it_is_named(smi, monkeypatch, tmp_path):
    def chosen(**config):
        return hosts.local_actuator(AgentConfig(**config), "n1").LIBRARY

    monkeypatch.setattr(hosts, "_NVIDIA_DRIVER", tmp_path / "nvidia")
    assert (chosen(), chosen(library="nvml")) == ("amdsmi", "NVML")
    (tmp_path / "nvidia").mkdir()
    assert (chosen(), chosen(library="amdsmi")) == ("NVML", "amdsmi")
