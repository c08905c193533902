"""A measured figure with its spread, its baseline from the same run, and its target."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Series:
    """One quantity, measured once in each round."""

    name: str
    unit: str
    rounds: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)

    def over(self, baseline: "Series", name: str) -> "Series":
        """Round by round, so that a slow spell of the machine falls on both sides."""
        return Series(name, "×", [a / b for a, b in zip(self.rounds, baseline.rounds, strict=True)])

    def __str__(self) -> str:
        unit = self.unit if self.unit in ("×", "") else f" {self.unit}"
        spread = f" ({_number(min(self.rounds))} to {_number(max(self.rounds))})"
        return f"{_number(self.median)}{unit}{spread * (len(self.rounds) > 1)}"


@dataclass(frozen=True)
class Figure:
    measured: Series
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        low, high, value = self.at_least, self.at_most, self.measured.median
        return (low is not None and value < low) or (high is not None and value > high)

    def __str__(self) -> str:
        bounds = (("at least", self.at_least), ("at most", self.at_most))
        target = ", ".join(f"{word} {_number(at)}" for word, at in bounds if at is not None)
        verdict = target and f"{target}: {'**missed**' if self.missed else 'met'}"
        return f"| {self.measured.name} | {self.measured} | {verdict} |"
