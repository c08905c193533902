"""Reads a secret that a deployment file names. No message repeats it."""

import os
from pathlib import Path

from wattkeep.model.errors import InputError, os_cause


def read_secret(
    place: str, what: str, variable: str | None, path: Path | None, ascii_only: bool = True
) -> str:
    """From the variable or the file, and empty if neither is named. Raises InputError."""
    if variable:
        holder, secret = f"the environment variable {variable}", os.environ.get(variable, "")
    elif path:
        try:
            holder, secret = str(path), path.read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise InputError(
                f"{place}: {path}: {os_cause(error)}; name the file with the {what}"
            ) from None
    else:
        return ""
    secret = secret.strip()
    if not (secret and secret.isprintable() and (secret.isascii() or not ascii_only)):
        raise InputError(f"{place}: {holder} holds no {what}; put it there, as one line")
    return secret
