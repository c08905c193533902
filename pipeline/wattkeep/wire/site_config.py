"""A site and its settings as bytes: a version byte, then MessagePack in zlib.

Settings are stored without their defaults, and a reader skips keys that it does not know. So a
release can add a setting while workers of the one before still run.
"""

import hashlib
import zlib
from functools import lru_cache

import msgspec
import numpy as np
from pydantic import BaseModel

from wattkeep.model.errors import InputError
from wattkeep.schema.settings import Settings
from wattkeep.schema.site_config import SiteConfig
from wattkeep.wire.stored_site import StoredSite, restore_site, store_site

SETUP_VERSION = 2
"""The newest. A set-up has the version of its site, so one of version 1 stays readable to all."""
_MAX_BYTES = 256 << 20
# All the stages of a worker share a set-up, and that of a large site takes a while to convert.
_CACHED = 4
_EMPTY = (b"\xc0", b"\x90", b"\x80")
"""Nil, an empty list and an empty map in MessagePack."""


class _StoredSetup(msgspec.Struct):
    site: StoredSite
    settings: Settings


def pack_setup(setup: SiteConfig) -> bytes:
    """The MessagePack alone, for a container that has its own version and compression."""
    return msgspec.msgpack.encode(
        _StoredSetup(store_site(setup.site), setup.settings), enc_hook=_plain
    )


def unpack_setup(data: bytes) -> SiteConfig:
    """The inverse of `pack_setup`. Raises InputError."""
    try:
        stored = msgspec.msgpack.decode(data, type=_StoredSetup, dec_hook=_validated)
        return SiteConfig(restore_site(stored.site), stored.settings)
    except (KeyError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"its site or settings cannot be read ({str(error)[:200]!r})") from None


@lru_cache(maxsize=_CACHED)
def encode_setup(setup: SiteConfig) -> bytes:
    """Equal set-ups give equal bytes, wherever they came from."""
    # Reading settles the types: a load that a file gave as 0 comes back as 0.0.
    packed = pack_setup(unpack_setup(pack_setup(setup)))
    return bytes([setup.site.version]) + zlib.compress(packed)


@lru_cache(maxsize=_CACHED)
def setup_id(setup: SiteConfig) -> str:
    """It stays the same when a later version adds a setting, or an optional part of a site."""
    plain = decode_setup(encode_setup(setup))
    packed = msgspec.msgpack.encode(store_site(plain.site), enc_hook=_stated)
    # The parts stay packed: the keys of `jobs` are maps, which no plain dict can hold.
    parts = msgspec.msgpack.decode(packed, type=dict[str, msgspec.Raw])
    site = msgspec.msgpack.encode(
        {k: part for k, part in parts.items() if bytes(part) not in _EMPTY}
    )
    settings = plain.settings.model_dump_json(exclude_defaults=True).encode()
    return hashlib.sha256(site + settings).hexdigest()[:12]


@lru_cache(maxsize=_CACHED)
def decode_setup(data: bytes) -> SiteConfig:
    """Decode a site and its settings. Raises InputError."""
    if not (data and 1 <= data[0] <= SETUP_VERSION):
        raise InputError(
            f"this wattkeep reads sites and settings up to version {SETUP_VERSION} only; upgrade it"
        )
    try:
        return unpack_setup(zlib.decompressobj().decompress(data[1:], _MAX_BYTES))
    except zlib.error:
        raise InputError("its site and settings are damaged") from None


def _stated(value: object) -> object:
    return (
        value.model_dump(mode="json", exclude_defaults=True)
        if isinstance(value, BaseModel)
        else _plain(value)
    )


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_defaults=isinstance(value, Settings))
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"a set-up has no form for {value!r}")


def _validated(kind: type[BaseModel], value: object) -> BaseModel:
    return kind.model_validate(value, extra="ignore")
