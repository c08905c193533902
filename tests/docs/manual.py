"""The manual's pages, and their code blocks."""

import os
import re
from typing import NamedTuple

from tests.support.outside import ROOT

DOCS = ROOT / "docs"
README = ROOT / "README.md"
PAGES = (README, *sorted(DOCS.rglob("*.md")))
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


def anchor(title):
    return re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def text_of(page):
    """A page, or with `#anchor` one of its main sections."""
    file, _, wanted = page.partition("#")
    text = (DOCS / file).read_text()
    if not wanted:
        return text
    sections = re.split(r"(?m)^(?=## )", text)
    (found,) = [each for each in sections if anchor(each.partition("\n")[0][3:]) == wanted]
    return found


def blocks(page, language):
    found = blocks_in(text_of(page))
    return [each.code for each in found if each.language == language]


def table_under(page, heading):
    """The cells of each row of the first table after the heading."""
    after = text_of(page).partition(f"# {heading}\n")[2]
    lines = re.search(r"(^\|.*\n)+", after, re.MULTILINE)[0].splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "---" not in line]


def assert_generated(page, lines):
    text = "\n".join(lines)
    if os.environ.get("UPDATE_DOCS"):
        (DOCS / page).write_text(text)

    assert (DOCS / page).read_text() == text, f"UPDATE_DOCS=1 rewrites {page}"
