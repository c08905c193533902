"""What the parts of the live check add to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from wattkeep.model.site_safety import Finding, Severity

_NAMES_SHOWN = 3


@dataclass
class Report:
    figures: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def error(self, subject: str, message: str) -> None:
        self.findings.append(Finding(Severity.ERROR, subject, message))

    def warn(self, subject: str, message: str) -> None:
        self.findings.append(Finding(Severity.WARNING, subject, message))


def some(names: Sequence[str]) -> str:
    shown, more = ", ".join(names[:_NAMES_SHOWN]), len(names) - _NAMES_SHOWN
    return f"{shown} and {more:,} more" if more > 0 else shown


def least_offset_s(low_s: float, high_s: float) -> float:
    """Of the offsets between two bounds, the one nearest to none: all that is certain."""
    return min(max(0.0, low_s), high_s)
