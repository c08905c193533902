"""What a message must satisfy beyond its types, whatever the site. The stages check the rest."""

import math
from collections.abc import Sized

import numpy as np
from msgspec.structs import astuple

from wattkeep.model.arrays import F32
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import (
    CapCommand,
    Curtail,
    JobAssignment,
    JobCommand,
    Maintenance,
    RerouteCommand,
    Silence,
)
from wattkeep.model.messages.frames import TICK_MS, Message, NicFrame, PowerFrame, Readings
from wattkeep.model.messages.reports import Budgets, DomainReport, Room
from wattkeep.model.messages.results import Table

# The last second that a signed 64-bit count of nanoseconds can hold.
LAST_TICK = 9_223_372_035
_COLUMN = tuple, np.ndarray


def check(message: Message) -> None:
    """Refuse a message whose fields contradict each other. Raises InputError."""
    if not 0 <= message.tick <= LAST_TICK:
        raise InputError(f"tick {message.tick} is not a time in Unix seconds")
    match message:
        case PowerFrame():
            _check_power(message)
        case NicFrame():
            _check_nic(message)
        case DomainReport():
            _check_report(message)
        case CapCommand():
            _same_length("caps", message.jobs, message.cap_w, message.floor_w, message.fallback_w)
            _same_length("caps", message.jobs, message.scales or message.jobs)
        case JobAssignment():
            _same_length("seats", message.rack, message.job, message.members)
        case JobCommand():
            _same_length("room", message.line_w, message.room_w)
            _require(bool((message.closed_by < len(message.room_w)).all()), "closed_by: no limit")
        case RerouteCommand():
            _check_reroute(message)
        case Maintenance() | Silence():
            _require(message.start <= message.end, "the maintenance ends before it starts")
        case Curtail():
            _finite("ramp_w_per_s", message.ramp_w_per_s)
        case Table():
            for name in ("start", "end"):
                time = getattr(message, name, None) or 0
                _require(0 <= time <= LAST_TICK, f"{name} {time} is not a time in Unix seconds")
            _same_length("columns", *_columns(astuple(message)))


def _check_power(frame: PowerFrame) -> None:
    _check_readings("sensors", frame.sensors)
    slots = frame.placement
    _same_length("placement", slots.job, slots.rack, slots.gpus)
    _require(
        # A negative number reads as a huge one.
        not np.count_nonzero(slots.job.view(np.uint32) >= len(slots.jobs)),
        "placement: a slot names a job that is not listed",
    )
    if frame.members:
        _same_length("members", slots.job, frame.members)
    if frame.gpus is not None:
        _check_readings("gpus.power", frame.gpus.power)
        _same_length("gpus", slots.job, frame.gpus.power, frame.gpus.applied_w, frame.gpus.throttle)
        _finite("gpus.applied_w", frame.gpus.applied_w)
        for name, column in (("silent", frame.gpus.silent), ("median_w", frame.gpus.median_w)):
            if column is not None:
                _same_length(f"gpus.{name}", slots.job, column)
                _finite(f"gpus.{name}", column)
    if frame.cooling is not None:
        _check_readings("cooling", frame.cooling.sensors)
    if ports := frame.ports:
        _same_length("ports", ports.owners, ports.names)
        for part in filter(None, (ports.states, ports.counts)):
            link, *others = astuple(part)
            _same_length("ports", link, *others)
            is_listed = not np.count_nonzero(link.view(np.uint32) >= len(ports.names))
            _require(is_listed, "ports: a row names a port that is not listed")
    _finite("fast_w", frame.fast_w)
    _require(frame.interval_ms > 0, "interval_ms must be above zero")


def _check_readings(name: str, readings: Readings) -> None:
    _same_length(name, readings.values, readings.covered_ms, readings.age_ms)
    _finite(name, readings.values)
    if np.count_nonzero(readings.covered_ms > TICK_MS):
        raise InputError(f"{name}: covered_ms is longer than a tick")


def _check_nic(frame: NicFrame) -> None:
    _require(0 <= frame.chunk < frame.chunks, f"there is no chunk {frame.chunk} of {frame.chunks}")
    for name, part in (("states", frame.states), ("counts", frame.counts), ("paths", frame.paths)):
        if part is not None:
            _same_length(name, *astuple(part))


def _check_reroute(command: RerouteCommand) -> None:
    _require(bool((command.denied >= 0).all()), "denied: a link's number is negative")
    _require(command.down is None or bool((command.down >= 0).all()), "down: a link is negative")
    if (weight := command.plane_weight) is not None:
        _finite("plane_weight", weight)
        _require(bool((weight >= 0).all()), "plane_weight: a share is negative")


def _check_report(report: DomainReport) -> None:
    _same_length("loads", *_columns(astuple(report.loads)))
    _finite("power_w", report.power_w)
    _finite("coverage", report.coverage)
    _finite("covered_s", report.covered_s)
    _finite("fast_w", report.fast_w)
    if report.cooling is not None:
        _require(not any(map(math.isinf, astuple(report.cooling))), "cooling: a value is infinite")
    _finite("loads.read_gpus", report.loads.read_gpus)
    if report.budgets is not None:
        _check_budgets(report.budgets, len(report.loads.jobs))
    if report.room is not None:
        _check_room(report.room, report.loads.jobs)


def _check_room(room: Room, jobs: Sized) -> None:
    _same_length("room", room.line_w, room.room_w, room.floor_room_w)
    _same_length("room", jobs, room.job_floor_w, room.job_freed_w)
    for figure in (room.yield_w, room.job_floor_w, room.job_freed_w):
        _finite("room", figure)
    for each in room.shortages:
        _same_length("shortages", each.job, each.freed_w)
        _finite("shortages", each.freed_w)
        _finite("shortages", each.margin_w)
        _require(
            0 <= each.limit < len(room.room_w)
            and bool((each.job.view(np.uint32) < len(jobs)).all()),
            "shortages: one names what is not listed",
        )


def _check_budgets(budgets: Budgets, jobs: int) -> None:
    _same_length("budgets", budgets.devices, budgets.reading_w, budgets.limit_w, budgets.spare_w)
    claims = budgets.device, budgets.job, budgets.gpus, budgets.level_w, budgets.wanting
    _same_length("budgets", *claims)
    for each in (
        budgets.reading_w,
        budgets.limit_w,
        budgets.spare_w,
        budgets.gpus,
        budgets.level_w,
    ):
        _finite("budgets", each)
    _require(
        bool((budgets.device.view(np.uint32) < len(budgets.devices)).all())
        and bool((budgets.job.view(np.uint32) < jobs).all() and (budgets.gpus > 0).all())
        and bool((np.diff(budgets.device) >= 0).all()),
        "budgets: a claim has no GPUs, is out of order, or names what is not listed",
    )


def _columns(values: tuple[object, ...]) -> list[Sized]:
    return [value for value in values if isinstance(value, _COLUMN)]


def _same_length(name: str, *columns: Sized) -> None:
    if len(set(map(len, columns))) > 1:
        raise InputError(f"{name}: the arrays differ in length")


def _finite(name: str, values: F32 | float | None) -> None:
    if values is None:
        return
    if isinstance(values, np.ndarray):
        sound = bool(np.count_nonzero(np.isfinite(values)) == len(values))
    else:
        sound = math.isfinite(values)
    if not sound:
        raise InputError(f"{name}: a value is NaN or infinite; mark it absent instead")


def _require(holds: bool, cause: str) -> None:
    if not holds:
        raise InputError(cause)
