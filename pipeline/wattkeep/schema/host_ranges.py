"""Lists of hosts as Slurm writes them: `gpu[001-018,020],r[1-2]n[1-4],login`."""

import math
import re
from collections.abc import Iterable
from itertools import product

MAX_HOSTS = 1_000_000
_MAX_NAME_LENGTH = 255
_ITEM = re.compile(r"(?:[^\s,;\[\]]|\[[^\[\]]*\])+")
_NUMBERED = re.compile(r"(.*?)([0-9]{1,18})")
_BRACKET = re.compile(r"\[([^\[\]]*)\]")
_SPAN = re.compile(r"\s*([0-9]{1,18})\s*(?:[-\u2013]\s*([0-9]{1,18})\s*)?")


def count_hosts(text: str) -> int:
    """How many names `text` spells, without making them. Raises ValueError."""
    if _ITEM.sub("", text).strip(",; \t\n"):
        raise ValueError(f'the brackets in "{text[:80]}" do not pair up; write it like gpu[01-18]')
    total = 0
    for item in _ITEM.findall(text):
        pieces = _BRACKET.split(item)
        if not item.isprintable() or len("0".join(pieces[::2])) > _MAX_NAME_LENGTH:
            raise ValueError(f"{item[:40]!r} is no host name; one is short, printable text")
        total += math.prod(sum(len(span) for span, _ in _spans(each)) for each in pieces[1::2])
    if total > MAX_HOSTS:
        raise ValueError(f'"{text[:80]}" makes more than {MAX_HOSTS:,} hosts; check its ranges')
    return total


def expand_hosts(text: str) -> list[str]:
    """Every name once, in the order written. Raises ValueError."""
    count_hosts(text)
    names: list[str] = []
    for item in _ITEM.findall(text):
        choices = (
            [f"{n:0{width}}" for span, width in _spans(piece) for n in span] if i % 2 else [piece]
            for i, piece in enumerate(_BRACKET.split(item))
        )
        names += map("".join, product(*choices))
    return list(dict.fromkeys(names))


def fold_hosts(names: Iterable[str]) -> str:
    """A short text that expands to these names, in this order."""
    runs: list[tuple[str, str, str]] = []
    for name in names:
        stem, number = (found[1], found[2]) if (found := _NUMBERED.fullmatch(name)) else (name, "")
        if number and runs and runs[-1][0] == stem and number == _following(*runs[-1][1:]):
            runs[-1] = stem, runs[-1][1], number
        else:
            runs.append((stem, number, number))
    return ",".join(stem + (a if a == z else f"[{a}-{z}]") for stem, a, z in runs)


def _following(first: str, last: str) -> str:
    return last and f"{int(last) + 1:0{len(first)}}"


def _spans(inside: str) -> list[tuple[range, int]]:
    """The numbers in one bracket. The first of each range gives the width: 08-10, but 8-10."""
    spans = []
    for part in inside.split(","):
        match = _SPAN.fullmatch(part)
        if match is None:
            raise ValueError(f'"[{inside[:80]}]" is not a range; write it like [001-018,020]')
        first, last = int(match[1]), int(match[2] or match[1])
        if last < first:
            raise ValueError(f'the range "{part}" runs backwards; put the lower number first')
        spans.append((range(first, last + 1), len(match[1])))
    return spans
