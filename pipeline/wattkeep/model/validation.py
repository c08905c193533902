"""The base class and field types of every value that a user writes in a file."""

import re
from functools import cache
from typing import Annotated, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, model_validator

FORMAT_VERSION = 1


class Schema(BaseModel):
    """Base of everything read from a file: immutable, and an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="after")
    def _each_secret_once(self) -> Self:
        for secret in _secrets_of(type(self)):
            if getattr(self, f"{secret}_env") and getattr(self, f"{secret}_file"):
                raise ValueError(f"give {secret}_env or {secret}_file, not both")
        return self


@cache
def _secrets_of(schema: type[Schema]) -> list[str]:
    """Those that may be named by a variable or by a file."""
    keys = schema.model_fields
    by_variable = (key.removesuffix("_env") for key in keys if key.endswith("_env"))
    return [secret for secret in by_variable if f"{secret}_file" in keys]


class Period(Schema):
    start: AwareDatetime
    end: AwareDatetime

    @model_validator(mode="after")
    def _ends_after_start(self) -> Self:
        if self.end <= self.start:
            raise ValueError("`end` must come after `start`")
        return self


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
