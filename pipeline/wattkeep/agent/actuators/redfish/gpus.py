"""Finds a BMC's GPUs by following its links, and reads their resources.

Caps are addressed by index, so a GPU that fails must never renumber its neighbours: one that is
absent, unreadable or no longer listed keeps its place.
"""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from wattkeep.agent.actuators.protocol import GpuState
from wattkeep.model.errors import DeviceError
from wattkeep.system.redfish.http import ROOT, ResourceError, dig, link, natural_order
from wattkeep.system.redfish.session import Session, members

log = logging.getLogger(__name__)

_LARGEST_VALUE = 50_000
"""Of watts or degrees. Above it are the codes for "no value", such as 65535."""
_THROTTLE_BITS = {
    "Idle": 0x1,
    "UserDefined": 0x2,
    "AppClock": 0x2,
    "SWPowerCap": 0x4,
    "ClockOptimizedForPower": 0x4,
    "HWSlowdown": 0x8,
    "SyncBoost": 0x10,
    "SWThermalSlowdownTavg": 0x20,
    "SWThermalSlowdownTlimit": 0x20,
    "ClockOptimizedForThermalEngage": 0x20,
    "Current GPU temperature above the GPU Max Operating Temperature or Current memory "
    "temperature above the Memory Max Operating Temperature": 0x20,
    "HWThermalSlowdown": 0x40,
    "HWPowerBrakeSlowdown": 0x80,
    "DisplayClock": 0x100,
    **dict.fromkeys(("NA", "None", ""), 0),
}
"""From the names in NVIDIA's BMC firmware, old and new, to NVML's bits."""
_MAX_UNKNOWN_REASONS = 32
_unknown_reasons: set[str] = set()


@dataclass(slots=True)
class RedfishGpu:
    path: str
    processor: dict[str, Any] | None
    """Its Processor resource, or None if that must be read again."""
    throttle: int | None = None
    read_at_s: float = 0.0
    throttle_read_at_s: float = 0.0


class Inventory:
    def __init__(self, session: Session) -> None:
        self.gpus: list[RedfishGpu] = []
        self._session = session
        self._known: dict[str, RedfishGpu | None] = {}
        """Every processor that was seen. None is one of another kind."""
        self._pages: dict[str, dict[str, Any]] = {}
        """Those of a walk that ran out of time, so that the next call gets further."""

    async def discover(self) -> None:
        try:
            for path in await self._processor_paths():
                if path not in self._known:
                    self._known[path] = await self._identify(path)
        except ResourceError:
            self._pages.clear()
            raise
        self._pages.clear()
        self.gpus = sorted(
            filter(None, self._known.values()), key=lambda gpu: natural_order(gpu.path)
        )
        if not self.gpus:
            self._known.clear()
            raise DeviceError("the BMC lists no GPU; check that the host is powered on")

    async def _processor_paths(self) -> list[str]:
        if not (systems := link(await self._page(ROOT), "Systems")):
            raise ResourceError("the service has no Systems; check that the URL is a host's BMC")
        paths = []
        for system in await members(self._page, systems):
            if processors := link(await self._page(system), "Processors"):
                paths += await members(self._page, processors)
        return paths

    async def _page(self, path: str) -> dict[str, Any]:
        if path not in self._pages:
            self._pages[path] = await self._session.get(path)
        return self._pages[path]

    async def _identify(self, path: str) -> RedfishGpu | None:
        name = path.rpartition("/")[2].upper()
        try:
            processor = await self._session.get(path)
        except ResourceError:
            if not re.search("GPU|CPU|FPGA", name):
                raise
            processor = None
        kind = dig(processor, "ProcessorType")
        return (
            RedfishGpu(path, processor) if kind == "GPU" or (not kind and "GPU" in name) else None
        )


def gpu_state(index: int, gpu: RedfishGpu, metrics: dict[str, Any], origin: str) -> GpuState:
    """From an EnvironmentMetrics resource."""
    power_w = _number(dig(metrics, "PowerWatts", "Reading"))
    control = metrics.get("PowerLimitWatts")
    if power_w is None:
        power_w = _number(dig(control, "Reading"))
    is_off = dig(control, "ControlMode") == "Disabled"
    # Zeros stand for values that the BMC has not yet had from the GPU.
    set_point_w = None if is_off else _number(dig(control, "SetPoint")) or None
    requested_w = None if is_off else requested_limit_w(metrics)
    limit_w = requested_w or set_point_w
    if power_w is None and limit_w is None:
        raise ResourceError("the BMC gives neither its power nor its limit; is the host on?")
    return GpuState(
        index=index,
        identity=_uuid(gpu.processor) or f"{origin}{gpu.path}",
        power_w=power_w,
        limit_w=limit_w,
        enforced_w=set_point_w if requested_w else None,
        min_w=_number(dig(control, "AllowableMin")),
        max_w=_number(dig(control, "AllowableMax")) or None,
        throttle=gpu.throttle,
        temperature_c=_number(dig(metrics, "TemperatureCelsius", "Reading")),
    )


def requested_limit_w(metrics: dict[str, Any]) -> float | None:
    """What was written, where NVIDIA's BMC tells it. Its `SetPoint` is then the limit in force."""
    return _number(dig(metrics, "Oem", "Nvidia", "RequestedOneshotPowerLimitWatts")) or None


def throttle_mask(processor_metrics: dict[str, Any]) -> int | None:
    reasons = dig(processor_metrics, "Oem", "Nvidia", "ThrottleReasons")
    if not isinstance(reasons, list):
        return None
    for name in {str(each)[:200] for each in reasons} - _THROTTLE_BITS.keys() - _unknown_reasons:
        if len(_unknown_reasons) < _MAX_UNKNOWN_REASONS:
            _unknown_reasons.add(name)
            log.warning("a BMC gives the throttle reason %r, which is unknown and left out", name)
    return sum({_THROTTLE_BITS.get(str(reason), 0) for reason in reasons})


def _uuid(processor: dict[str, Any] | None) -> str | None:
    """As NVML spells it. Placeholders, all zeros or all ones, would be shared between GPUs."""
    with suppress(ValueError):
        uuid = UUID(str(dig(processor, "UUID")).removeprefix("GPU-"))
        if len(set(uuid.hex)) > 1:
            return f"GPU-{uuid}"
    return None


def _number(value: object) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value) if 0 <= value <= _LARGEST_VALUE else None
    return None
