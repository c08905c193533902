"""Top-K and quantisation of a gradient, as real bytes.

After a header come the kept places in Elias-Fano code (about 2 + log2(1/keep) bits each), two
floats for each block of 256 kept values, each value's sign and level, and a CRC-32. A block is
scaled by least squares, so the error is never larger than the gradient and feedback converges.
"""

import math
import struct
import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wattkeep.model.arrays import F32, I64, U8
from wattkeep.model.errors import InputError

_MAGIC, _VERSION = b"WKG", 1
_HEADER = struct.Struct("<3sBBQQ")
_CHECK = struct.Struct("<I")
BLOCK = 256
_BITS = (2, 4, 8, 32)


@dataclass(frozen=True)
class Compression:
    keep: float = 0.25
    """The share of values that is sent: the largest."""
    bits: int = 8

    def __post_init__(self) -> None:
        if not 0 < self.keep <= 1 or self.bits not in _BITS:
            raise InputError("keep must be above 0 and at most 1, and bits 2, 4, 8 or 32")

    def kept(self, size: int) -> int:
        return min(size, max(1, round(self.keep * size)))

    def size_bytes(self, size: int) -> int:
        """Of any gradient with so many values."""
        return _HEADER.size + sum(part_bytes(size, self.kept(size), self.bits)) + _CHECK.size

    def encode(self, gradient: ArrayLike) -> bytes:
        """Keep the largest values, and quantise and pack them. Raises InputError."""
        values = _checked(gradient)
        size, kept = len(values), self.kept(len(values))
        parts = [_HEADER.pack(_MAGIC, _VERSION, self.bits, size, kept)]
        if kept < size:
            places = np.sort(np.argpartition(np.abs(values), size - kept)[size - kept :])
            parts += _pack_places(places, size)
            values = values[places]
        parts += (
            [values.astype("<f4").tobytes()] if self.bits == 32 else _quantise(values, self.bits)
        )
        data = b"".join(parts)
        return data + _CHECK.pack(zlib.crc32(data))


class ErrorFeedback:
    """One sender's encoder. What a round leaves out is added to the next."""

    def __init__(self, compression: Compression) -> None:
        self.compression = compression
        self.remainder: F32 | None = None

    def encode(self, gradient: ArrayLike) -> bytes:
        """Raises InputError, with the remainder unchanged."""
        owed = _checked(gradient)
        if self.remainder is not None:
            if len(owed) != len(self.remainder):
                raise InputError(
                    f"the gradient has {len(owed):,} values, not {len(self.remainder):,} as before"
                )
            owed = owed + self.remainder
        data = self.compression.encode(owed)
        self.remainder = owed - decode_gradient(data, len(owed))
        return data


def decode_gradient(data: bytes, size: int) -> F32:
    """Flat, with `size` values, so that no bytes can claim more memory. Raises InputError."""
    if len(data) < _HEADER.size + _CHECK.size or not data.startswith(_MAGIC):
        raise InputError("these bytes are not a gradient; check what sent them")
    _, version, bits, claimed, kept = _HEADER.unpack_from(data)
    if _CHECK.pack(zlib.crc32(memoryview(data)[: -_CHECK.size])) != data[-_CHECK.size :]:
        raise InputError("the gradient is damaged or cut short (its checksum fails); send it again")
    if version != _VERSION:
        raise InputError(f"this wattkeep reads gradients of version {_VERSION}, not {version}")
    if claimed != size:
        raise InputError(f"the gradient has {claimed:,} values, not {size:,}; check the model")
    malformed = InputError("the gradient is malformed, though its checksum holds; check its sender")
    if bits not in _BITS or not 0 < kept <= size:
        raise malformed
    lengths = part_bytes(size, kept, bits)
    body = np.frombuffer(data, np.uint8)[_HEADER.size : -_CHECK.size]
    if len(body) != sum(lengths):
        raise malformed
    low, high, scales, codes = np.split(body, np.cumsum(lengths)[:-1])
    with np.errstate(all="ignore"):
        values = codes.view("<f4") if bits == 32 else _dequantise(scales, codes, kept, bits)
    places = _unpack_places(low, high, size, kept) if kept < size else np.arange(size)
    in_order = len(places) == kept and places[-1] < size and (np.diff(places) > 0).all()
    if not (in_order and np.isfinite(values).all()):
        raise malformed
    gradient = np.zeros(size, np.float32)
    gradient[places] = values
    return gradient


def _checked(gradient: ArrayLike) -> F32:
    with np.errstate(over="ignore"):
        values = np.asarray(gradient, np.float32).ravel()
    if not len(values) or not np.isfinite(values).all():
        raise InputError("a gradient must have values, and none that is NaN or infinite")
    return values


def low_bits(size: int, kept: int) -> int:
    return (size // kept).bit_length() - 1


def part_bytes(size: int, kept: int, bits: int) -> list[int]:
    low = low_bits(size, kept)
    places = [kept * low, kept + (size >> low)] if kept < size else [0, 0]
    scales = 0 if bits == 32 else 64 * math.ceil(kept / BLOCK)
    return [-(-count // 8) for count in (*places, scales, kept * bits)]


def _pack(numbers: I64 | U8, bits: int) -> bytes:
    planes = np.empty((len(numbers), bits), np.uint8)
    for bit in range(bits):
        planes[:, bit] = (numbers >> bit) & 1
    return np.packbits(planes).tobytes()


def _unpack(packed: U8, count: int, bits: int) -> I64:
    planes, numbers = (
        np.unpackbits(packed, count=count * bits).reshape(count, bits),
        np.zeros(count, np.int64),
    )
    for bit in range(bits):
        numbers |= planes[:, bit].astype(np.int64) << bit
    return numbers


def _pack_places(places: I64, size: int) -> list[bytes]:
    low = low_bits(size, len(places))
    high = np.zeros(len(places) + (size >> low), np.uint8)
    high[(places >> low) + np.arange(len(places))] = 1
    return [_pack(places, low), np.packbits(high).tobytes()]


def _unpack_places(low: U8, high: U8, size: int, kept: int) -> I64:
    ones, bits = np.flatnonzero(np.unpackbits(high)), low_bits(size, kept)
    if len(ones) != kept:
        return ones
    return (ones - np.arange(kept)) << bits | _unpack(low, kept, bits)


def _quantise(values: F32, bits: int) -> list[bytes]:
    levels, starts = 1 << (bits - 1), np.arange(0, len(values), BLOCK)
    block, size = np.arange(len(values)) // BLOCK, np.abs(values).astype(np.float64)
    lowest = np.minimum.reduceat(size, starts)
    step = (np.maximum.reduceat(size, starts) - lowest) / levels
    level = np.minimum((size - lowest[block]) // np.where(step, step, 1)[block], levels - 1)
    first = lowest + step / 2
    centre = first[block] + level * step[block]
    power = np.add.reduceat(centre * centre, starts)
    fit = np.add.reduceat(centre * size, starts) / np.where(power, power, 1)
    codes = level.astype(np.uint8) << 1 | (values < 0)
    return [np.array([first * fit, step * fit], "<f4").tobytes(), _pack(codes, bits)]


def _dequantise(scales: U8, packed: U8, kept: int, bits: int) -> F32:
    first, step = scales.view("<f4").reshape(2, -1)[:, np.arange(kept) // BLOCK]
    codes = _unpack(packed, kept, bits)
    return np.asarray((first + (codes >> 1) * step) * (1 - 2 * (codes & 1)), np.float32)
