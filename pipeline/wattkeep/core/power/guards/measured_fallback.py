"""The cap at which GPUs are safe with no controller, by what meters and hosts have shown.

The site file's fallback knows only the loads that the file lists, and trusts GPUs to keep their
limits. This one takes each device's other load from its meter, allows for GPUs that draw over their
limit, and leaves the same margin under the rating as Dimmer does. Hosts get the lower of the two.
"""

import numpy as np

from wattkeep.core.power.lags.alignment import Alignment
from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.slots import Claims
from wattkeep.model.arrays import F32, F64
from wattkeep.model.messages.frames import Throttle
from wattkeep.model.state import Processor, stored
from wattkeep.schema.settings.power import DimmerSettings

_EVERY_S = 5
_MOST_OVERSHOOT, _FORGETTING = 1.25, 0.001
_STEP = 0.005
"""Shares are rounded down to this, so that noise seldom changes a command."""


class MeasuredFallback(Processor, tag="measured_fallback"):
    _overshoot: F64 = stored("overshoot")
    """For each rack: draw ÷ limit, and at least 1."""
    _share: F64 = stored("share")
    """For each device, of its GPUs' highest limit. It stands while the device is not measured."""

    def __init__(self, racks: int, devices: int, settings: DimmerSettings) -> None:
        self._settings = settings
        self._overshoot, self._share = np.ones(racks), np.ones(devices)
        self._claims: Claims | None = None

    def step(
        self, tick: int, claims: Claims, state: SlotState, seen: Alignment, limit_w: F64
    ) -> None:
        if tick % _EVERY_S:
            return
        slots, watched = claims.slots, seen.meters.watched
        self._follow_overshoot(claims, state, seen.limits.highest_w)
        meter_w, gpus_w = seen.meters.means_w()
        room_w = self._settings.trigger_share * limit_w[watched] - meter_w
        allowed_w = gpus_w + np.minimum(room_w, room_w / self._settings.slope)
        each_w = slots.max_cap_w[slots.job] * self._overshoot[slots.location]
        full_w = claims.by_device(each_w, len(limit_w))[watched]
        share = np.floor(np.clip(allowed_w / np.maximum(full_w, 1), 0, 1) / _STEP) * _STEP
        self._share[watched] = np.where(np.isnan(share), self._share[watched], share)
        self._claims = None

    def job_shares(self, claims: Claims) -> F32:
        """For each job, the lowest of its devices'."""
        if claims is not self._claims:
            shares = np.ones(len(claims.slots.jobs))
            np.minimum.at(shares, claims.job, self._share[claims.device])
            self._claims, self._job_shares = claims, shares.astype(np.float32)
        return self._job_shares

    def _follow_overshoot(self, claims: Claims, state: SlotState, highest_w: F64) -> None:
        """It rises at once, and falls only while GPUs that are held by their limit keep it."""
        rack = claims.slots.location
        ratio = state.draw_w / np.where((highest_w > 0) & ~state.blind, highest_w, np.inf)
        self._overshoot[rack[state.throttle & Throttle.CAP.value > 0]] *= 1 - _FORGETTING
        np.maximum.at(self._overshoot, rack, ratio)
        np.clip(self._overshoot, 1, _MOST_OVERSHOOT, out=self._overshoot)
