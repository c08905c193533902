"""Checks the flags that name an HTTP server, and the way to be let in."""

from urllib.parse import urlsplit

from pydantic import ValidationError

from wattkeep.model.errors import InputError
from wattkeep.schema.deployment.http_access import HttpAccess
from wattkeep.schema.references import http_url


def http_access(flag: str, url: str, **fields: str | None) -> HttpAccess:
    """`fields` are those of `HttpAccess`. Raises InputError."""
    try:
        parts = urlsplit(url)
        if "@" in parts.netloc or parts.query:
            raise ValueError("a secret does not belong in the URL; use --token-file")
        http_url(url)
        return HttpAccess.model_validate(fields)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
    except ValueError as error:
        cause = str(error)
    raise InputError(f"{flag}: {cause}")
