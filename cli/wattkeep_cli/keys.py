"""`wattkeep keys new`, and the keys that a deployment file names."""

from __future__ import annotations

import json
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wattkeep.model.errors import InputError
from wattkeep_cli.options import Json

if TYPE_CHECKING:
    from wattkeep.model.deployment import Deployment
    from wattkeep.wire.signing import Signer, TrustedKeys

log = logging.getLogger(__name__)

_MAX_KEY_BYTES = 16_384


def keys_new(
    out: Annotated[str, typer.Option(metavar="NAME", help="Writes NAME.key and NAME.pub.")],
    as_json: Json = False,
) -> None:
    """Make a key pair: workers sign commands with one half, and hosts verify with the other.

    Example: wattkeep keys new --out worker
    """
    from wattkeep.wire.signing import key_id, new_key_pair, read_public_key

    if out.rpartition(os.sep)[2] in ("", ".", "..") or not out.isprintable():
        raise InputError(f"--out: {out!r} is not a name for files; give one like keys/worker")
    private, public = Path(f"{out}.key"), Path(f"{out}.pub")
    private_pem, public_pem = new_key_pair()
    _create(public, public_pem, 0o644)
    try:
        _create(private, private_pem, 0o600)
    except InputError:
        public.unlink()
        raise
    name = key_id(read_public_key(public_pem))
    if as_json:
        print(json.dumps({"key_id": name, "key_file": str(private), "public_file": str(public)}))
        return
    print(f"Made key {name}.")
    print(f"  {private} is secret, and for workers only: name it in signing.key_file")
    print(f"  {public} is for whatever obeys commands: list it in signing.trusted")


def _create(path: Path, content: bytes, mode: int) -> None:
    """The mode is set as the file is made, so that nobody else can open it even for a moment."""
    made = False
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            made = True
            file.write(content)
    except OSError as error:
        if made:
            path.unlink()
        cause = (error.strerror or "cannot be written").lower()
        raise InputError(f"{path}: {cause}; choose another --out") from None


def trusted_keys(deployment: Deployment) -> TrustedKeys | None:
    """None if the deployment names none. Raises InputError."""
    from wattkeep.wire.signing import TrustedKeys, read_public_key

    keys = deployment.trusted_keys(read_public_key)
    return TrustedKeys(keys) if keys else None


def operator_keys(deployment: Deployment) -> TrustedKeys | None:
    """Whose orders count: the operators, else the trusted, else our own key. Raises InputError."""
    from wattkeep.wire.signing import TrustedKeys, read_private_key, read_public_key

    if keys := deployment.operator_keys(read_public_key):
        return TrustedKeys(keys)
    own = deployment.signing_key(read_private_key)
    return None if own is None else TrustedKeys([own.public_key()])


def order_signer(deployment: Deployment, key_file: Path | None = None) -> Signer | None:
    """With the key in the file, else the deployment's. Raises InputError."""
    from wattkeep.wire.signing import Signer, read_private_key

    if key_file is None:
        key = deployment.signing_key(read_private_key)
        return None if key is None else Signer(key)
    try:
        with key_file.open("rb") as file:
            return Signer(read_private_key(file.read(_MAX_KEY_BYTES)))
    except OSError as error:
        raise InputError(f"--key: {key_file}: {(error.strerror or '').lower()}") from None
    except ValueError as error:
        raise InputError(f"--key: {key_file}: {error}") from None


def worker_signer(deployment: Deployment) -> Signer | None:
    """None if the deployment names no key. Raises InputError."""
    if (signer := order_signer(deployment)) is None:
        return None
    trusted = trusted_keys(deployment)
    if trusted is not None and signer.key_id not in trusted:
        log.warning(
            "key %s is not in signing.trusted, so hosts that use this file will refuse every "
            "command; add its .pub file there",
            signer.key_id,
        )
    return signer
