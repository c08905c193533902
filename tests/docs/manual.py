"""The manual's pages, and their code blocks."""

import os
import re
from typing import NamedTuple

from tests.support.outside import ROOT

DOCS = ROOT / "docs"
README = ROOT / "README.md"
PAGES = (README, *sorted(DOCS.glob("*.md")))
GENERATED = "This page is generated from the code: `UPDATE_DOCS=1 make test` rewrites it."
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    code: str


def blocks_in(text):
    return [
        Block(language, re.sub(rf"(?m)^{indent}", "", code))
        for indent, language, code in FENCE.findall(text)
    ]


def blocks(page, language):
    found = blocks_in((DOCS / page).read_text())
    return [each.code for each in found if each.language == language]


def table_under(page, heading):
    """The cells of each row of the first table after the heading."""
    after = (DOCS / page).read_text().partition(f"# {heading}\n")[2]
    lines = re.search(r"(^\|.*\n)+", after, re.MULTILINE)[0].splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "---" not in line]


def assert_generated(page, lines):
    text = "\n".join(lines)
    if os.environ.get("UPDATE_DOCS"):
        (DOCS / page).write_text(text)

    assert (DOCS / page).read_text() == text, f"UPDATE_DOCS=1 rewrites {page}"
