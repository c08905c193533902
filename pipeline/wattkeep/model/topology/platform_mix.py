"""A site's platforms, and how a cap on one translates to another.

A synchronous job runs at the speed of its slowest GPU, so all its GPUs should be slowed alike. It
has one cap, in watts of its *scale*: that of its platforms whose highest limit is lowest. On each
other platform, the cap stands for the limit that gives the same speed.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from wattkeep.model.arrays import F64, I64
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.topology.hardware import Platform
from wattkeep.model.topology.tree import Tree

MAX_PLATFORMS = 32
# Where a curve is flat, this much slope lets each speed have one limit.
_TILT = 1e-6


class PlatformMix:
    """Platforms are numbered by their highest limit. A set of them is a mask, one bit for each."""

    def __init__(self, main: Platform | None, others: Sequence[Platform] = ()) -> None:
        self.platforms = sorted([main, *others] if main else [], key=lambda p: (p.max_cap, p.name))
        self.is_mixed = bool(others)
        self.index = {each.name: i for i, each in enumerate(self.platforms)}
        self.main = self.index[main.name] if main else 0
        """That of racks which name no other."""
        self.max_cap_w = np.array([each.max_cap for each in self.platforms])
        self.idle_w = np.array([each.idle for each in self.platforms])
        self._curves = [_relative_curve(each) for each in self.platforms]

    def of_devices(self, tree: Tree) -> I64:
        return np.array([self.index.get(d.platform, self.main) for d in tree.devices], np.int64)

    def convert(self, cap_w: F64, source: I64 | int, target: I64 | int) -> F64:
        """The limit on each target platform that gives the same speed. Zero and no limit stay."""
        result = np.array(cap_w, np.float64)
        if not self.is_mixed:
            return result
        count = len(self.platforms)
        pairs = np.broadcast_to(np.asarray(source) * count + target, result.shape)
        for pair in np.unique(pairs).tolist():
            (from_w, from_speed), (to_w, to_speed) = (self._curves[i] for i in divmod(pair, count))
            if from_w is not to_w:
                rows = (pairs == pair) & np.isfinite(result)
                speed = np.interp(result[rows], from_w, from_speed)
                result[rows] = np.round(np.interp(speed, to_speed, to_w), 6)
        return result

    def speed(self, cap_w: F64, max_cap_w: F64, scale: I64 | int) -> F64:
        """At a job's cap, where its highest is `max_cap_w`. The site has a platform."""
        if not self.is_mixed:
            # A site of version 1 stretches its one curve over racks of any other hardware.
            return self.platforms[0].speed(cap_w * self.max_cap_w[0] / max_cap_w)
        speeds = np.array([each.speed(cap_w) for each in self.platforms])
        rows = np.broadcast_to(scale, speeds.shape[1:])[None]
        return np.asarray(np.take_along_axis(speeds, rows, axis=0)[0])

    def members(self, masks: I64) -> I64:
        """Masks × platforms: 1 where the platform is in the set."""
        return (masks[:, None] >> np.arange(len(self.platforms))) & 1

    def scale_names(self, masks: I64) -> tuple[str, ...]:
        """As `CapCommand.scales` has them."""
        spans = (masks & (masks - 1)) > 0
        names = np.array([each.name for each in self.platforms])[scale_of(masks)]
        return tuple(np.where(spans, names, "").tolist()) if spans.any() else ()

    def for_hosts(self, command: CapCommand, platform: int) -> CapCommand:
        """The command in the watts of one platform's GPUs."""
        if not command.scales:
            return command
        scale = np.array([self.index.get(name, platform) for name in command.scales], np.int64)
        limits_w = np.array([command.cap_w, command.floor_w, command.fallback_w], np.float64)
        cap_w, floor_w, fallback_w = self.convert(limits_w, scale, platform).astype(np.int32)
        return replace(command, cap_w=cap_w, floor_w=floor_w, fallback_w=fallback_w, scales=())


def scale_of(masks: I64) -> I64:
    """The first platform of each set."""
    return np.asarray(np.log2(masks & -masks), np.int64)


def _relative_curve(platform: Platform) -> tuple[F64, F64]:
    """Limits from zero to the highest, and speeds that rise strictly from 0 to 1."""
    knees_w = (cap_w for cap_w, _ in platform.speed_curve if cap_w < platform.max_cap)
    limits_w = np.array([0, *sorted(knees_w), platform.max_cap])
    speeds = platform.speed(limits_w) + _TILT * limits_w / platform.max_cap
    return limits_w, speeds / speeds[-1]
