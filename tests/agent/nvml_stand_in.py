"""A stand-in for libnvidia-ml.so.1, underneath the real pynvml.

Its functions are C function pointers with the signatures of nvml.h, so arguments pass through
ctypes as they would to the driver. Its state is a folder, so a test can watch and change it while
another process uses it:

    driver = StandIn.create(tmp_path / "nvml", gpus=4)
    driver.install(monkeypatch)                                 # in this process, or
    subprocess.Popen(driver.command("agent", "--config", ...))  # `wattkeep agent ...` on it
    driver.set(0, power_mw=650_000)       # any key of GPU; `driver.set(DRIVER, root=False)`
    driver.get(0, "limit_mw"), driver.writes()
"""

import ctypes
import json
import sys
import tempfile
import time
from ctypes import POINTER, c_int, c_uint, c_ulonglong, c_void_p
from functools import partial
from pathlib import Path

import pynvml

DRIVER = "driver"
GPU = {
    "power_mw": 312_345,
    "limit_mw": 700_000,
    "min_mw": 200_000,
    "max_mw": 700_000,
    "default_mw": 700_000,
    "name": "NVIDIA H100 80GB HBM3",
    "bmc_limit_mw": 2_000_000,  # Another writer's, which shows only in the enforced limit.
    "throttle": 0,
    "temperature_c": 61,
    "persistent": 1,
    "errors": {},  # The code that a function returns, by its name or "*".
    "hangs": None,  # A function that blocks for as long as it is named here.
    "hung": False,  # Whether a call has blocked.
}
UINT = POINTER(c_uint)


class StandIn:
    def __init__(self, folder):
        self.folder = Path(folder)

    @classmethod
    def create(cls, folder, gpus=4, **settings):
        driver = cls(folder)
        driver.folder.mkdir(parents=True)
        (driver.folder / "writes").touch()
        driver.set(DRIVER, gpus=gpus, root=True, loaded=True, loads=1, sessions=0)
        for index in range(gpus):
            uuid = f"GPU-5ca1ab1e-0000-4000-8000-{index:012x}"
            driver.set(index, **{**GPU, "uuid": uuid, **settings})
        return driver

    def get(self, owner, key):
        return json.loads((self.folder / f"{owner}.{key}").read_text())

    def set(self, owner, **values):
        for key, value in values.items():
            with tempfile.NamedTemporaryFile("w", dir=self.folder, delete=False) as file:
                json.dump(value, file)
            Path(file.name).replace(self.folder / f"{owner}.{key}")

    def writes(self):
        """(index, milliwatts) of every attempt to set a limit, refused ones too, in order."""
        lines = (self.folder / "writes").read_text().splitlines()
        return [tuple(map(int, line.split())) for line in lines]

    def reload(self):
        """Limits are lost, and every GPU gives an unknown error until NVML is started anew."""
        for index in range(self.get(DRIVER, "gpus")):
            self.set(index, limit_mw=self.get(index, "max_mw"))
        self.set(DRIVER, loads=self.get(DRIVER, "loads") + 1)

    def install(self, monkeypatch=None):
        patch = monkeypatch.setattr if monkeypatch else setattr
        patch(pynvml, "CDLL", {"libnvidia-ml.so.1": Library(self)}.__getitem__)
        patch(pynvml, "nvmlLib", None)
        patch(pynvml, "_nvmlGetFunctionPointer_cache", {})

    def command(self, *arguments):
        return [sys.executable, "-P", __file__, str(self.folder), *map(str, arguments)]


