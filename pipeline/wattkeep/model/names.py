"""Names that users and their hardware chose, made fit for a message."""

from collections.abc import Sequence


def printable(name: str) -> str:
    """With a space for each character that could break a line or move a cursor."""
    if name.isprintable():
        return name
    return "".join(letter if letter.isprintable() else " " for letter in name)


def first_few(names: Sequence[str], most: int) -> str:
    """`a, b, c and 4 more`."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")
