"""Reads what a deployment file names for logging in to a Redfish service."""

import ssl
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from wattkeep.model.errors import InputError
from wattkeep.schema.deployment.agent import BmcAccess
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.schema.documents import Location


class BmcLogin(NamedTuple):
    user: str
    password: str
    tls: ssl.SSLContext | bool
    timeout_s: float | None

    def __repr__(self) -> str:
        return f"<login of {self.user}>"


def read_login(
    deployment: Deployment, url: str, entries: Sequence[tuple[Location, BmcAccess]]
) -> BmcLogin:
    """Each key comes from the first of the entries that has it. Raises InputError."""

    def source(*keys: str) -> tuple[Location, BmcAccess]:
        """Keys that exclude each other come from one place."""
        having = (each for each in entries if any(getattr(each[1], k) is not None for k in keys))
        return next(having, entries[-1])

    place, user = deployment.document.place(entries[0][0]), source("user")[1].user
    where, access = source("password_env", "password_file")
    password = deployment.secret(where, "password", access.password_env, access.password_file)
    if not (user and password):
        others = "".join(f" or in {'.'.join(map(str, at))}" for at, _ in entries[1:])
        raise InputError(
            f"{place}: a BMC needs user, and password_env or password_file; give them here{others}"
        )
    where, access = source("ca_file", "verify_tls")
    tls: ssl.SSLContext | bool = access.verify_tls is not False
    if tls and urlsplit(url).scheme != "https":
        raise InputError(
            f"{place}: plain HTTP shows the password; use https, or set `verify_tls: false`"
        )
    if access.ca_file:
        path = Path(deployment.folder or "") / access.ca_file
        tls = _trusting(path, deployment.document.place((*where, "ca_file")))
    return BmcLogin(user, password, tls, source("timeout_s")[1].timeout_s)


@cache
def _trusting(ca_file: Path, place: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        cause = "holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(
            f"{place}: {ca_file}: {str(cause).lower()}; name your BMCs' authority, in PEM"
        ) from None
