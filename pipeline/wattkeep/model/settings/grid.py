"""Settings of the grid processors."""

from wattkeep.model.documents import Schema
from wattkeep.model.units import Share


class OscillationSettings(Schema):
    min_amplitude: Share = 0.01
    """Swings under this share of the mean, zero to peak, are not reported."""
