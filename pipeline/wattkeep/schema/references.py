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
