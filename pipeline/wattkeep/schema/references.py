"""How a deployment file points outside itself. No message repeats a value, which may be secret."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator


def http_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or not url.isprintable() or " " in url:
        raise ValueError("this is not a URL; write it like http://127.0.0.1:8086")
    return url


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name):
        raise ValueError("give the name of an environment variable here, not its value")
    return name


Url = Annotated[str, AfterValidator(http_url)]
Variable = Annotated[str, AfterValidator(_variable)]


def split_address(text: str) -> tuple[str, int | None]:
    """A host, and its port if one is given. Raises ValueError."""
    match = re.fullmatch(
        r"(?:([\w.-]{1,253})|\[([0-9A-Fa-f:.]+)\])(?::([0-9]{1,5}))?", text, re.ASCII
    )
    if not match or int(match[3] or 0) > 65535:
        raise ValueError("this is not an address; write it like pdu-1, 10.0.0.5:161 or [fd00::5]")
    return match[1] or match[2], None if match[3] is None else int(match[3])


def _no_password(url: str) -> str:
    if "@" in urlsplit(url).netloc:
        raise ValueError("the URL may hold no user or password")
    return url


PlainUrl = Annotated[Url, AfterValidator(_no_password)]
