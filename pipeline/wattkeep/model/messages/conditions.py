"""What can be wrong. The site stage turns conditions into alerts."""

from enum import StrEnum

import msgspec

from wattkeep.model.state import stored_as


@stored_as("severity")
class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"


@stored_as("condition")
class Condition(msgspec.Struct, frozen=True):
    """Something that is wrong now. It is an alert for as long as a stage keeps reporting it."""

    rule: str
    subject: str
    severity: Severity
    summary: str


def silence_subject(rule: str, place: str) -> str:
    """That of the alert which stands for a silence."""
    return f"{rule} at {place}"


def silenced_by(subject: str) -> tuple[str, str]:
    """The rule and the place."""
    rule, _, place = subject.partition(" at ")
    return rule, place
