"""A site and its settings as bytes: a version byte, then MessagePack in zlib."""

import zlib
from dataclasses import dataclass

import msgspec
import numpy as np
from pydantic import BaseModel

from wattkeep.model.errors import InputError
from wattkeep.model.settings import Settings
from wattkeep.model.site import Site

SETUP_VERSION = 1
_MAX_BYTES = 256 << 20


@dataclass(frozen=True)
class Setup:
    site: Site
    settings: Settings


def pack_setup(setup: Setup) -> bytes:
    """The MessagePack alone, for a container that has its own version and compression."""
    return msgspec.msgpack.encode(setup, enc_hook=_plain)


def unpack_setup(data: bytes) -> Setup:
    """Raises InputError."""
    try:
        return msgspec.msgpack.decode(data, type=Setup, dec_hook=_validated)
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"its site or settings cannot be read ({str(error)[:200]!r})") from None


def encode_setup(site: Site, settings: Settings) -> bytes:
    return bytes([SETUP_VERSION]) + zlib.compress(pack_setup(Setup(site, settings)))


def decode_setup(data: bytes) -> tuple[Site, Settings]:
    """Raises InputError."""
    if data[:1] != bytes([SETUP_VERSION]):
        raise InputError(
            f"this wattkeep reads sites and settings of version {SETUP_VERSION} only; upgrade it"
        )
    try:
        setup = unpack_setup(zlib.decompressobj().decompress(data[1:], _MAX_BYTES))
    except zlib.error:
        raise InputError("its site and settings are damaged") from None
    return setup.site, setup.settings


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"a set-up has no form for {value!r}")


def _validated(kind: type[BaseModel], value: object) -> BaseModel:
    return kind.model_validate(value)
