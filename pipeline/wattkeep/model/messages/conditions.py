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
