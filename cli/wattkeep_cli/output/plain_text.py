"""Users' words in the terminal: never markup, and never a way to move the cursor."""

import re

from rich.console import Console
from rich.text import Text

_STYLES = {
    "plain": "",
    "dim": "dim",
    "strong": "bold",
    "good": "bold green",
    "warning": "bold yellow",
    "critical": "bold red",
}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def plain(console: Console, words: str, tone: str = "plain") -> Text:
    """Control characters are spelt out, and what the terminal cannot encode becomes `?`."""
    words = _CONTROL_CHARACTERS.sub(lambda at: repr(at[0])[1:-1], words)
    words = words.encode(console.encoding, "replace").decode(console.encoding)
    return Text.assemble((words, _STYLES[tone]))


def say(console: Console, *parts: tuple[str, str]) -> None:
    """One line from pairs of words and tone. It is not wrapped, so that a path can be copied."""
    console.print(Text.assemble(*(plain(console, *part) for part in parts)), soft_wrap=True)
