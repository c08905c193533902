"""What cooling readings mean, and their units."""

import math

from wattkeep.ingest.formats.metrics.parsing import Value
from wattkeep.ingest.mapping.values import Convert
from wattkeep.model.topology.cooling import PLAUSIBLE, Gauge
from wattkeep.model.units import WATTS_PER_UNIT
from wattkeep.schema.deployment.gateway import Reads

COOLING_METRIC = "wattkeep_cooling"
"""It needs no rule: the tag `device` names a loop, rack or MSB, and each field is a `Gauge`."""
GAUGES = {
    Reads.COOLANT_FLOW: Gauge.FLOW,
    Reads.COOLANT_SUPPLY: Gauge.SUPPLY,
    Reads.COOLANT_RETURN: Gauge.RETURN,
    Reads.PUMP_POWER: Gauge.PUMP,
    Reads.CHILLER_POWER: Gauge.CHILLER,
    Reads.WATER_FLOW: Gauge.WATER,
    Reads.RACK_TEMPERATURE: Gauge.DIE,
}
_FACTORS = WATTS_PER_UNIT | {"L/min": 1, "L/s": 60, "m3/h": 1000 / 60, "gpm": 3.785411784}


def reading(gauge: Gauge, unit: str = "W") -> Convert:
    """Watts, which a rule has unless it says otherwise, stand for the gauge's own unit."""
    factor, offset = (5 / 9, -32) if unit == "F" else (_FACTORS.get(unit, 1), 0)
    lowest, highest = PLAUSIBLE[gauge]

    def convert(raw: Value) -> float | None:
        try:
            number = math.nan if isinstance(raw, bool) else float(raw)
        except ValueError:
            return None
        value = (number + offset) * factor
        return value if lowest <= value <= highest else None

    return convert
