"""What each alert means, what wattkeep does about it, and what a person should do next.

The words are in `wattkeep_config/alerts/rules.yaml`. The runbook is generated from them, and a test
holds them to the conditions that the code raises.
"""

from collections.abc import Mapping
from types import MappingProxyType

from pydantic import Field

from wattkeep.model.messages.conditions import Severity
from wattkeep.model.validation import Name, Schema, Version
from wattkeep.schema.documents import find_document


class AlertRule(Schema):
    """Each text is one line, with commands, settings and other rules in backticks."""

    group: Name
    """Its section of the runbook."""
    severities: tuple[Severity, ...] = Field(min_length=1)
    subject: Name
    """What an alert's subject names."""
    meaning: Name
    did: Name
    """What wattkeep does by itself. It stands alone, and is true of every alert of the rule."""
    next: Name
    """What the operator should do, the first step first. It stands alone."""
    explains: tuple[Name, ...] = ()
    """The rules that the same cause can raise at its subject or under it."""


class _RulesFile(Schema):
    version: Version
    rules: dict[Name, AlertRule]


RULES: Mapping[str, AlertRule] = MappingProxyType(
    find_document("alerts", "rules").validate(_RulesFile).rules
)