class Library:
    def __init__(self, driver):
        self._driver = driver
        self._sessions = 0
        self._load = None
        self._export("nvmlInitWithFlags", self._init, c_uint)
        self._export("nvmlShutdown", self._shutdown)
        self._export("nvmlDeviceGetCount_v2", self._count, UINT)
        self._export("nvmlDeviceGetHandleByIndex_v2", self._handle, c_uint, c_void_p)
        self._device("nvmlDeviceGetUUID", partial(self._text, "uuid"), c_void_p, c_uint)
        self._device("nvmlDeviceGetName", partial(self._text, "name"), c_void_p, c_uint)
        self._getter("nvmlDeviceGetPowerManagementDefaultLimit", c_uint, "default_mw")
        self._device("nvmlDeviceGetEnforcedPowerLimit", self._enforced, UINT)
        self._device("nvmlDeviceGetTemperature", self._temperature, c_uint, UINT)
        self._device("nvmlDeviceSetPowerManagementLimit", self._set_limit, c_uint)
        self._getter("nvmlDeviceGetPowerUsage", c_uint, "power_mw")
        self._getter("nvmlDeviceGetPowerManagementLimit", c_uint, "limit_mw")
        self._getter("nvmlDeviceGetPowerManagementLimitConstraints", c_uint, "min_mw", "max_mw")
        self._getter("nvmlDeviceGetPersistenceMode", c_uint, "persistent")
        self._getter("nvmlDeviceGetCurrentClocksEventReasons", c_ulonglong, "throttle")
        self._getter("nvmlDeviceGetCurrentClocksThrottleReasons", c_ulonglong, "throttle")

    def _export(self, name, function, *types):
        setattr(self, name, ctypes.CFUNCTYPE(c_int, *types)(lambda *given: function(*given) or 0))

    def _device(self, name, function, *types):
        def checked(handle, *arguments):
            index = handle - 1
            if function == self._set_limit:
                with (self._driver.folder / "writes").open("a") as log:
                    log.write(f"{index} {arguments[0]}\n")
            while self._driver.get(index, "hangs") == name:
                self._driver.set(index, hung=True)
                time.sleep(0.005)
            return self._refusal(index, name) or function(index, *arguments)

        self._export(name, checked, c_void_p, *types)

    def _getter(self, name, kind, *keys):
        def fill(index, *pointers):
            for key, pointer in zip(keys, pointers, strict=True):
                pointer[0] = self._driver.get(index, key)

        self._device(name, fill, *[POINTER(kind)] * len(keys))

    def _refusal(self, index, name):
        if not self._sessions:
            return pynvml.NVML_ERROR_UNINITIALIZED
        if self._load != self._driver.get(DRIVER, "loads"):
            return pynvml.NVML_ERROR_UNKNOWN
        if index >= self._driver.get(DRIVER, "gpus"):
            return pynvml.NVML_ERROR_INVALID_ARGUMENT
        errors = self._driver.get(index, "errors")
        return errors.get(name) or errors.get("*")

    def _init(self, _flags):
        if not self._driver.get(DRIVER, "loaded"):
            return pynvml.NVML_ERROR_DRIVER_NOT_LOADED
        if not self._sessions:  # Starts are counted, and only the first one attaches.
            self._load = self._driver.get(DRIVER, "loads")
        self._sessions += 1
        return self._driver.set(DRIVER, sessions=self._sessions)

    def _shutdown(self):
        if not self._sessions:
            return pynvml.NVML_ERROR_UNINITIALIZED
        self._sessions -= 1
        return self._driver.set(DRIVER, sessions=self._sessions)

    def _count(self, count):
        count[0] = self._driver.get(DRIVER, "gpus")
        return 0 if self._sessions else pynvml.NVML_ERROR_UNINITIALIZED

    def _handle(self, index, handle):
        c_void_p.from_address(handle).value = index + 1
        return self._refusal(index, "nvmlDeviceGetHandleByIndex_v2")

    def _text(self, key, index, buffer, size):
        text = self._driver.get(index, key).encode() + b"\0"
        if len(text) > size:
            return pynvml.NVML_ERROR_INSUFFICIENT_SIZE
        ctypes.memmove(buffer, text, len(text))
        return 0

    def _enforced(self, index, limit):
        limit[0] = min(self._driver.get(index, key) for key in ("limit_mw", "bmc_limit_mw"))

    def _temperature(self, index, sensor, temperature):
        temperature[0] = self._driver.get(index, "temperature_c")
        return 0 if sensor == 0 else pynvml.NVML_ERROR_INVALID_ARGUMENT

    def _set_limit(self, index, limit_mw):
        if not self._driver.get(DRIVER, "root"):
            return pynvml.NVML_ERROR_NO_PERMISSION
        if not self._driver.get(index, "min_mw") <= limit_mw <= self._driver.get(index, "max_mw"):
            return pynvml.NVML_ERROR_INVALID_ARGUMENT
        return self._driver.set(index, limit_mw=limit_mw)


if __name__ == "__main__":
    from wattkeep_cli.main import main

    StandIn(sys.argv.pop(1)).install()
    main()
