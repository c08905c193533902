"""A grid operator's limits on how fast a site's load may change, and how far it may swing."""

from pathlib import Path
from typing import Self

from pydantic import Field, PositiveFloat, model_validator

from wattkeep.model.units import PositiveSeconds, PositiveWatts
from wattkeep.model.validation import Name, Schema, Version
from wattkeep.schema.documents import find_document


class RampLimit(Schema):
    change: PositiveWatts
    """The most by which the load may rise or fall in any span of `within`."""
    within: PositiveSeconds = Field(ge=1, le=3600)


class SwingLimit(Schema):
    band_hz: tuple[PositiveFloat, PositiveFloat]
    peak_to_peak: PositiveWatts | None = None
    zero_to_peak: PositiveWatts | None = None
    share: float | None = Field(None, gt=0, le=1)
    """Of the mean load, in the same sense as the watts. The smaller of the two holds."""
    within: PositiveSeconds | None = Field(None, le=3600)
    """The span in which a peak and a trough count together. Unset, it is the slowest cycle."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if (self.peak_to_peak is None) == (self.zero_to_peak is None):
            raise ValueError("give one of peak_to_peak and zero_to_peak")
        if not 0.005 <= self.band_hz[0] < self.band_hz[1]:
            raise ValueError("band_hz gives the lowest frequency first, and that is 0.005 or more")
        return self

    @property
    def span_s(self) -> float:
        return self.within or 1 / self.band_hz[0]

    def allowed_w(self, mean_w: float) -> float:
        """Peak to peak."""
        by_share_w = self.share * mean_w if self.share else float("inf")
        if self.peak_to_peak is not None:
            return min(self.peak_to_peak, by_share_w)
        return 2 * min(self.zero_to_peak or 0, by_share_w)


class GridProfile(Schema):
    version: Version = 1
    name: Name
    body: Name | None = None
    example: bool = False
    """It ships with wattkeep, and has not been checked against the operator's own text."""
    ramps: tuple[RampLimit, ...] = ()
    swings: tuple[SwingLimit, ...] = ()

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not (self.ramps or self.swings):
            raise ValueError("a profile needs `ramps` or `swings`")
        return self


def load_profile(name_or_path: str | Path, folder: Path | None = None) -> GridProfile:
    """Load a built-in profile by name, or a YAML file. Raises InputError."""
    return find_document("grid", name_or_path, folder).validate(GridProfile)
