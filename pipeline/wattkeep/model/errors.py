"""The kinds of failure that a user sees. Anything else is a bug, and gets a traceback."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """A file, flag or setting is wrong. Commands exit 2.

    Each line of the message reads `place: cause; remedy`.
    """


class RunError(Exception):
    """The input was fine, but the work could not finish. Commands exit 1."""


class DeviceError(Exception):
    """A GPU, BMC or meter failed. Its caller goes on, so no command ends on it.

    It says in one line what failed and what to do about it, and never holds a secret.
    """

    def __init__(self, message: str, retry_after_s: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


def quoted(value: str) -> str:
    """A user's text in double quotes, with what cannot be printed spelt out."""
    return '"' + "".join(each if each.isprintable() else repr(each)[1:-1] for each in value) + '"'


def os_cause(error: OSError) -> str:
    """The system's words, as the middle of a message."""
    return (error.strerror or "it cannot be opened").lower()


def unreadable(path: object, error: OSError) -> InputError:
    """For a file that the user named, and that cannot be opened or read."""
    remedy = "check the path"
    if isinstance(error, PermissionError):
        remedy = "get permission to read it"
    elif isinstance(error, IsADirectoryError):
        remedy = "name a file"
    return InputError(f"{path}: {os_cause(error)}; {remedy}")


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that a name is unknown, and offer the nearest known ones."""
    names = sorted(known)
    cause = f'{what} "{name}" is unknown'
    if close := difflib.get_close_matches(name, names, n=1):
        return f'{cause}; did you mean "{close[0]}"?'
    if 0 < len(names) <= 16:
        return f"{cause}; choose from {', '.join(names)}"
    return cause


def install_hint(extra: str) -> str:
    """The remedy for a missing optional package."""
    return f"in wattkeep's checkout, run `pip install '.[{extra}]'`, or put its wheel for the dot"
