"""Names and counts, made fit for a message."""

from collections.abc import Sequence


def printable(name: str) -> str:
    """With a space for each character that could break a line or move a cursor."""
    if name.isprintable():
        return name
    return "".join(letter if letter.isprintable() else " " for letter in name)


def first_few(names: Sequence[str], most: int = 3) -> str:
    """`a, b, c and 4 more`."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def counted(number: int, noun: str) -> str:
    """`1 rack`, `1,200 racks`."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
