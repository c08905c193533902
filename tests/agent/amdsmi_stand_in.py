"""A stand-in for ROCm's `amdsmi` module, written from AMD's documentation of it."""

from enum import IntEnum
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

NOT_SUPPORTED, NO_PERMISSION, DRIVER_NOT_LOADED = 2, 10, 34


class AmdSmiException(Exception):
    def __init__(self, err_code):
        super().__init__(f"Error code:\n\t{err_code}")
        self.err_code = err_code


class AmdSmi:
    """Put it into `sys.modules`. Each of its `gpus` is an MI300X on bare metal."""

    __spec__ = ModuleSpec("amdsmi", None)
    AmdSmiException = AmdSmiException
    AmdSmiTemperatureType = IntEnum("AmdSmiTemperatureType", ["EDGE", "HOTSPOT"], start=0)
    AmdSmiTemperatureMetric = IntEnum("AmdSmiTemperatureMetric", ["CURRENT"], start=0)

    def __init__(self, gpus):
        self.errors, self.sessions = {}, 0
        self.gpus = [
            SimpleNamespace(
                uuid=f"{index:02X}ff74a1-0000-1000-8000-5ca1ab1e0000",
                power={"current_socket_power": 612, "average_socket_power": "N/A"},
                caps={
                    "power_cap": 750_000_000,
                    "default_power_cap": 750_000_000,
                    "dpm_cap": 1,
                    "min_power_cap": 0,
                    "max_power_cap": 750_000_000,
                },
            )
            for index in range(gpus)
        ]

    def _may_fail(self, name):
        if code := self.errors.get(name):
            raise AmdSmiException(code)

    def amdsmi_init(self):
        self._may_fail("init")
        self.sessions += 1

    def amdsmi_shut_down(self):
        self.sessions -= 1

    def amdsmi_get_processor_handles(self):
        return list(self.gpus)

    def amdsmi_get_gpu_device_uuid(self, gpu):
        return gpu.uuid

    def amdsmi_get_gpu_asic_info(self, gpu):
        return {"market_name": "AMD Instinct MI300X"}

    def amdsmi_get_power_info(self, gpu):
        self._may_fail("power")
        return dict(gpu.power)

    def amdsmi_get_power_cap_info(self, gpu):
        self._may_fail("caps")
        return dict(gpu.caps)

    def amdsmi_get_temp_metric(self, gpu, sensor, metric):
        if sensor != self.AmdSmiTemperatureType.HOTSPOT:
            raise AmdSmiException(NOT_SUPPORTED)
        return 71

    def amdsmi_set_power_cap(self, gpu, sensor, cap):
        assert type(cap) is int and sensor == 0
        self._may_fail("set")
        assert cap <= gpu.caps["max_power_cap"]
        gpu.caps["power_cap"] = cap or gpu.caps["default_power_cap"]
