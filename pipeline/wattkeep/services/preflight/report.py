"""Collects the findings of the live check."""

from dataclasses import dataclass, field
from typing import Any

from wattkeep.planning.breaker_safety import FindingSeverity, SafetyFinding


@dataclass
class Report:
    figures: dict[str, Any] = field(default_factory=dict)
    findings: list[SafetyFinding] = field(default_factory=list)

    def error(self, subject: str, message: str) -> None:
        self.findings.append(SafetyFinding(FindingSeverity.ERROR, subject, message))

    def warn(self, subject: str, message: str) -> None:
        self.findings.append(SafetyFinding(FindingSeverity.WARNING, subject, message))


def least_offset_s(low_s: float, high_s: float) -> float:
    """The smallest offset that the two bounds allow, which is all that is certain."""
    return min(max(0.0, low_s), high_s)
