"""Messages for the tests of the wire, the transport and the sinks."""

from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import get_args, get_origin

import msgspec
import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from wattkeep.model.jobs import Sharing
from wattkeep.model.messages.commands import RerouteCommand
from wattkeep.model.messages.conditions import Severity
from wattkeep.model.messages.frames import HeardPorts, Origin, PowerFrame, Readings
from wattkeep.model.messages.results import Alert, PowerRows, Reroute
from wattkeep.model.speed_curves import SPEED_CURVES

TICK = 1_800_000_000
# Fields whose type allows more than the wire does.
_NARROW = {"chunk": st.just(0), "chunks": st.just(1), "interval_ms": st.integers(1, 60_000)}
_CURVES = [(), *SPEED_CURVES.values()]


def plain(value):
    """A form in which `==` compares arrays bit for bit, and NaN equals itself."""
    if isinstance(value, msgspec.Struct):
        return type(value).__name__, plain(msgspec.structs.astuple(value))
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.tobytes()
    if isinstance(value, tuple | list):
        return tuple(map(plain, value))
    return "nan" if value != value else value


@cache
def any_of(kind, rows):
    """Sound messages of a type, made from its annotations, with `rows` in every array."""
    if kind is Sharing:
        return st.builds(Sharing, st.floats(0.5, 2), st.floats(0, 1), st.sampled_from(_CURVES))
    if get_origin(kind) is UnionType or NoneType in get_args(kind):
        return st.one_of([any_of(each, rows) for each in get_args(kind)])
    if get_origin(kind) is tuple:
        return st.tuples(*[any_of(get_args(kind)[0], rows)] * rows)
    if get_args(kind):
        (scalar,) = get_args(get_args(kind)[-1]) or get_args(kind)[-1:]
        bounds = {"min_value": 0, "max_value": 1000} if scalar is np.uint16 else {}
        finite = {"allow_nan": False, "allow_infinity": False}
        return arrays(scalar, rows, elements=bounds | finite)
    if issubclass(kind, Enum):
        return st.sampled_from(kind)
    if issubclass(kind, msgspec.Struct):
        fields = {
            field.name: _NARROW.get(field.name, any_of(field.type, rows))
            for field in msgspec.structs.fields(kind)
        }
        if kind.__name__ == "Placement":
            fields["job"] = st.just(np.arange(rows, dtype=np.int32))
        if kind.__name__ == "Budgets":
            fields["device"] = fields["job"] = st.just(np.arange(rows, dtype=np.int32))
            fields["gpus"] = arrays(np.float32, rows, elements=st.floats(1, 999, width=32))
        if kind.__name__ == "Shortage":
            fields["limit"], fields["job"] = st.just(0), st.just(np.arange(rows, dtype=np.int32))
        if kind.__name__ == "JobCommand":
            fields["closed_by"] = st.just(np.arange(rows, dtype=np.int32) - 1)
        if kind.__name__ in ("Maintenance", "Silence"):
            fields["end"] = st.integers(2**32, 2**33)
        if kind.__name__ == "Oscillation":
            fields["start"] = fields["end"] = st.floats(0, 2**33)
        if kind is HeardPorts:
            listed = np.arange(rows, dtype=np.int32)
            for name in ("states", "counts"):
                fields[name] = fields[name].map(
                    lambda x: x and msgspec.structs.replace(x, link=listed)
                )
        if kind is RerouteCommand:
            fields["denied"] = arrays(np.int32, rows, elements={"min_value": 0})
            fields["down"] = st.none() | fields["denied"]
            fields["plane_weight"] = st.none() | arrays(
                np.float32, rows, elements=st.floats(0, 1, width=32)
            )
        return st.builds(kind, **fields)
    return {
        int: st.integers(0, 2**32),
        float: st.floats(allow_nan=False, allow_infinity=False),
        str: st.text(max_size=8),
        bool: st.booleans(),
        bytes: st.binary(max_size=8),
        NoneType: st.none(),
        msgspec.UnsetType: st.just(msgspec.UNSET),
    }[kind]


def power_frame(site, domain=0, tick=TICK, origin=Origin.SIMULATED):
    """A frame that fits the site, in which every sensor reads 1."""
    count = site.sensors.domain_bounds[domain + 1] - site.sensors.domain_bounds[domain]
    sensors = Readings(
        np.ones(count, np.float32), np.full(count, 1000, np.uint16), np.zeros(count, np.uint32)
    )
    layout = site.sensors.digests[domain]
    return PowerFrame(tick, domain, origin, layout, sensors, site.placements[domain])


def windows(devices, tick=TICK, power_w=None):
    power = np.array(range(len(devices)) if power_w is None else power_w, np.float32)
    ones = np.ones(len(devices), np.float32)
    return PowerRows(
        tick, 1, tuple(devices), ("rack",) * len(devices), power, power, ones, ones, ones
    )


def alert(name="a", tick=TICK, start=TICK, end=None, subject="msb-1"):
    return Alert(tick, name, "overload", subject, Severity.CRITICAL, "too much", start, end)


def reroute_command(denied, tick=TICK):
    return RerouteCommand(tick, Origin.LIVE, tick + 20, 0, np.array(denied, np.int32))


def reroute(denied_by_name, tick=TICK):
    numbers = np.arange(len(denied_by_name), dtype=np.int32)
    denied = np.array(list(denied_by_name.values()), np.uint8)
    return Reroute(tick, "building-1", tuple(denied_by_name), numbers, denied)
