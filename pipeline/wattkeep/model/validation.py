"""The base class and field types of every value that a user writes in a file."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

FORMAT_VERSION = 1


class Schema(BaseModel):
    """Base of everything read from a file: immutable, and an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


def known_version(newest: int) -> AfterValidator:
    def check(version: int) -> int:
        if not 1 <= version <= newest:
            known = f"versions 1 to {newest}" if newest > 1 else "version 1"
            raise ValueError(f"this wattkeep reads {known}, not {version}; upgrade wattkeep")
        return version

    return AfterValidator(check)


def _printable(name: str) -> str:
    # Spreadsheets and web pages put no-break spaces where a person sees a space.
    name = re.sub("[\u00a0\u2007\u202f]", " ", name)
    if not name.strip():
        raise ValueError("a name is one line of text, and not empty")
    if not name.isprintable():
        code = next(ord(letter) for letter in name if not letter.isprintable())
        raise ValueError(f"a name is one line of text; remove its invisible character U+{code:04X}")
    return name


Version = Annotated[int, known_version(FORMAT_VERSION)]
Name = Annotated[str, AfterValidator(_printable)]
