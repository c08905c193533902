"""What --json prints."""

import json
from collections.abc import Mapping
from typing import Any


def json_text(figures: Mapping[str, Any]) -> str:
    """Strict JSON, which has no NaN: what is unknown must be None by now."""
    return json.dumps(figures, indent=2, allow_nan=False)


def json_line(figures: Mapping[str, Any]) -> str:
    """For the commands on Kafka, whose output often shares a journal with their log."""
    return json.dumps(figures, allow_nan=False)
