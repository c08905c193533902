"""The two kinds of failure that a user sees. Anything else is a bug, and gets a traceback."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """A file, flag or setting is wrong. Commands exit 2.

    Each line of the message reads `place: cause; remedy`.
    """


class RunError(Exception):
    """The input was fine, but the work could not finish. Commands exit 1."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that a name is unknown, and offer the nearest known ones."""
    names = sorted(known)
    cause = f'{what} "{name}" is unknown'
    if close := difflib.get_close_matches(name, names, n=1):
        return f'{cause}; did you mean "{close[0]}"?'
    if 0 < len(names) <= 16:
        return f"{cause}; choose from {', '.join(names)}"
    return cause
