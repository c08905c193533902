"""The body of `planning/gradients/codec.py`'s format, byte for byte, on a tensor's own device.

No size depends on a value, so nothing here makes the host wait for a GPU.
"""

import torch
from torch import Tensor

from wattkeep.planning.gradients.codec import BLOCK, Compression, low_bits, part_bytes


def pack_gradient(values: Tensor, compression: Compression) -> Tensor:
    """From finite float32 values to bytes."""
    size, parts = len(values), []
    if (kept := compression.kept(size)) < size:
        places = values.abs().topk(kept, sorted=False).indices.sort().values
        low = low_bits(size, kept)
        high = places.new_zeros(kept + (size >> low), dtype=torch.uint8)
        high.index_fill_(0, (places >> low) + torch.arange(kept, device=values.device), 1)
        parts += [_pack(places, low), _pack(high, 1)]
        values = values[places]
    bits = compression.bits
    return torch.cat(
        parts + ([values.view(torch.uint8)] if bits == 32 else _quantise(values, bits))
    )


def unpack_gradient(data: Tensor, size: int, compression: Compression) -> tuple[Tensor, Tensor]:
    """The places that were kept, and their values."""
    kept, bits = compression.kept(size), compression.bits
    low, high, scales, codes = data.split(part_bytes(size, kept, bits))
    places = torch.arange(kept, device=data.device)
    if bits == 32:
        values = codes.clone().view(torch.float32)
    else:
        first, step = scales.clone().view(torch.float32).view(2, -1)[:, places // BLOCK]
        numbers = _unpack(codes, kept, bits)
        values = (first + (numbers >> 1) * step) * (1 - 2 * (numbers & 1))
    if kept < size:
        ones = torch.searchsorted(_bits(high).cumsum(0), places + 1)
        shift = low_bits(size, kept)
        places = (ones - places) << shift | _unpack(low, kept, shift)
    return places, values


def _shifts(like: Tensor, bits: int) -> Tensor:
    return torch.arange(bits, device=like.device, dtype=like.dtype)


def _pack(numbers: Tensor, bits: int) -> Tensor:
    planes = (numbers[:, None] >> _shifts(numbers, bits) & 1).to(torch.uint8).flatten()
    planes = torch.nn.functional.pad(planes, (0, -len(planes) % 8)).view(-1, 8)
    return (planes << 7 - _shifts(planes, 8)).sum(1, dtype=torch.uint8)


def _bits(packed: Tensor) -> Tensor:
    return (packed[:, None] >> 7 - _shifts(packed, 8) & 1).flatten()


def _unpack(packed: Tensor, count: int, bits: int) -> Tensor:
    planes = _bits(packed)[: count * bits].view(count, bits).long()
    return (planes << _shifts(planes, bits)).sum(1)


def _quantise(values: Tensor, bits: int) -> list[Tensor]:
    levels, kept = 1 << (bits - 1), len(values)
    # The last block is filled up with NaN, which takes no part.
    size = torch.nn.functional.pad(values.abs().double(), (0, -kept % BLOCK), value=torch.nan)
    size = size.view(-1, BLOCK)
    lowest = size.nan_to_num(torch.inf).amin(1, keepdim=True)
    step = (size.nan_to_num(0).amax(1, keepdim=True) - lowest) / levels
    level = ((size - lowest) // step.where(step > 0, 1)).clamp(max=levels - 1)
    first = lowest + step / 2
    centre = first + level * step
    power = (centre * centre).nansum(1, keepdim=True)
    fit = (centre * size).nansum(1, keepdim=True) / power.where(power > 0, 1)
    codes = level.flatten()[:kept].to(torch.uint8) << 1 | (values < 0)
    scales = torch.cat([first * fit, step * fit]).flatten().float()
    return [scales.view(torch.uint8), _pack(codes, bits)]
