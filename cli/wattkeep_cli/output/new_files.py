"""Writes a set of files under `--out`, and replaces none without `--force`."""

import os
from collections.abc import Mapping
from pathlib import Path

from wattkeep.model.errors import InputError, RunError, os_cause


def write_new_files(texts: Mapping[Path, str], force: bool, state: Path | None = None) -> None:
    """`state` is a folder to make too, closed to others. Raises InputError or RunError."""
    if not force and (taken := next(filter(os.path.lexists, texts), None)):
        raise InputError(
            f"--out: {taken} exists; name another folder, or give --force to replace it"
        )
    try:
        if state:
            state.mkdir(mode=0o750, parents=True, exist_ok=True)
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
    except OSError as error:
        place = error.filename or os.path.commonpath([*texts])
        raise RunError(f"{place}: {os_cause(error)}; choose another --out") from None
