"""Writes an imported site as a person would: one device a line."""

import hashlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

_MARK = "# Imported. Put changes in the overlay, or the next import will not replace this file. "


def site_yaml(content: Mapping[str, Any], folder: Path) -> str:
    """The text of a site file that is to be saved in `folder`."""
    content = _relative(content, folder)
    content["devices"] = [_relative(entry, folder) for entry in content["devices"]]
    lines = []
    for key, value in content.items():
        if isinstance(value, list):
            lines += [f"{key}:\n", *(f"  - {_dump(entry, one_line=True)}" for entry in value)]
        else:
            lines.append(_dump({key: value}, one_line=False))
    return "".join(lines)


def marked(text: str) -> str:
    """With a first line by which a later import can tell that nobody has edited it."""
    return f"{_MARK}{hashlib.sha256(text.encode()).hexdigest()[:8]}\n{text}"


def is_unedited(text: str) -> bool:
    return text == marked(text.partition("\n")[2])


def _dump(entry: Mapping[str, Any], one_line: bool) -> str:
    return yaml.safe_dump(
        entry, default_flow_style=one_line, sort_keys=False, allow_unicode=True, width=sys.maxsize
    )


def _relative(entry: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    if not Path(entry.get("platform", "")).is_absolute():
        return dict(entry)
    return {**entry, "platform": os.path.relpath(entry["platform"], folder.resolve())}
