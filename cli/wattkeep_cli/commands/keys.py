"""`wattkeep keys new`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from wattkeep.model.errors import InputError, os_cause, quoted
from wattkeep_cli.options import Json
from wattkeep_cli.output.as_json import json_text


def keys_new(
    out: Annotated[str, typer.Option(metavar="NAME", help="Writes NAME.key and NAME.pub.")],
    as_json: Json = False,
) -> None:
    """Make a key pair: workers sign commands with one half, and hosts verify with the other.

    Example: wattkeep keys new --out worker
    """
    from wattkeep.wire.signing import key_id, new_key_pair, read_public_key

    if out.rpartition(os.sep)[2] in ("", ".", "..") or not out.isprintable():
        raise InputError(f"--out: {quoted(out)} is not a name for files; give one like keys/worker")
    private, public = Path(f"{out}.key"), Path(f"{out}.pub")
    if not private.parent.is_dir():
        raise InputError(f"{private.parent}: no such folder; make it, or choose another --out")
    private_pem, public_pem = new_key_pair()
    _create(public, public_pem, 0o644)
    try:
        _create(private, private_pem, 0o600)
    except InputError:
        public.unlink()
        raise
    name = key_id(read_public_key(public_pem))
    if as_json:
        print(json_text({"key_id": name, "key_file": str(private), "public_file": str(public)}))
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
        raise InputError(f"{path}: {os_cause(error)}; choose another --out") from None
