"""What a comparison of policies keeps of one run, for its plot."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LoadTrace:
    """The true load ÷ rating of whichever breaker is tightest, for each second of a run."""

    load: list[float]
    load_7s: list[float]
    trips_s: list[int]
