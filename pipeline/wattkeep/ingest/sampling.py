"""Settings that suit how often a trace was sampled."""

import math

from wattkeep.model.settings import Settings
from wattkeep.model.units import format_seconds

# One missed sample is bridged, and two are not.
_HELD_INTERVALS = 2.5
# Readings further apart than this are separate moments, not samples of one run.
_SLOWEST_MS = 2 * 3_600_000
_WINDOW_MS = 7000


def adapt_settings(settings: Settings, slowest_ms: float) -> Settings:
    """Raise the stale and jump times to suit the slowest device, unless the user set them."""
    sensors = settings.sensors
    raised: dict[str, float] = {}
    needed_s = math.ceil(_HELD_INTERVALS * slowest_ms / 1000) if slowest_ms <= _SLOWEST_MS else 0
    if "stale_s" not in sensors.model_fields_set and needed_s > sensors.stale_s:
        raised["stale_s"] = float(needed_s)
    jump_s = max(2 * needed_s, math.ceil(min(sensors.stale_s, 1e9)))
    if "jump_s" not in sensors.model_fields_set and jump_s > sensors.jump_s:
        raised["jump_s"] = jump_s
    if not raised:
        return settings
    return settings.model_copy(update={"sensors": sensors.model_copy(update=raised)})


def describe_sampling(interval_ms: int, given: Settings, adapted: Settings) -> list[str]:
    notes = []
    if interval_ms > _WINDOW_MS:
        notes.append(
            f"Readings come every {format_seconds(interval_ms / 1000)}, which is too slow for a "
            "7 s window: peaks between them are not seen."
        )
    if adapted.sensors.stale_s != given.sensors.stale_s:
        notes.append(
            f"To suit the sampling, a reading is held for up to "
            f"{format_seconds(adapted.sensors.stale_s)} (sensors.stale_s)."
        )
    return notes
