"""The shares of its limit between which each device is held.

Where Dimmer knows only the last 7 s, it needs a band wide enough for their noise. Where it can
replay the worst recent load, it holds that just under the trigger. With `trigger: auto` and a
trusted meter, the trigger is the highest line that the meter can vouch for.
"""

from dataclasses import dataclass

import numpy as np

from wattkeep.model.arrays import F64, Bools
from wattkeep.schema.settings.power import DimmerSettings, auto_trigger

_CLOSE = 0.1
"""The narrow band, as a share of the wide one."""
_EDGE = 0.1
"""How far inside the wide band a small correction aims, as a share of the deadband."""


@dataclass(frozen=True, slots=True)
class Bands:
    """For each device."""

    replayed: Bools
    by_second: Bools
    """Its worst second is held under the trigger, and not only its worst 7 s."""
    trigger: F64
    target: F64
    low: F64
    edge: F64

    def aim(self, load: F64, starting: Bools) -> F64:
        """The share to steer to.

        That is the target, unless the load is only just outside a wide band. Noise is then the
        likely cause, so it aims just inside the nearer edge.
        """
        inside = np.clip(load, self.low + self.edge, self.trigger - self.edge)
        slight = (np.abs(load - inside) < 3 * self.edge) & ~starting
        return np.where(slight, inside, self.target)


def find_bands(settings: DimmerSettings, replayed: Bools, accuracy: F64) -> Bands:
    """`accuracy` is NaN for a device with no trusted meter of its own."""
    by_second = replayed & ~np.isnan(accuracy) & (settings.trigger == "auto")
    trigger = np.where(by_second, auto_trigger(accuracy), settings.trigger_share)
    is_close = replayed & (settings.target is None)
    width = np.where(is_close, _CLOSE, 1)
    under = settings.trigger_share - settings.target_share
    target = np.where(is_close | by_second, trigger - width * under, settings.target_share)
    edge = np.where(is_close, 0, _EDGE * settings.deadband)
    return Bands(replayed, by_second, trigger, target, target - width * settings.deadband, edge)
